"""A phase field, whose trivial state attracts the network."""

from math import pi

from pinnsweep import Problem

problem = Problem({"x": (-1, 1), "t": (0, 1)}, ["u"])
problem.periodic("x")


@problem.equation
def separation(u, u_t, u_xx):
    return u_t - 1e-4 * u_xx - 5 * u * (1 - u**2)


@problem.condition(t=0)
def mixture(u, x):
    return u - x**2 * (pi * x).cos()
