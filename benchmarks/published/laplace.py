"""A warm square with four cold holes."""

from pinnsweep import Ball, Box, Problem

plate = Box(x=(-0.5, 0.5), y=(-0.5, 0.5), name="square")
for x, y in (0.3, 0.3), (0.3, -0.3), (-0.3, 0.3), (-0.3, -0.3):
    plate -= Ball(x=x, y=y, radius=0.1, name="holes")
problem = Problem(plate, ["u"])


@problem.equation
def harmonic(u_xx, u_yy):
    return u_xx + u_yy


@problem.condition(on="square")
def warm(u):
    return u - 1


@problem.condition(on="holes")
def cold(u):
    return u
