"""A breather of the nonlinear Schrödinger equation, whose field is u + iv."""

from math import pi

from pinnsweep import Problem

problem = Problem({"x": (-5, 5), "t": (0, pi / 2)}, ["u", "v"])
problem.periodic("x")


@problem.equation
def focusing(u, v, u_t, v_t, u_xx, v_xx):
    density = u**2 + v**2
    return u_xx / 2 + density * u - v_t, v_xx / 2 + density * v + u_t


@problem.condition(t=0)
def pulse(u, v, x):
    return u - 2 / x.cosh(), v
