"""`solve`, with only a tolerance and the time limit. Only the model that it returns is scored."""

from operator import methodcaller
from types import SimpleNamespace

import pinnsweep
from benchmarks.race.clock import Clock

LIBRARY = SimpleNamespace(**{name: methodcaller(name) for name in ("sin", "cos", "exp")})


def problem_of(contest):
    problem = pinnsweep.Problem(contest.domain, ["u"])
    if contest.start:

        @problem.equation
        def unsteady(u, u_t, u_xx, x):
            return u_t + contest.balance(u, lambda: pinnsweep.d(u, x), u_xx)

        @problem.condition(t=0)
        def start(u, x):
            return u - contest.start(LIBRARY, x)
    else:

        @problem.equation
        def steady(u, u_xx, u_yy, x, y):
            return contest.balance(u, lambda: pinnsweep.d(u, x), u_xx + u_yy) - contest.source(LIBRARY, x, y)

    @problem.condition(on="boundary")
    def held(u):
        return u

    return problem


if __name__ == "__main__":
    clock = Clock()
    keys = {"tolerance": clock.target, "time_limit": clock.most_seconds, "set": {"seeds": [clock.seed]}}
    try:
        model = pinnsweep.solve(problem_of(clock.contest), **keys)
    except pinnsweep.NotSolved as failure:
        model = failure.model
    domain = clock.contest.domain
    clock.is_over(lambda: model(**dict(zip(domain, clock.points(*domain).T)))["u"])
