"""Levenberg-Marquardt, with geodesic acceleration to follow curved valleys (Transtrum and Sethna 2012).

Each step solves the linearised least-squares problem, damped by a multiple of the identity that grows until the step
lowers the loss. Time grows with the cube of the parameters.
"""

import contextlib

import numpy as np

from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.optimisers.base import Finish, Iterates, Workload
from pinnsweep.optimisers.linearisation import Solver, linearised

_MOST_JACOBIAN_ENTRIES = 2**28
_MOST_TRIALS = 30


class GaussNewton(Finish):
    default_steps, overfits, most_parameters = 200, True, 6_000

    def __init__(self) -> None:
        self._damping = 0.0  # until the curvature is known

    def iterate(self, loss: LeastSquares, weights: np.ndarray) -> Iterates:
        residuals = loss.residuals(weights)
        value = residuals @ residuals
        while 0 < value < np.inf:
            system = linearised(loss, weights)
            if not 0 < system.largest < np.inf:
                return
            for _ in range(_MOST_TRIALS):
                self._damping = max(self._damping or 1e-3 * system.largest, 1e-15 * system.largest)
                with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                    step = _accelerated_step(loss, weights, residuals, system.solver(self._damping))
                    trial = loss.residuals(weights + step)
                    if trial @ trial < value:
                        break
                self._damping *= 3
            else:
                self._damping = 0.0
                return
            self._damping /= 4
            weights, residuals, value = weights + step, trial, trial @ trial
            yield weights, value

    @staticmethod
    def flops(work: Workload) -> float:
        return 34 * work.gradient_flops + 3 * work.residuals * work.size * min(work.size, work.residuals)

    @staticmethod
    def numbers(work: Workload) -> float:
        return 3 * work.residuals * work.size + 3 * min(work.size, work.residuals) ** 2

    @staticmethod
    def refusal(work: Workload) -> str:
        is_too_large = work.size * work.residuals > _MOST_JACOBIAN_ENTRIES
        return "would need a Jacobian of more than 2 GiB; use broyden, or fewer points" if is_too_large else ""


def _accelerated_step(loss: LeastSquares, weights: np.ndarray, residuals: np.ndarray, cancelling: Solver) -> np.ndarray:
    velocity, probe = cancelling(residuals), 0.1
    ahead, behind = (loss.residuals(weights + sign * probe * velocity) for sign in (1, -1))
    correction = cancelling((ahead - 2 * residuals + behind) / probe**2) / 2
    return velocity + correction if np.linalg.norm(correction) < np.linalg.norm(velocity) else velocity
