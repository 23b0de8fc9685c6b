"""A string that swings in its first and fourth modes."""

from math import pi

from pinnsweep import Problem

problem = Problem({"x": (0, 1), "t": (0, 1)}, ["u"])


@problem.equation
def motion(u_tt, u_xx):
    return u_tt - 4 * u_xx


@problem.condition(t=0)
def let_go(u, u_t, x):
    return u - (pi * x).sin() - 0.5 * (4 * pi * x).sin(), u_t


@problem.condition(x=[0, 1])
def ends(u):
    return u
