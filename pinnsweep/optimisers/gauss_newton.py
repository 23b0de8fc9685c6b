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
_SHARES = (1.0, 0.7, 0.5, 0.3)  # of a step. Trying a shorter one costs far less than factoring again
_RAISED, _LOWERED = 3, 1 / 4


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
                # Weights that fit well already need little damping, and it falls only slowly.
                self._damping = max(self._damping or min(1e-3 * system.largest, value), 1e-15 * system.largest)
                with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                    if found := _along_the_valley(loss, weights, residuals, system.solver(self._damping)):
                        break
                self._damping *= _RAISED
            else:
                self._damping = 0.0
                return
            share, weights, residuals = found
            self._damping *= _LOWERED if share == 1 else _RAISED**0.5 / share**0.5
            value = residuals @ residuals
            yield weights, value

    @staticmethod
    def flops(work: Workload) -> float:
        return 34 * work.gradient_flops + 4 * work.residuals * work.size * min(work.size, work.residuals)

    @staticmethod
    def numbers(work: Workload) -> float:
        return 3 * work.residuals * work.size + 3 * min(work.size, work.residuals) ** 2

    @staticmethod
    def refusal(work: Workload) -> str:
        is_too_large = work.size * work.residuals > _MOST_JACOBIAN_ENTRIES
        return "would need a Jacobian of more than 2 GiB; use broyden, or fewer points" if is_too_large else ""


def _along_the_valley(
    loss: LeastSquares, weights: np.ndarray, residuals: np.ndarray, cancelling: Solver
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """The longest share of a bending step that lowers the loss, and the weights and the residuals there."""
    velocity, probe = cancelling(residuals), 0.1
    ahead, behind = (loss.residuals(weights + sign * probe * velocity) for sign in (1, -1))
    bend = cancelling((ahead - 2 * residuals + behind) / probe**2) / 2
    for share in _SHARES:
        is_bent = share * np.linalg.norm(bend) < np.linalg.norm(velocity)
        trial = loss.residuals(moved := weights + share * velocity + (share**2 * bend if is_bent else 0))
        if trial @ trial < residuals @ residuals:
            return share, moved, trial
    return None
