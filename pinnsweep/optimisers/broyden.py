"""The self-scaled Broyden method, as used for PINNs by Urban, Stefanou and Pons (2025).

Like BFGS, it keeps a dense estimate of the inverse Hessian and searches along the direction that this gives. Before
each update it also rescales the whole estimate. Time and memory grow with the square of the parameters.
"""

import functools
import warnings

import numpy as np

from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.optimisers.base import Finish, Iterates, Workload

_DECREASE, _FLATTENING = 1e-4, 0.9  # Wolfe's conditions
_MOST_WAITING = 24  # updates
_LEARNING = 0.1


class Broyden(Finish):
    overfits, most_parameters = True, 12_000

    def __init__(self) -> None:
        self._inverse: _InverseHessian | None = None
        self._size = 1.0  # of the step that is tried first: a running mean of those that would have been best

    def iterate(self, loss: LeastSquares, weights: np.ndarray) -> Iterates:
        inverse, (value, gradient) = self._inverse or _InverseHessian(len(weights)), loss.value_and_gradient(weights)
        newton = inverse.times(gradient)
        while 0 < value < np.inf:
            tried = min(1.0, value / (gradient @ gradient + 1e-300)) if inverse.is_fresh else self._size
            share, reached, slope = _search(loss, weights, -tried * newton, value, gradient)
            if not reached < value:
                if inverse.is_fresh:
                    return
                inverse, newton = _InverseHessian(len(weights)), gradient
                continue
            size = share * tried
            descent = (step := -size * newton) @ gradient
            if not inverse.is_fresh:
                # The scaled matrix asks for about twice the best step, and a second try would cost another gradient.
                best = size * np.clip(descent / min(descent - step @ slope, -1e-300), 1 / 4, 4)
                self._size = min(1.0, self._size * (best / self._size) ** _LEARNING)
            newton = inverse.update(step, gradient, newton, slope, step @ step if inverse.is_fresh else -size * descent)
            self._inverse, weights, value, gradient = inverse, weights + step, reached, slope
            yield weights, value

    @staticmethod
    def flops(work: Workload) -> float:
        return 3 * work.gradient_flops + 12 * work.size**2

    @staticmethod
    def numbers(work: Workload) -> float:
        return 2 * work.size**2


def _search(
    loss: LeastSquares, weights: np.ndarray, direction: np.ndarray, value: float, gradient: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """A step's size, and the loss and the gradient there. The whole step nearly always does."""
    from scipy.optimize import line_search

    at = functools.cache(lambda size: loss.value_and_gradient(weights + size * direction))
    descent, (reached, slope) = gradient @ direction, at(1.0)
    if reached <= value + _DECREASE * descent and slope @ direction >= _FLATTENING * descent:
        return 1.0, reached, slope
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        size, *_, found = line_search(
            lambda size: at(size.item())[0],
            lambda size: np.array([at(size.item())[1] @ direction]),
            np.zeros(1), np.ones(1), np.array([descent]), value, c1=_DECREASE, c2=_FLATTENING, maxiter=30,
        )  # fmt: skip
    return (0.0, value, gradient) if size is None or found is None else (size, *at(size))


class _InverseHessian:
    """`scale` times a symmetric matrix, of which BLAS keeps one triangle.

    An iteration reads that once. Updates wait as pairs of vectors, and are then written in together.
    """

    def __init__(self, size: int) -> None:
        self._matrix, self._scale, self.is_fresh = np.eye(size, order="F"), 1.0, True
        self._left, self._right = np.zeros((2, 2 * _MOST_WAITING, size))  # left.T @ right is still to be added
        self._rows = 0

    def times(self, vector: np.ndarray) -> np.ndarray:
        from scipy.linalg.blas import dsymv

        waiting = self._right[: self._rows] @ vector @ self._left[: self._rows]
        return self._scale * (dsymv(1.0, self._matrix, vector) + waiting)

    def update(
        self, step: np.ndarray, before: np.ndarray, product: np.ndarray, after: np.ndarray, predicted: float
    ) -> np.ndarray:
        """Takes the gradients before and after a step, and our `product` with the first. Returns that with the second.

        `predicted` is the curvature along the step that the present matrix implies.
        """
        change, onward = after - before, self.times(after)
        image = onward - product
        curvature, weight = step @ change, change @ image
        if not (curvature > 0 and weight > 0 and predicted > 0):
            return onward
        mix, shrink = _self_scaling(predicted / curvature, weight / curvature, len(step))
        # The update is a symmetric form in the step and the image.
        on_step, across = (mix * weight / curvature + shrink) / curvature, -mix / curvature
        left = np.array([step, image])
        right = np.array([[on_step, across], [across, (mix - 1) / weight]]) @ left
        own = slice(self._rows, self._rows + 2)
        self._left[own], self._right[own], self._rows = left, right / self._scale, own.stop
        self._scale, self.is_fresh = self._scale / shrink, False
        if self._rows == len(self._left):
            self._write_in()
        return (onward + right @ after @ left) / shrink

    def _write_in(self) -> None:
        from scipy.linalg.blas import dsyr2k

        dsyr2k(self._scale / 2, self._left.T, self._right.T, self._scale, self._matrix, overwrite_c=True)
        self._scale, self._rows = 1.0, 0


def _self_scaling(b: float, h: float, size: int) -> tuple[float, float]:
    """Al-Baali's choice of the Broyden parameter, and of the factor by which to divide the matrix first."""
    a = max(b * h - 1, 1e-12)
    lowest = max(min(1.0, h * (1 - np.sqrt(a / (1 + a)))), 1e-12)
    theta = max((lowest - 1) / a, min(1 / lowest, (1 - b) / b))
    sigma, ratio = 1 + theta * a, min(1.0, 1 / b)
    root = abs(sigma) ** (1 / (1 - size))
    return (1 - theta) / sigma, min(ratio * root, sigma) if theta <= 0 else ratio * min(root, 1 / theta)
