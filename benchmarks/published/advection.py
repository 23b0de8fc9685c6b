"""A sine that goes round thirteen times."""

from math import pi

from pinnsweep import Problem

problem = Problem({"x": (0, 2 * pi), "t": (0, 1)}, ["u"])
problem.periodic("x")


@problem.equation
def carried(u_t, u_x):
    return u_t + 80 * u_x


@problem.condition(t=0)
def sine(u, x):
    return u - x.sin()
