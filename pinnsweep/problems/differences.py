"""Derivatives of functions that only NumPy can evaluate: data, and exact solutions."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from pinnsweep.geometry.base import Bounds
from pinnsweep.problems.spelling import Orders

_STENCIL, _STEP = 7, 4e-3  # points along each differentiated axis, and their spacing as a share of the bounds


def by_differences(
    function: Callable[[np.ndarray], np.ndarray], points: np.ndarray, bounds: Bounds, orders: Orders
) -> np.ndarray:
    """The function is asked for no point outside the bounds."""
    stencils = [_stencil(row, low, high, order) for row, (low, high), order in zip(points, bounds, orders)]
    combinations = list(itertools.product(*stencils))
    nodes = np.hstack([[node for node, _ in combination] for combination in combinations])
    weights = [functools.reduce(np.multiply, (weight for _, weight in combination)) for combination in combinations]
    return (function(nodes).reshape(len(weights), -1) * weights).sum(0)


def _stencil(row: np.ndarray, low: float, high: float, order: int) -> list[tuple[np.ndarray, np.ndarray]]:
    if not order:
        return [(row, np.ones_like(row))]
    step = _STEP * (high - low) / (10 if order < 3 else 1)
    first = np.clip(row - step * (_STENCIL // 2), low, high - step * (_STENCIL - 1))
    offsets = (first - row)[:, None] / step + np.arange(_STENCIL)
    powers = offsets[:, None, :] ** np.arange(_STENCIL)[:, None]
    weights = np.linalg.solve(powers, math.factorial(order) * np.eye(_STENCIL)[order][:, None])[..., 0] / step**order
    return list(zip(np.clip(row + step * offsets.T, low, high), weights.T))
