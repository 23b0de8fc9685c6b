"""The viscous Burgers equation, in which a sine wave steepens into a front."""

from typing import Any

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.problems.problem import Problem
from pinnsweep.problems.unknown import Unknown


def momentum(u: Any, u_t: Any, u_x: Any, u_xx: Any, nu: Any) -> Any:
    return u_t + u * u_x - nu * u_xx


def start(u: Any, x: Any) -> Any:
    return u + (np.pi * x).sin()


def walls(u: Any) -> Any:
    return u


def cole_hopf(x: np.ndarray, t: np.ndarray, nu: float) -> dict[str, np.ndarray]:
    """A weighted mean of the initial values. The weight is smooth, so the trapezoid rule is exact to rounding."""
    if nu < 1e-6:
        raise InputError(f"the reference solution needs nu of at least 1e-6, got {nu:g}")
    reach, step = np.sqrt(1 / (np.pi * nu) + 40), 0.15 / (1 + np.sqrt(nu))
    offsets = step * np.arange(-int(reach / step), int(reach / step) + 1)[:, None]
    means = []
    for part in np.array_split(np.arange(len(x)), 1 + len(x) * len(offsets) // 10**6):
        origin = np.pi * (x[part] - np.sqrt(4 * nu * t[part]) * offsets)
        exponent = -(offsets**2) - np.cos(origin) / (2 * np.pi * nu)
        means.append(np.average(-np.sin(origin), axis=0, weights=np.exp(exponent - exponent.max(0))))
    return {"u": np.concatenate(means)}


def _burgers(**arguments: Any) -> Problem:
    problem = Problem(domain={"x": (-1, 1), "t": (0, 1)}, fields=["u"], **arguments)
    problem.equation(momentum)
    problem.condition(t=0)(start)
    problem.condition(x=[-1, 1])(walls)
    problem.exact(cole_hopf)
    return problem


_NU = {"nu": 0.01 / np.pi}
_AROUND_THE_FRONT = {"left": {"x": (-1, -0.1)}, "front": {"x": (-0.1, 0.1)}, "right": {"x": (0.1, 1)}}

problem = _burgers(constants=_NU)
split = _burgers(constants=_NU, regions=_AROUND_THE_FRONT)
inverse = _burgers(unknowns={"nu": Unknown(0.03, log=True)}, regions=_AROUND_THE_FRONT)
