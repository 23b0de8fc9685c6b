"""A smooth front that turns chaotic."""

from math import pi

from pinnsweep import Problem

problem = Problem({"x": (0, 2 * pi), "t": (0, 1)}, ["u"])
problem.periodic("x")


@problem.equation
def front(u, u_t, u_x, u_xx, u_xxxx):
    return u_t + 100 * (u * u_x / 16 + u_xx / 16**2 + u_xxxx / 16**4)


@problem.condition(t=0)
def smooth(u, x):
    return u - x.cos() * (1 + x.sin())
