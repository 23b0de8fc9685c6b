"""Twenty half-waves along x, and one along y."""

from math import pi

from pinnsweep import Problem

problem = Problem({"x": (0, 1), "y": (0, 1), "t": (0, 5)}, ["u"])


@problem.equation
def diffusion(u_t, u_xx, u_yy):
    return u_t - (u_xx / 500**2 + u_yy) / pi**2


@problem.condition(t=0)
def ripples(u, x, y):
    return u - (20 * pi * x).sin() * (pi * y).sin()


@problem.condition(x=[0, 1], y=[0, 1])
def cold(u):
    return u
