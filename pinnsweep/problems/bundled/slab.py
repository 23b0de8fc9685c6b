"""Conduction through two layers whose conductivity is exp(a T), from the TPINN paper's second appendix."""

from typing import Any

import numpy as np

from pinnsweep.problems.problem import Problem
from pinnsweep.problems.unknown import Unknown


def k(T: Any, a: Any) -> Any:
    return (a * T).exp()


def q(T_x: Any, k: Any) -> Any:
    return -k * T_x


def conduction(T_x: Any, T_xx: Any, k: Any, a: Any) -> Any:
    return k * (T_xx + a * T_x**2)


def ends(T: Any, x: Any) -> Any:
    return T - x


def solution(x: np.ndarray, a: dict[str, float], region: str) -> dict[str, Any]:
    """The integral of k over T is linear in x within each layer, with the same slope in both."""
    from scipy.optimize import brentq
    from scipy.special import exprel

    def integral(layer: str, T: float) -> float:
        return T * exprel(a[layer] * T)

    def mismatch(T: float) -> float:
        return integral("left", T) - integral("right", 1) + integral("right", T)

    slope, own = 2 * integral("left", brentq(mismatch, 0, 1, xtol=1e-15)), a[region]
    potential = slope * x if region == "left" else integral("right", 1) - slope * (1 - x)
    return {"T": np.log1p(own * potential) / own if own else potential, "k": 1 + own * potential, "q": -slope}


def _slab(**parameters: Any) -> Problem:
    problem = Problem({"x": (0, 1)}, ["T"], regions={"left": {"x": (0, 0.5)}, "right": {"x": (0.5, 1)}}, **parameters)
    problem.observable(k)
    problem.observable(q)
    problem.equation(conduction)
    problem.condition(x=[0, 1])(ends)
    problem.continuous("T", "q")
    problem.exact(solution)
    return problem


problem = _slab(constants={"a": {"left": 0.28, "right": 1.2}})
inverse = _slab(unknowns={"a": {"left": Unknown(3.0), "right": Unknown(3.0)}})
