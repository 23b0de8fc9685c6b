"""A plate with a nonlinear source, over twelve of its periods."""

from math import pi

from pinnsweep import Problem

problem = Problem({"x": (0, 1), "y": (0, 1), "t": (0, 100)}, ["u"])


@problem.equation
def heating(u, u_t, u_xx, u_yy, x, y, t):
    source = 5 * (u**2).sin() * (1 + 2 * (pi * t / 4).sin()) * (4 * pi * x).sin() * (2 * pi * y).sin()
    return u_t - 1e-3 * (u_xx + u_yy) - source


@problem.condition(t=0)
def chequered(u, x, y):
    return u - (4 * pi * x).sin() * (3 * pi * y).sin()


@problem.condition(on="boundary")
def cold(u):
    return u
