"""A string that swings in its first and fourth modes."""

from typing import Any

import numpy as np

from pinnsweep.problems.problem import Problem

problem = Problem(domain={"x": (0, 1), "t": (0, 1)}, fields=["u"], constants={"c": 2})


@problem.equation
def motion(u_tt: Any, u_xx: Any, c: Any) -> Any:
    return u_tt - c**2 * u_xx


@problem.condition(t=0)
def start(u: Any, u_t: Any, x: Any) -> dict[str, Any]:
    return {"shape": u - (np.pi * x).sin() - 0.5 * (4 * np.pi * x).sin(), "speed": u_t}


@problem.condition(x=[0, 1])
def ends(u: Any) -> Any:
    return u


@problem.exact
def modes(x: np.ndarray, t: np.ndarray, c: float) -> dict[str, Any]:
    return {"u": sum(size * np.sin(k * x) * np.cos(c * k * t) for size, k in ((1, np.pi), (0.5, 4 * np.pi)))}
