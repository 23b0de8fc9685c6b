"""A quarter of a steel plate with a hole, pulled along x. Plane stress, in SI units."""

from typing import Any

from pinnsweep import Ball, Box, Problem

RADIUS, PULL, SHEAR, NU = 0.02, 1e8, 8e10, 0.3

plate = Box(x=(0, 0.1), y=(0, 0.1)) - Ball(x=0, y=0, radius=RADIUS, name="hole")
problem = Problem(plate, ["u", "v"])


@problem.observable
def sxx(u_x: Any, v_y: Any) -> Any:
    return 2 * SHEAR / (1 - NU) * (u_x + NU * v_y)


@problem.observable
def syy(u_x: Any, v_y: Any) -> Any:
    return 2 * SHEAR / (1 - NU) * (v_y + NU * u_x)


@problem.observable
def sxy(u_y: Any, v_x: Any) -> Any:
    return SHEAR * (u_y + v_x)


@problem.equation
def equilibrium(sxx_x: Any, sxy_x: Any, sxy_y: Any, syy_y: Any) -> Any:
    return sxx_x + sxy_y, sxy_x + syy_y


@problem.condition(on="hole")
def free(sxx: Any, sxy: Any, syy: Any, n_x: Any, n_y: Any) -> Any:
    return sxx * n_x + sxy * n_y, sxy * n_x + syy * n_y


@problem.condition(x=[0], y=[0])
def mirrored(u: Any, v: Any, sxy: Any, n_x: Any, n_y: Any) -> Any:
    return u * n_x + v * n_y, sxy


@problem.condition(x=[0.1], y=[0.1])
def pulled(sxx: Any, sxy: Any, syy: Any, n_x: Any, n_y: Any) -> Any:
    return (sxx - PULL) * n_x + sxy * n_y, sxy * n_x + syy * n_y
