"""Whether a fit misses its observations by far more than their noise, which need not be known."""

from typing import NamedTuple

import numpy as np

from pinnsweep.diagnosis.balance import FINEST_NOISE, rms
from pinnsweep.models.model import Model
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.terms import Term


class Miss(NamedTuple):
    share: float  # of the observations' variation
    quantity: str
    misfit: float
    noise: float

    def __str__(self) -> str:
        return (
            f"the fit misses the observations of {self.quantity} by {self.misfit:.2g}, "
            f"and their noise is at most about {self.noise:.2g}"
        )


def worst_miss(formulation: Formulation, case: Case, model: Model) -> Miss | None:
    """Noise differs from one observation to the next, while a wrong fit misses neighbours alike."""
    terms = [term for term in formulation.terms if term.rows and model.config.get("unknowns") != "fixed"]
    misses = []
    for quantity in dict.fromkeys(term.quantity for term in terms):
        own = [term for term in terms if term.quantity == quantity]
        points = np.hstack([formulation.fixed_points(term, 0) for term in own])
        misfits = np.concatenate([_misfits(formulation, case, model, term) for term in own])
        measured = np.concatenate([formulation.measured(term, case) for term in own])
        noise, misfit = _noise(points.T / formulation.outline.domain.box.extents, misfits), float(rms(misfits))
        variation, stated = max(measured.std(), FINEST_NOISE * rms(measured)), formulation.evidence.sigma.get(quantity)
        # Few observations say little of their noise.
        noise, bar = (stated, 2 + 3 / len(misfits) ** 0.5) if stated else (noise, 3 + 30 / len(misfits))
        if misfit > bar * noise and misfit > FINEST_NOISE * variation > 0:
            misses.append(Miss(float(misfit / variation), quantity, misfit, noise))
    return max(misses, default=None)


def _misfits(formulation: Formulation, case: Case, model: Model, term: Term) -> np.ndarray:
    points = formulation.fixed_points(term, 0)
    values = model.derivatives(term.needs.derivatives, term.regions, [points])
    return formulation.evaluate(term, points, case, values, model.unknowns)[0, 0]


def _noise(points: np.ndarray, misfits: np.ndarray) -> float:
    from scipy.spatial import KDTree

    count = 2 * int((np.ptp(points, axis=0) > 0).sum()) or 2
    if len(misfits) <= count:
        return np.inf
    together = misfits[KDTree(points).query(points, count + 1)[1]]  # the first is the point itself, or its twin
    return float(rms(together[:, 0] - together[:, 1:].mean(1)) / np.sqrt(1 + 1 / count))
