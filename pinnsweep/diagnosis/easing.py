"""Finds a constant for a continuation: one that makes the highest derivatives count, and so the solution smoother."""

import numpy as np

from pinnsweep.diagnosis.balance import Probe, balanced_sizes, rms
from pinnsweep.problems.formulation import Case, Formulation

_FACTORS = (10.0, 0.1)
_WEAK, _GAIN = 0.3, 4


def easing(formulation: Formulation, case: Case) -> dict[str, float]:
    """As a setting; empty if those derivatives count already, or if no constant changes that."""
    sizes = balanced_sizes(formulation, case)
    if (share := _share_of_highest(formulation, case, sizes)) > _WEAK:
        return {}
    for setting in ({f"ease.{name}": factor} for name, _ in case.constants for factor in _FACTORS):
        if _share_of_highest(formulation, case.eased(setting, 1.0), sizes) > _GAIN * share:
            return setting
    return {}


def _share_of_highest(formulation: Formulation, case: Case, sizes: dict[str, float]) -> float:
    """In the equation where it is least: the part of the highest derivatives, over that of the rest."""
    shares = []
    for probe in (Probe(formulation, term, case) for term in formulation.terms if term.kind == "equation"):
        magnitudes = probe.magnitudes(sizes)
        highest = max(sum(orders) for *_, orders in magnitudes)
        rest = probe.residuals({key: own * (sum(key[2]) < highest) for key, own in magnitudes.items()})
        with np.errstate(all="ignore"):
            shares += (rms(probe.residuals(magnitudes) - rest) / rms(rest)).ravel().tolist()
    return min((share for share in shares if share > 0), default=np.inf)
