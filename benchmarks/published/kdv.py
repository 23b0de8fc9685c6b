"""A cosine that breaks up into solitons."""

from math import pi

from pinnsweep import Problem

problem = Problem({"x": (-1, 1), "t": (0, 1)}, ["u"])
problem.periodic("x")


@problem.equation
def dispersion(u, u_t, u_x, u_xxx):
    return u_t + u * u_x + 0.022**2 * u_xxx


@problem.condition(t=0)
def cosine(u, x):
    return u - (pi * x).cos()
