"""A screened charge in a square with four unlike holes."""

from math import pi

from pinnsweep import Ball, Box, Problem

plate = Box(x=(-1, 1), y=(-1, 1), name="square")
for x, y, radius in (0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3):
    plate -= Ball(x=x, y=y, radius=radius, name="holes")
problem = Problem(plate, ["u"])


@problem.equation
def screening(u, u_xx, u_yy, x, y):
    return 64 * u - u_xx - u_yy - 10 * (17 + x**2 + y**2) * (pi * x).sin() * (4 * pi * y).sin()


@problem.condition(on="square")
def rim(u):
    return u - 0.2


@problem.condition(on="holes")
def electrodes(u):
    return u - 1
