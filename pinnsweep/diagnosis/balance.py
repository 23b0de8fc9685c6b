"""A first guess at each field's size, and the size of each residual, from the problem alone.

A field is as large as it must be to balance whatever drives it: a boundary value, a source, a measurement, or a
field whose size is already known.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.terms import Derivative, Term

Sizes = Mapping[Any, float | np.ndarray]  # by field, or by field and region

_POINTS = 64
FINEST_NOISE = 3e-3  # of a natural scale; a smaller misfit is the pilot's own error
_MOST_DISCOUNT = 30
_LEVELS = np.array(sorted(np.linspace(-2, 2, 201).round(9), key=lambda at: (abs(at), -at)))  # in sizes; ties go to zero
_CANDIDATES = 10.0 ** np.arange(-24, 24.01, 0.25)[:, None]


def balanced_sizes(formulation: Formulation, case: Case) -> dict[str, float]:
    probes = [Probe(formulation, term, case) for term in formulation.terms]
    sizes: dict[str, float] = {}
    while missing := [field for field in formulation.outline.fields if field not in sizes]:
        balances = {field: [size for probe in probes for size in probe.balances(field, sizes)] for field in missing}
        # At first only stated values drive a field, and it must meet the largest. Later, it follows the tightest
        # of its couplings to the fields that are known.
        decisive = min if sizes else max
        found = {field: decisive(candidates) for field, candidates in balances.items() if candidates}
        sizes |= found or {missing[0]: 1.0}
    return sizes


def best_constants(probes: list["Probe"], sizes: Mapping[str, float]) -> dict[str, float]:
    """For each field, the constant that best meets the conditions. Many residuals are undefined far from it."""
    found = {}
    for field, size in sizes.items():
        # An integral goes first: at zero, which suits the conditions best, that of a square has no slope.
        conditions = [probe for probe in probes if probe.term.integral and field in probe.term.needs.fields()]
        conditions = conditions or [probe for probe in probes if probe.term.kind in ("condition", "data")]
        trials = size * _LEVELS
        misfits = np.zeros(len(trials))
        for probe in conditions:
            flat = {
                key: trials[:, None, None] * (key[1] == field and not any(key[2]))
                for key in probe.term.needs.derivatives
            }
            own = rms(probe.residuals(probe.magnitudes({}), flat))
            own = own[np.ptp(own, axis=1) > 0]  # the components that the field's value enters
            misfits += ((own / np.ptp(own, axis=1, keepdims=True)) ** 2).sum(0)
        found[field] = float(trials[misfits.argmin()])
    return found


def weighed_by_noise(data: Mapping[Term, tuple[float, float]], sigma: Mapping[str, float]) -> dict[Term, np.ndarray]:
    """Scales at which each observation counts by its precision, from each data term's natural scale and misfit.

    No term comes to count for more than at its natural scale, so that the equations still outweigh the noise.
    """
    errors = {}  # of each term's mean
    for term, (natural, _) in data.items():
        alike = [other for other in data if other.name == term.name]
        noise = np.sqrt(np.average([data[other][1] ** 2 for other in alike], weights=[len(e.rows) for e in alike]))
        noise = sigma.get(term.quantity, noise)
        if natural > 0:
            errors[term] = max(noise, FINEST_NOISE * natural) / np.sqrt(len(term.rows))
    factor = max((data[term][0] / error for term, error in errors.items()), default=1.0)
    return {term: np.array([min(factor * error, _MOST_DISCOUNT * data[term][0])]) for term, error in errors.items()}


def rms(values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        squares = values**2
    return np.sqrt(np.where(np.isfinite(squares), squares, 0).mean(-1))


class Probe:
    """Feeds a term random fields that vary by half a wave across their region."""

    def __init__(self, formulation: Formulation, term: Term, case: Case, count: int = _POINTS) -> None:
        self._formulation, self.term, self._case = formulation, term, case
        self.points = formulation.fixed_points(term, term.count(count, _POINTS))
        generator = np.random.default_rng(0)
        self._noise, self._wavenumbers = {}, {}
        for key in sorted(term.needs.derivatives):
            side, _, orders = key
            noise = generator.normal(size=(1 + _POINTS // self.points.shape[1], self.points.shape[1]))
            # Values stay positive, for the sake of logarithms and roots.
            self._noise[key] = (noise if any(orders) else abs(noise))[None]
            self._wavenumbers[key] = np.prod(
                (np.pi / formulation.outline.regions[term.regions[side]].extents) ** orders
            )

    def magnitudes(self, sizes: Sizes) -> dict[Derivative, np.ndarray]:
        return {
            key: k * np.asarray(sizes.get((key[1], self.term.regions[key[0]]), sizes.get(key[1], 0.0)))
            for key, k in self._wavenumbers.items()
        }

    def residuals(
        self,
        magnitudes: Mapping[Derivative, np.ndarray],
        around: Mapping[Derivative, np.ndarray] | None = None,
        unknowns: Mapping[str, float] | None = None,
    ) -> np.ndarray:
        """[components, trials, samples], with a trial for each row of the magnitudes."""
        values = {
            key: (around[key] if around else 0) + np.reshape(magnitudes[key], (-1, 1, 1)) * noise
            for key, noise in self._noise.items()
        }
        shape = np.broadcast_shapes(*(each.shape for each in values.values()))
        flat = {key: np.broadcast_to(each, shape).reshape(-1, shape[-1]) for key, each in values.items()}
        residuals = self._formulation.evaluate(self.term, self.points, self._case, flat, unknowns)
        return residuals.reshape(len(residuals), shape[0], -1)

    def balances(self, field: str, known: Sizes) -> list[float]:
        """For each component with a drive, the smallest size at which the field answers it."""
        without = self.residuals(self.magnitudes(known))
        trials = {**known, field: _CANDIDATES}
        with np.errstate(invalid="ignore"):
            responses = rms(self.residuals(self.magnitudes(trials)) - without)
        return [
            float(_CANDIDATES[np.argmax(response >= drive), 0])
            for response, (drive,) in zip(responses, rms(without))
            if drive > 0 and (response >= drive).any()
        ]
