"""When a finish has done enough: its estimated error is under a goal, or it is getting nowhere."""

import math
import re
from collections.abc import Callable

from pinnsweep.diagnosis.correction import estimate_errors, rough_error
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.model import Model
from pinnsweep.problems.formulation import Case, Formulation

_NEAR = 2  # times the goal: a predicted error that is worth checking
_MOST_CORRECTION = 3  # of the rough estimate by one full estimate, which may itself have failed
_STALE = 10  # once the residuals have fallen so far, their ratio to the error is measured again
_FEWEST_DRAWS, _LEAST_GAIN = 32, 1.2  # the second is over the latter half of the draws
_LOST, _DRAWS_TO_FIND = 0.5, 12  # an error that must be beaten, and by when

_LATE, _ALIKE = 0.92, 1.5  # a share of the steps; a factor on the lowest residual
_MARGIN = 0.8  # on a goal, since what says that it is met is itself a little off


class Goal:
    """Residuals are cheap, a rough estimate is not, and a full one is dear. Each is calibrated by the next."""

    def __init__(self, formulation: Formulation, case: Case, error: float) -> None:
        self._formulation, self._case, self._error = formulation, case, _MARGIN * error
        self._lowest: list[float] = []  # residual, after each draw
        self._checked_at, self._per_residual, self._per_rough = math.inf, 0.0, 1.0
        self._best_error = math.inf
        self.estimate: ErrorEstimate | None = None  # once it is met
        self.best: Model | None = None  # of the late draws

    @property
    def is_met(self) -> bool:
        return self.estimate is not None

    def is_over(self, model: Model, residual: float, done: float) -> bool:
        """After each draw, with the model's mean residual on unseen points, and the share of the steps that is done."""
        self._lowest.append(min([residual, *self._lowest[-1:]]))
        is_near = self._per_residual * self._per_rough * residual <= _NEAR * self._error
        draws = len(self._lowest)
        # For like residuals, the error swings severalfold from draw to draw, so the last ones are compared by it.
        is_rival = done > _LATE and residual < _ALIKE * self._lowest[-1]
        if is_near or is_rival or residual < self._checked_at / _STALE or draws == _DRAWS_TO_FIND:
            rough = self._check(model, residual)
            if is_rival and rough < self._best_error:
                self.best, self._best_error = model, rough
            if self.estimate or (draws == _DRAWS_TO_FIND and _LOST < rough < math.inf):
                return True
        return draws >= _FEWEST_DRAWS and self._lowest[draws // 2 - 1] < _LEAST_GAIN * self._lowest[-1]

    def _check(self, model: Model, residual: float) -> float:
        """Returns the rough estimate."""
        rough = max(rough_error(self._formulation, self._case, model), 1e-300)
        if math.isinf(rough):  # the solver has failed, which says nothing of the network
            return rough
        self._checked_at, self._per_residual = residual, rough / max(residual, 1e-300)
        if rough * self._per_rough <= self._error:
            (estimate,) = estimate_errors(self._formulation, self._case, [model])
            self.estimate = estimate if estimate.meets(self._error) else None
            self._per_rough = min(estimate.worst / rough, _MOST_CORRECTION * self._per_rough)
        return rough


class WindowGoal:
    """A window's error is measured when its residuals say that it is small enough. Each window calibrates the next."""

    estimate = best = None

    def __init__(self, measure: Callable[[Model], float], allowed: float, error_per_residual: float) -> None:
        self._measure, self._allowed, self.error_per_residual = measure, allowed, error_per_residual
        self._lowest, self._error = math.inf, math.inf

    @property
    def is_met(self) -> bool:
        return self._error <= self._allowed

    def is_over(self, model: Model, residual: float, done: float) -> bool:
        self._lowest = min(self._lowest, residual)
        if self.error_per_residual * residual <= _MARGIN * self._allowed:
            self._check(model, residual)
        return self.is_met

    def error_of(self, model: Model) -> float:
        """Of the model that the training has returned."""
        if not self.is_met:
            self._check(model, self._lowest)
        return self._error

    def _check(self, model: Model, residual: float) -> None:
        self._error = self._measure(model)
        if 0 < residual < math.inf:  # a solver that has failed is not asked again before the residuals have halved
            self.error_per_residual = (self._error if self._error < math.inf else 2 * self._allowed) / residual


def after(done: float, most: float) -> str:
    """For the `reason` of a run that need not use all that it may."""
    return f"after {done:,} of {most:,}"


def share_used(reason: str) -> float:
    """As `after` has put it."""
    found = re.search(r"after (\d+) of (\d+)", reason.replace(",", ""))
    return int(found[1]) / int(found[2]) if found else 1.0
