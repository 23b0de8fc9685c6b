"""The smoothness of each unknown function: that of the Gaussian process which makes the observations likeliest."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.problems.outline import Outline

# Matern spectra: the half-waves at which they bend, and how steeply they fall from there.
_BENDS, _STEEPNESS = (0.5, 1, 2, 3, 5, 8, 12), (1.5, 3, 8)
_SIGNALS = 10.0 ** np.arange(-1, 7, 0.125)  # of the best-seen direction, over the noise
_FINEST_NOISE = 0.03  # of the noise that the rows' weights assume
_UNSEEN_SIGNAL = 1e6  # where there are no observations, and so no noise


class Smoothness(NamedTuple):
    deviations: np.ndarray  # the prior's, for each trained unknown; infinite for a number, and for a function's level
    cautious: np.ndarray  # for the band: the same over all the processes, each by its chance
    noise: Mapping[str, float]  # of each observed quantity

    def record(self) -> dict[str, Any]:
        """With reciprocals, since JSON has no infinity."""
        return {"weights": (1 / np.array([self.deviations, self.cautious])).tolist(), "noise": dict(self.noise)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Smoothness":
        with np.errstate(divide="ignore"):
            deviations, cautious = 1 / np.array(record["weights"])
        return cls(deviations, cautious, record["noise"])


def likeliest(
    outline: Outline, values: np.ndarray, slopes: np.ndarray, misfits: np.ndarray, is_noise_known: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Both kinds of deviations, and the noise in the units of the misfits, which is 1 if it is known.

    `slopes` [observations, unknowns] says how the misfits change with the unknowns, from their present `values`.
    """
    names, noise = list(outline.trained), 1.0
    weights, cautious = np.zeros((2, len(names)))  # the noise over each deviation
    for function in [*outline.functions.values()] * min(2, len(outline.functions)):
        own = list(map(names.index, function.coefficients))[1:]
        # Whatever the other unknowns could explain, within their own priors, is no evidence on this one.
        others = np.delete(np.vstack([slopes, np.diag(weights)]), own, axis=1)
        rows = np.pad(np.column_stack([slopes[:, own], misfits - slopes @ values]), [(0, len(names)), (0, 0)])
        rows -= others @ np.linalg.lstsq(others, rows, rcond=1e-10)[0]
        count = max(1, len(misfits) - len(outline.unknowns) - len(outline.functions))
        rows = np.asarray(np.linalg.qr(rows, "r"))
        shapes = (_spectrum(function.degrees[1:], *each) for each in itertools.product(_BENDS, _STEEPNESS))
        scores, ratios, noises = map(
            np.concatenate, zip(*(_evidence(rows, each, count, is_noise_known) for each in shapes))
        )
        best, chances = scores.argmin(), np.exp((scores.min() - scores) / 2)
        weights[own], noise = 1 / ratios[best], float(noises[best])
        cautious[own] = np.average(ratios**2, 0, chances) ** -0.5
    with np.errstate(divide="ignore"):
        return noise / weights, noise / np.minimum(weights, cautious), noise


def without_observations(outline: Outline, slopes: np.ndarray) -> np.ndarray:
    """Deviations that only keep what no residual sees from running off."""
    names, deviations = list(outline.trained), np.full(slopes.shape[1], np.inf)
    for function in outline.functions.values():
        own, shape = list(map(names.index, function.coefficients))[1:], _spectrum(function.degrees[1:], 3, 3)
        deviations[own] = shape * _UNSEEN_SIGNAL / (np.linalg.norm(slopes[:, own] * shape) or 1.0)
    return deviations


def _spectrum(degrees: np.ndarray, bend: float, steepness: float) -> np.ndarray:
    return (1 + (degrees**2).sum(1) / (steepness * bend**2)) ** (-(steepness + (degrees.shape[1] - 1) / 2) / 2)


def _evidence(rows: np.ndarray, shape: np.ndarray, count: int, is_noise_known: bool) -> tuple[np.ndarray, ...]:
    """For each amplitude: minus twice its log, the deviations over the noise, and the noise.

    The last column of the rows is the misfits.
    """
    directions, sizes, _ = np.linalg.svd(rows[:, :-1] * shape, full_matrices=False)
    seen = directions.T @ rows[:, -1]
    amplitudes = _SIGNALS / (sizes[0] or 1.0)
    spreads = 1 + np.outer(amplitudes, sizes) ** 2
    squares = ((rows[:, -1] - directions @ seen) ** 2).sum() + (seen**2 / spreads).sum(1)
    variances = np.ones(len(squares)) if is_noise_known else np.maximum(squares / count, _FINEST_NOISE**2)
    scores = np.log(spreads).sum(1) + squares / variances + count * np.log(variances)
    return scores, np.outer(amplitudes, shape), np.sqrt(variances)
