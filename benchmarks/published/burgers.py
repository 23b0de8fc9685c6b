"""A sine that steepens into a front."""

from math import pi

from pinnsweep import Problem

problem = Problem({"x": (-1, 1), "t": (0, 1)}, ["u"])


@problem.equation
def momentum(u, u_t, u_x, u_xx):
    return u_t + u * u_x - 0.01 / pi * u_xx


@problem.condition(t=0)
def sine(u, x):
    return u + (pi * x).sin()


@problem.condition(x=[-1, 1])
def walls(u):
    return u
