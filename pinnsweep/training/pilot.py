"""Finds a case's scales by solving it roughly with a tiny network. The exact solution plays no part."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pinnsweep.models.batch import HeadInputs
from pinnsweep.models.jacobian import evaluate_batch
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.geometry import even_points
from pinnsweep.problems.terms import Derivative, Needs
from pinnsweep.settings import Config
from pinnsweep.training.batches import BatchMaker
from pinnsweep.training.objective import Objective
from pinnsweep.training.optimisers import gauss_newton
from pinnsweep.training.pack import Run
from pinnsweep.training.resampling import training_batches
from pinnsweep.training.scales import Probe, balanced_sizes, levels, rms
from pinnsweep.training.view import Scaling, View, network_for

_SHAPE = {"layers": 2, "width": 10, "sampling": "quasi-random"}
_POINTS = (200, 24)  # in a volume, and on faces
_ROUNDS, _STEPS = 2, 25
_SMALLEST_SHARE = 1e-3  # of a field's first size; a pilot that finds it flatter than that may just have missed it
_NUDGE = 1e-3
# Each kind's residuals count this many times their natural size. A network fits its conditions long before its
# equations unless those count for more; and measurements, unlike both, are not exact.
_EMPHASIS = {"equation": 4.0, "data": 0.3}


def find_scaling(formulation: Formulation, case: Case) -> Scaling:
    sizes, probes = balanced_sizes(formulation, case), [Probe(formulation, term, case) for term in formulation.terms]
    level = levels(probes, sizes)

    def first_scales(probe: Probe) -> list[float]:
        around = {key: np.array(level[key[1]] * (not any(key[2]))) for key in probe.term.needs.derivatives}
        return _tidy(probe, rms(probe.residuals(probe.magnitudes(sizes), around))[:, 0])

    affine = {f"{field}.{region}": (size, level[field]) for (field, region), size in sizes.items()}
    raw = {name: (size, 0.0) for name, (size, _) in affine.items()}
    terms = {probe.term.label: first_scales(probe) for probe in probes}
    scaling = Scaling(affine, raw, terms, {name: each.guess for name, each in formulation.frame.unknowns.items()})
    for _ in range(_ROUNDS):
        pilot = _Pilot(formulation, case, scaling)
        if not pilot.solve():
            break
        scaling = pilot.scaling(sizes, probes)
    return scaling


def _rounded(value: float) -> float:
    """Two digits are plenty, read well in a table, and hide most differences between processors."""
    return float(f"{value:.2g}")


def _tidy(probe: Probe, scales: np.ndarray) -> list[float]:
    emphasis = _EMPHASIS.get(probe.term.kind, 1.0)
    return [_rounded(scale / emphasis) if scale > 0 else 1.0 for scale in scales]


class _Pilot:
    def __init__(self, formulation: Formulation, case: Case, scaling: Scaling) -> None:
        self._frame, self._maker = formulation.frame, BatchMaker(formulation, lambda _: scaling)
        self._run = Run("", _config(formulation, case, scaling), case.data_seed)
        self._network = network_for(self._frame, self._run.config)
        self._weights = self._network.initial_weights(0)
        for region in range(self._network.regions):  # it starts nearly flat, where the residuals are defined
            self._network.matrices(self._weights, region)[-1][:] *= 0.03

    def solve(self) -> bool:
        objective = Objective(self._network, [batch for _, batch in training_batches(self._maker, [self._run])])
        iterates = list(itertools.islice(gauss_newton(objective, self._weights, {}), _STEPS))
        self._weights = iterates[-1][0] if iterates else self._weights
        return bool(iterates)

    def scaling(self, sizes: Mapping[tuple[str, str], float], probes: list[Probe]) -> Scaling:
        fields, before_transforms, spreads = {}, {}, {}
        for (field, region), size in sizes.items():
            if field in self._frame.quantities[region]:
                key, points = (
                    (0, field, (0,) * len(self._frame.domain)),
                    even_points((self._frame.regions[region],), 256),
                )
                after, before = (self._values([key], [region], [points], raw)[key] for raw in (False, True))
                spreads[field, region] = max(after.std(), _SMALLEST_SHARE * size)
                fields[f"{field}.{region}"] = _affine(after, spreads[field, region])
                before_transforms[f"{field}.{region}"] = _affine(
                    before, max(before.std(), _SMALLEST_SHARE * rms(before))
                )
        unknowns = self._unknowns()
        terms = {probe.term.label: _tidy(probe, self._sensitivity(probe, spreads, unknowns)) for probe in probes}
        return Scaling(fields, before_transforms, terms, unknowns)

    def _sensitivity(
        self, probe: Probe, spreads: Mapping[tuple[str, str], float], unknowns: dict[str, float]
    ) -> np.ndarray:
        """How far each residual moves when the fields are off by as much as they vary."""
        term = probe.term
        around = self._values(term.needs.derivatives, term.regions, term.sides(probe.points), False)
        nudges = {
            key: _NUDGE * np.array([0, max(size, any(key[2]) * rms(around[key]))])
            for key, size in probe.magnitudes(spreads).items()
        }
        at_pilot, nudged = probe.residuals(nudges, around, unknowns).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return np.hypot(rms(nudged - at_pilot) / _NUDGE, rms(at_pilot))

    def _values(
        self, keys: Iterable[Derivative], regions: Any, sides: list[np.ndarray], raw: bool
    ) -> dict[Derivative, np.ndarray]:
        wanted = sorted(keys)

        def head(view: View, inputs: HeadInputs) -> list[Any]:
            return [(view.before_transform if raw else view.derivative)(*key) for key in wanted]

        columns = {f"{side}.{axis}": row for side, at in enumerate(sides) for axis, row in zip(self._frame.domain, at)}
        needs = [Needs((), frozenset(wanted), frozenset())]
        batch = self._maker.batch(
            [self._run], head, needs, regions, [0], lambda _: (sides, columns), np.ones((1, len(wanted)))
        )
        return dict(zip(wanted, evaluate_batch(self._network, batch, self._weights)))

    def _unknowns(self) -> dict[str, float]:
        if not self._frame.unknowns:
            return {}
        values = evaluate_batch(self._network, self._maker.unknowns([self._run]), self._weights)[:, 0]
        estimates = {}
        for (name, unknown), value in zip(self._frame.unknowns.items(), values):
            low, high = unknown.limits
            # One that has run into a bound could not be trained from there.
            margin = 1e-3 * (high - low) if np.isfinite(high - low) and not unknown.log else 0
            estimates[name] = _rounded(value) if low + margin < _rounded(value) < high - margin else unknown.guess
        return estimates


def _affine(values: np.ndarray, spread: float) -> tuple[float, float]:
    w = _rounded(spread) or 1.0
    return w, float(np.round(values.mean(), 1 - int(np.floor(np.log10(w))))) + 0.0


def _config(formulation: Formulation, case: Case, scaling: Scaling) -> Config:
    config = formulation.catalog.defaults() | _SHAPE | {f"const.{name}": value for name, value in case.constants}
    config |= {f"points_{term.name}": term.count(*_POINTS) for term in formulation.terms if not term.rows}
    config |= {f"guess.{name}": estimate for name, estimate in scaling.unknowns.items()}
    optional = {"unshared": "all", "noise": case.noise}
    return config | {name: value for name, value in optional.items() if name in config}
