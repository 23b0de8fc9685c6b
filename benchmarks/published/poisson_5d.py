"""Poisson's equation in a cube of five dimensions."""

from math import pi

from pinnsweep import Problem, d

AXES = ["x1", "x2", "x3", "x4", "x5"]
problem = Problem(dict.fromkeys(AXES, (0, 1)), ["u"])


@problem.observable
def g(x1, x2, x3, x4, x5):
    return sum((pi * x / 2).sin() for x in (x1, x2, x3, x4, x5))


@problem.equation
def poisson(u, g):
    return sum(d(u, axis, axis) for axis in AXES) + pi**2 / 4 * g


@problem.condition(on="boundary")
def faces(u, g):
    return u - g
