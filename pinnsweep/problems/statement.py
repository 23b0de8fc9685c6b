"""A problem's equations and conditions as plain data, from which a report sets them as mathematics."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.problem import Problem, Where
from pinnsweep.problems.scope import NORMAL_PART, SLOPE, Scope
from pinnsweep.problems.spelling import NORMAL, Orders, spelt
from pinnsweep.problems.terms import Term, plain_rule
from pinnsweep.symbolic.expression import Expr, lift, symbol
from pinnsweep.symbolic.program import in_order

# ["name", stem, the coordinates of its derivatives, side], ["number", value], or an operation and its arguments.
Tree = list[Any]

_MOST_NODES = 400


class _NamingScope(Scope):
    """An observable keeps its name, and so does a derivative along the normal."""

    def __init__(self, problem: Problem, side: int) -> None:
        super().__init__(problem, self._differentiated, self._value)
        self._side = side

    def _value(self, name: str) -> Expr:
        if name.startswith(SLOPE) and (
            found := spelt(name.removeprefix(SLOPE), self._problem.data_functions, list(self._problem.domain))
        ):
            return self._differentiated(*found)
        is_normal = name.startswith(NORMAL_PART)
        return symbol((NORMAL, (name.removeprefix(NORMAL_PART),), 0) if is_normal else (name, (), self._side))

    def _differentiated(self, stem: str, orders: Orders) -> Expr:
        return self._along_normal(stem, orders, 0)

    def _along_normal(self, stem: str, orders: Orders, times: int) -> Expr:
        along = (name for name, order in zip(self._problem.domain, orders) for _ in range(order))
        return symbol((stem, (*along, *[NORMAL] * times), self._side))


def stated(formulation: Formulation) -> list[dict[str, Any]]:
    """For each: its name, its kind, where it holds, and its formulas, of which one that cannot be shown is None."""
    problem, entries = formulation.problem, list[dict[str, Any]]()
    for term in (term for term in formulation.terms if term.kind != "data"):
        sides = [_NamingScope(problem, side + (len(term.regions) > 1)) for side in range(len(term.regions))]
        entry: dict[str, Any] = {
            "name": term.name,
            "kind": term.kind,
            "where": "; ".join(dict.fromkeys(_places(problem, term))),
        }
        if term.integral:
            own = problem.statements[term.name]
            integrand = functools.partial(plain_rule, own.function, sides)
            entry["equals"] = ["name", own.equals, [], 0] if isinstance(own.equals, str) else ["number", own.equals]
        entry["formulas"] = _trees(integrand if term.integral else functools.partial(term.residuals, sides))
        entries += [entry] * (entry not in entries)
    for kind, functions in (("observable", problem.observables), ("transform", problem.transforms)):
        for name, function in functions.items():
            formulas = _trees(functools.partial(_NamingScope(problem, 0).call, function))
            entries.append({"name": name, "kind": kind, "where": "", "formulas": formulas})
    return [*entries, *({"name": name, "kind": "data", "where": "", "formulas": []} for name in problem.data_functions)]


def _trees(formulas: Callable[[], Any]) -> list[Tree | None]:
    try:
        found = formulas()
        return [_tree(lift(each)) for each in (found if isinstance(found, list) else [found])]
    except Exception:  # only torch can evaluate it
        return [None]


def _tree(formula: Expr) -> Tree | None:
    trees, sizes = dict[int, Tree](), dict[int, int]()
    for node in in_order([formula]):
        sizes[id(node)] = 1 + sum(sizes[id(arg)] for arg in node.args)
        leaves = {"input": lambda own: ["name", own[0], list(own[1]), own[2]], "number": lambda own: ["number", own]}
        trees[id(node)] = (
            leaves[node.op](node.payload) if not node.args else [node.op, *(trees[id(arg)] for arg in node.args)]
        )
    return trees[id(formula)] if sizes[id(formula)] <= _MOST_NODES else None


def _places(problem: Problem, term: Term) -> Iterator[str]:
    if term.shift:
        yield f"from one end of {next(name for name, way in zip(problem.domain, term.shift) if way)} to the other"
    elif len(term.regions) > 1:
        yield "between {} and {}".format(*term.regions)
    else:
        yield from (_place(problem, where) for where in problem.statements[term.name].places)


def _place(problem: Problem, where: Where) -> str:
    def limits(box: Any) -> str:
        narrowed = (
            (name, own) for (name, whole), own in zip(problem.domain.items(), box) if tuple(own) != tuple(whole)
        )
        return " and ".join(f"{name} = {a:g}" if a == b else f"{a:g} ≤ {name} ≤ {b:g}" for name, (a, b) in narrowed)

    parts = {
        "on": " and ".join(where.on),
        "at": ", and at ".join(filter(None, map(limits, where.boxes))),
        "in": " and ".join(where.regions),
    }
    return " ".join(f"{word} {text}" for word, text in parts.items() if text)
