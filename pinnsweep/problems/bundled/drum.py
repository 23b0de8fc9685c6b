"""The lowest mode of a drum with a hole off its centre. The eigenvalue is an unknown, and an integral sets the size."""

from typing import Any

from pinnsweep import Ball, Problem, Unknown

skin = Ball(x=0, y=0, radius=1) - Ball(x=0.35, y=0, radius=0.25)
problem = Problem(skin, ["w"], unknowns={"eigenvalue": Unknown(10.0)})


@problem.equation
def vibration(w: Any, w_xx: Any, w_yy: Any, eigenvalue: Any) -> Any:
    return w_xx + w_yy + eigenvalue * w


@problem.condition(on="boundary")
def clamped(w: Any) -> Any:
    return w


@problem.integral(equals=1)
def normalised(w: Any) -> Any:
    return w**2
