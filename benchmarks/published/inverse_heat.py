"""A diffusivity a(x, y) that is known on the edge alone, from noisy temperatures."""

from math import pi

from pinnsweep import Problem, Unknown, d

problem = Problem({"x": (-1, 1), "y": (-1, 1), "t": (0, 1)}, ["u"], unknowns={"a": Unknown(1, of=["x", "y"])})


@problem.equation
def heating(u_t, u_x, u_y, a, x, y, t):
    across, along = (pi * x).sin(), (pi * y).sin()
    shape = across * along
    source = (4 * pi**2 - 1) * shape + pi**2 * (4 * shape**2 - across**2 - along**2)
    return u_t - d(a * u_x, x) - d(a * u_y, y) - source * (-t).exp()


@problem.condition(on="boundary")
def edge(a):
    return a - 2
