"""A heated rod whose conductivity is an unknown function of x, to be found from temperatures. In SI units."""

from typing import Any

import numpy as np

from pinnsweep import Problem, Unknown, d

problem = Problem({"x": (0, 1)}, ["T"], unknowns={"k": Unknown(20, log=True, of="x")})


@problem.equation
def conduction(T_x: Any, k: Any, x: Any) -> Any:
    return d(k * T_x, x) + 2000


@problem.condition(x=0)
def heated(T_x: Any, k: Any) -> Any:
    return -k * T_x - 1000


@problem.condition(x=1)
def held(T: Any) -> Any:
    return T - 300


@problem.exact
def solution(x: np.ndarray) -> dict[str, np.ndarray]:
    """It makes synthetic observations, and scores the result."""
    nodes, weights = np.polynomial.legendre.leggauss(48)
    beyond = x + np.outer((1 + nodes) / 2, 1 - x)
    slopes = (1000 + 2000 * beyond) / (20 + 10 * np.sin(2 * np.pi * beyond))
    return {"T": 300 + (1 - x) / 2 * (weights @ slopes), "k": 20 + 10 * np.sin(2 * np.pi * x)}
