"""The self-scaled Broyden method, as used for PINNs by Urban, Stefanou and Pons (2025).

Like BFGS, it keeps a dense estimate of the inverse Hessian and searches along the direction that this gives. Before
each update it also rescales the whole estimate. Time and memory grow with the square of the parameters.
"""

import warnings

import numpy as np

from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.optimisers.base import Finish, Iterates, Workload


class Broyden(Finish):
    overfits, most_parameters = True, 12_000

    def __init__(self) -> None:
        self._inverse: _InverseHessian | None = None

    def iterate(self, loss: LeastSquares, weights: np.ndarray) -> Iterates:
        from scipy.optimize import line_search

        inverse = self._inverse or _InverseHessian(len(weights))
        value, gradient = loss.value(weights), loss.gradient(weights)
        while 0 < value < np.inf:
            direction = -inverse.times(gradient)
            if inverse.is_fresh:
                direction *= min(1.0, value / (gradient @ gradient + 1e-300))
            with warnings.catch_warnings(action="ignore"):
                size, _, _, reached, _, slope = line_search(
                    loss.value, loss.gradient, weights, direction, gradient, value, maxiter=30
                )
            if size is None or slope is None or not reached < value:
                if inverse.is_fresh:
                    return
                inverse = _InverseHessian(len(weights))
                continue
            step = size * direction
            inverse.update(step, slope - gradient, step @ step if inverse.is_fresh else -size * (step @ gradient))
            self._inverse, weights, value, gradient = inverse, weights + step, reached, slope
            yield weights, value

    @staticmethod
    def flops(work: Workload) -> float:
        return 4 * work.gradient_flops + 30 * work.size**2

    @staticmethod
    def numbers(work: Workload) -> float:
        return 2 * work.size**2


class _InverseHessian:
    """`scale` times a symmetric matrix, of which BLAS reads and writes one triangle."""

    def __init__(self, size: int) -> None:
        self._matrix, self._scale, self.is_fresh = np.eye(size, order="F"), 1.0, True

    def times(self, vector: np.ndarray) -> np.ndarray:
        from scipy.linalg.blas import dsymv

        return dsymv(self._scale, self._matrix, vector)

    def update(self, step: np.ndarray, change: np.ndarray, predicted: float) -> None:
        """`predicted` is the curvature along the step that the present matrix implies."""
        from scipy.linalg.blas import dsyr2

        curvature, image = step @ change, self.times(change)
        weight = change @ image
        if not (curvature > 0 and weight > 0 and predicted > 0):
            return
        mix, shrink = _self_scaling(predicted / curvature, weight / curvature, len(step))
        # The update is a symmetric form in the step and the image, so two rank-2 calls make it.
        on_step, across = (mix * weight / curvature + shrink) / curvature, -mix / curvature
        dsyr2(1 / self._scale, step, on_step / 2 * step + across * image, a=self._matrix, overwrite_a=True)
        dsyr2(1 / self._scale, image, (mix - 1) / weight / 2 * image, a=self._matrix, overwrite_a=True)
        self._scale, self.is_fresh = self._scale / shrink, False
        if not 1e-100 < self._scale < 1e100:
            self._matrix *= self._scale
            self._scale = 1.0


def _self_scaling(b: float, h: float, size: int) -> tuple[float, float]:
    """Al-Baali's choice of the Broyden parameter, and of the factor by which to divide the matrix first."""
    a = max(b * h - 1, 1e-12)
    lowest = max(min(1.0, h * (1 - np.sqrt(a / (1 + a)))), 1e-12)
    theta = max((lowest - 1) / a, min(1 / lowest, (1 - b) / b))
    sigma, ratio = 1 + theta * a, min(1.0, 1 / b)
    root = abs(sigma) ** (1 / (1 - size))
    return (1 - theta) / sigma, min(ratio * root, sigma) if theta <= 0 else ratio * min(root, 1 / theta)
