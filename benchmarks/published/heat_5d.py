"""Heat in a ball of five dimensions, with a given flux through its surface."""

from pinnsweep import Ball, Box, Problem, d

AXES = ["x1", "x2", "x3", "x4", "x5"]
problem = Problem(Ball(**dict.fromkeys(AXES, 0), radius=1) * Box(t=(0, 1)), ["u"])


@problem.observable
def squared(x1, x2, x3, x4, x5):
    return x1**2 + x2**2 + x3**2 + x4**2 + x5**2


@problem.equation
def heating(u, u_t, squared, t):
    return u_t - sum(d(u, axis, axis) for axis in AXES) / 5 + squared * (squared / 2 + t).exp() / 5


@problem.condition(on="boundary")
def flux(u_n, t):
    return u_n - (0.5 + t).exp()


@problem.condition(t=0)
def start(u, squared):
    return u - (squared / 2).exp()
