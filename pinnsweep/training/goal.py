"""When a finish has done enough: its estimated error is under `finish_error`, or it is getting nowhere."""

import math

from pinnsweep.diagnosis.correction import estimate_errors, rough_error
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.model import Model
from pinnsweep.problems.formulation import Case, Formulation

_NEAR = 2  # times the goal: a predicted error that is worth checking
_MOST_CORRECTION = 3  # of the rough estimate by one full estimate, which may itself have failed
_STALE = 10  # once the residuals have fallen so far, their ratio to the error is measured again
_FEWEST_DRAWS, _LEAST_GAIN = 32, 1.2  # the second is over the latter half of the draws
_LOST, _DRAWS_TO_FIND = 0.5, 12  # an error that must be beaten, and by when


class Goal:
    """Residuals are cheap, a rough estimate is not, and a full one is dear. Each is calibrated by the next."""

    def __init__(self, formulation: Formulation, case: Case, error: float) -> None:
        self._formulation, self._case, self._error = formulation, case, error
        self._lowest: list[float] = []  # residual, after each draw
        self._checked_at, self._per_residual, self._per_rough = math.inf, 0.0, 1.0
        self.estimate: ErrorEstimate | None = None  # once it is met

    def is_over(self, model: Model, residual: float) -> bool:
        """After each draw, with the model's mean residual on points that it has not seen."""
        self._lowest.append(min([residual, *self._lowest[-1:]]))
        is_near = self._per_residual * self._per_rough * residual <= _NEAR * self._error
        draws = len(self._lowest)
        if is_near or residual < self._checked_at / _STALE or draws == _DRAWS_TO_FIND:
            rough = self._check(model, residual)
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
