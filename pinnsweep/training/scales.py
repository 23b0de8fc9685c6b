"""The size that each residual has when the fields have their natural size, from the problem alone.

A field is as large as it must be to balance whatever drives it: a boundary value, a source, or a field whose
size is already known. The exact solution plays no part.
"""

from collections.abc import Mapping

import numpy as np

from pinnsweep.problems.formulation import Formulation, Term
from pinnsweep.problems.geometry import even_points

_POINTS = 64
_CANDIDATES = 10.0 ** np.arange(-24, 24.01, 0.125)[:, None]


def residual_scales(formulation: Formulation, constants: Mapping[str, float]) -> dict[str, np.ndarray]:
    """By term, one scale per component."""
    probes = {term.name: _Probe(formulation, term, constants) for term in formulation.terms}
    sizes: dict[str, float] = {}
    while missing := [field for field in formulation.problem.fields if field not in sizes]:
        balances = {
            field: [size for probe in probes.values() for size in probe.balances(field, sizes)] for field in missing
        }
        # A field must meet the largest of the stated values, but follows the tightest of its couplings.
        found = {field: (min if sizes else max)(found) for field, found in balances.items() if found}
        sizes |= found or {missing[0]: 1.0}
    scales = {name: _rms(probe.residuals(sizes))[:, 0] for name, probe in probes.items()}
    return {name: np.where(scale > 0, scale, 1.0) for name, scale in scales.items()}


def _rms(residuals: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        squares = residuals**2
    return np.sqrt(np.where(np.isfinite(squares), squares, 0).mean(-1))


class _Probe:
    """Feeds a term random fields that vary by half a wave across the domain."""

    def __init__(self, formulation: Formulation, term: Term, constants: Mapping[str, float]) -> None:
        self._formulation, self._term, self._constants = formulation, term, constants
        self._points = even_points(term.place, _POINTS)
        wavenumbers = np.pi / np.ptp(formulation.problem.box, axis=1)
        generator = np.random.default_rng(0)
        self._shapes = {}
        for field, orders in sorted(term.derivatives):
            noise = generator.normal(size=(1, _POINTS))
            # Values stay positive, for the sake of logarithms and roots.
            self._shapes[field, orders] = np.prod(wavenumbers**orders) * (noise if any(orders) else abs(noise))

    def residuals(self, sizes: Mapping[str, float | np.ndarray]) -> np.ndarray:
        derivatives = {key: sizes.get(key[0], 0.0) * shape for key, shape in self._shapes.items()}
        return self._formulation.evaluate(self._term, self._points, self._constants, derivatives)

    def balances(self, field: str, known: Mapping[str, float]) -> list[float]:
        """For each component with a drive, the smallest size at which the field answers it."""
        without = self.residuals(known)
        with np.errstate(invalid="ignore"):
            responses = _rms(self.residuals({**known, field: _CANDIDATES}) - without)
        return [
            float(_CANDIDATES[np.argmax(response >= drive), 0])
            for response, (drive,) in zip(responses, _rms(without))
            if drive > 0 and (response >= drive).any()
        ]
