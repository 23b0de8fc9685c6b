"""The optimisers that finish what Adam began. Each yields its weights and loss after every iteration.

`memory` holds what one has learnt of the curvature, so that it outlasts a new draw of points.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pinnsweep.training.linearisation import Solver, linearised
from pinnsweep.training.objective import Objective

Iterates = Iterator[tuple[np.ndarray, float]]

# The dense methods' time and memory grow with the square or the cube of the parameters.
MOST_PARAMETERS = {"slsqp": 2_000, "gauss-newton": 6_000, "broyden": 12_000}
MOST_JACOBIAN_ENTRIES = 2**28


def gauss_newton(objective: Objective, weights: np.ndarray, memory: dict[str, Any]) -> Iterates:
    """Levenberg-Marquardt, with geodesic acceleration to follow curved valleys (Transtrum and Sethna 2012)."""
    residuals = objective.residuals(weights)
    loss = residuals @ residuals
    while 0 < loss < np.inf:
        system = linearised(objective, weights)
        if not 0 < (largest := system.largest) < np.inf:
            return
        for _ in range(30):
            damping = memory["damping"] = max(memory.get("damping", 1e-3 * largest), 1e-15 * largest)
            with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                step = _accelerated_step(objective, weights, residuals, system.solver(damping))
                trial = objective.residuals(weights + step)
                if trial @ trial < loss:
                    break
            memory["damping"] *= 3
        else:
            del memory["damping"]
            return
        memory["damping"] /= 4
        weights, residuals, loss = weights + step, trial, trial @ trial
        yield weights, loss


def _accelerated_step(
    objective: Objective, weights: np.ndarray, residuals: np.ndarray, cancelling: Solver
) -> np.ndarray:
    velocity, probe = cancelling(residuals), 0.1
    ahead, behind = (objective.residuals(weights + sign * probe * velocity) for sign in (1, -1))
    correction = cancelling((ahead - 2 * residuals + behind) / probe**2) / 2
    return velocity + correction if np.linalg.norm(correction) < np.linalg.norm(velocity) else velocity


def broyden(objective: Objective, weights: np.ndarray, memory: dict[str, Any]) -> Iterates:
    """The self-scaled Broyden method, as used for PINNs by Urban, Stefanou and Pons (2025)."""
    from scipy.optimize import line_search

    inverse = memory.get("inverse") or _InverseHessian(len(weights))
    loss, gradient = objective.loss(weights), objective.gradient(weights)
    while 0 < loss < np.inf:
        direction = -inverse.times(gradient)
        if inverse.is_fresh:
            direction *= min(1.0, loss / (gradient @ gradient + 1e-300))
        with warnings.catch_warnings(action="ignore"):
            size, _, _, reached, _, slope = line_search(
                objective.loss, objective.gradient, weights, direction, gradient, loss, maxiter=30
            )
        if size is None or slope is None or not reached < loss:
            if inverse.is_fresh:
                return
            inverse = _InverseHessian(len(weights))
            continue
        step = size * direction
        inverse.update(step, slope - gradient, step @ step if inverse.is_fresh else -size * (step @ gradient))
        memory["inverse"], weights, loss, gradient = inverse, weights + step, reached, slope
        yield weights, loss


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


def _scipy(
    method: str, options: dict[str, Any], objective: Objective, weights: np.ndarray, memory: dict[str, Any]
) -> Iterates:
    """SciPy drives its own loop, so it runs in a greenlet that hands over each iterate."""
    import greenlet
    from scipy.optimize import minimize

    start, caller = objective.loss(weights), greenlet.getcurrent()
    if not 0 < start < np.inf:
        return

    def optimise() -> None:
        # Its first step and its tolerances suit a loss of about one.
        minimize(
            lambda x: min(objective.loss(x) / start, 1e30),
            weights,
            method=method,
            jac=lambda x: np.nan_to_num(objective.gradient(x) / start),
            callback=lambda x: caller.switch(x.copy()) and None,
            options={"maxiter": 2**30, **options},
        )

    worker = greenlet.greenlet(optimise)
    while (iterate := worker.switch()) is not None:
        yield iterate, objective.loss(iterate)


OPTIMISERS: dict[str, Callable[[Objective, np.ndarray, dict[str, Any]], Iterates]] = {
    "gauss-newton": gauss_newton,
    "broyden": broyden,
    "lbfgs": functools.partial(_scipy, "L-BFGS-B", {"maxfun": 2**30, "maxcor": 50, "ftol": 0, "gtol": 0}),
    "slsqp": functools.partial(_scipy, "SLSQP", {"ftol": 1e-16}),
}
