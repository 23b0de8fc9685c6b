"""Steady conduction in a square of two materials, side by side. The top and bottom are insulated."""

from typing import Any

import numpy as np

from pinnsweep.problems.problem import Problem
from pinnsweep.problems.unknown import Unknown


def q(T_x: Any, k: Any) -> Any:
    return -k * T_x


def conduction(T_xx: Any, T_yy: Any) -> Any:
    return T_xx + T_yy


def sides(T: Any, x: Any, y: Any) -> Any:
    return T - x * (1 + (np.pi * y).cos())


def insulated(T_y: Any) -> Any:
    return T_y


def solution(x: np.ndarray, y: np.ndarray, k: dict[str, float], region: str) -> dict[str, np.ndarray]:
    """A straight line and one cosine mode, each bent at the interface so that the flux is continuous."""
    ratio, beyond = k["left"] / k[region], x - 0.5
    sinh, cosh = np.sinh(np.pi / 2), np.cosh(np.pi / 2)
    line = (0.5 + ratio * beyond, ratio)
    mode = (
        sinh * np.cosh(np.pi * beyond) + ratio * cosh * np.sinh(np.pi * beyond),
        np.pi * (sinh * np.sinh(np.pi * beyond) + ratio * cosh * np.cosh(np.pi * beyond)),
    )
    T, T_x = (
        (2 * a + b / (sinh * cosh) * np.cos(np.pi * y)) / (1 + k["left"] / k["right"]) for a, b in zip(line, mode)
    )
    return {"T": T, "q": -k[region] * T_x}


def _square(**parameters: Any) -> Problem:
    regions = {"left": {"x": (0.0, 0.5)}, "right": {"x": (0.5, 1.0)}}
    problem = Problem({"x": (0, 1), "y": (0, 1)}, ["T"], regions=regions, **parameters)
    problem.observable(q)
    problem.equation(conduction)
    problem.condition(x=[0, 1])(sides)
    problem.condition(y=[0, 1])(insulated)
    problem.continuous("T", "q")
    problem.exact(solution)
    return problem


problem = _square(constants={"k": {"left": 1, "right": 5}})
inverse = _square(unknowns={"k": dict.fromkeys(["left", "right"], Unknown(2.0, bounds=(0.1, 20), log=True))})
