"""Finds a case's scales by solving it roughly with a tiny network. The exact solution plays no part."""

import dataclasses
import itertools
import operator
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np

from pinnsweep.diagnosis.balance import Probe, balanced_sizes, levels, rms, weighed_by_noise
from pinnsweep.geometry.place import Place
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.losses.weights import EMPHASIS
from pinnsweep.models.base import network_for
from pinnsweep.models.mlp import Mlp
from pinnsweep.models.model import Model
from pinnsweep.models.scaling import Scaling, network_inputs
from pinnsweep.optimisers.gauss_newton import GaussNewton
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.terms import Derivative, Term
from pinnsweep.settings import Config, Run

_SHAPE = {"layers": 2, "width": 10, "sampling": "quasi-random"}
_POINTS = (200, 24)  # in a volume, and on faces
_SAMPLES = 256  # of a field in a region
_STEPS = 25
_MOST_ROUNDS = 5  # two, unless the weights of the observations keep moving
_GOOD_FIT = 0.15
_HEAVY = 1000.0
_SEARCHED_LOGS = 40  # natural logarithms, on either side
_SMALLEST_SHARE = 1e-3  # of a field's first size; a pilot that finds it flatter than that may just have missed it
_NUDGE = 1e-3


def find_scaling(formulation: Formulation, case: Case) -> Scaling:
    sizes, probes = balanced_sizes(formulation, case), [Probe(formulation, term, case) for term in formulation.terms]
    first = _first_scaling(formulation, sizes, probes)

    def refined(scaling: Scaling, **first_weights: float) -> tuple[Scaling, float]:
        misfit = np.inf
        for done in range(_MOST_ROUNDS):
            pilot, before = _Pilot(formulation, case, scaling), scaling
            if first_weights:
                pilot.solve(**first_weights)
            if not pilot.solve():
                break
            scaling, misfit = pilot.scaling(sizes, probes, weigh_noise=done > 0)
            ratios = [scaling.terms[term.label][0] / before.terms[term.label][0] for term in data_terms]
            if done and max(ratios, default=1) <= 2 * min(ratios, default=1):
                break
        return scaling, misfit

    data_terms = [term for term in formulation.terms if term.rows]
    scaling, misfit = refined(first)
    if misfit > _GOOD_FIT and data_terms and formulation.outline.unknowns:  # a bad guess may have led it astray
        pilot = _Pilot(formulation, case, first)
        pilot.match_observations()
        # Data that outweigh the equations bar the way to unknowns at which those hold trivially, such as k = 0.
        heavy_data = {f"weight_{term.name}": _HEAVY for term in data_terms}
        second, second_misfit = refined(pilot.scaling(sizes, probes, weigh_noise=False)[0], **heavy_data)
        return second if second_misfit < misfit / 2 else scaling
    return scaling


def _first_scaling(formulation: Formulation, sizes: Mapping[tuple[str, str], float], probes: list[Probe]) -> Scaling:
    level = levels(probes, sizes)

    def first_scales(probe: Probe) -> list[float]:
        around = {key: np.array(level[key[1]] * (not any(key[2]))) for key in probe.term.needs.derivatives}
        scales = rms(probe.residuals(probe.magnitudes(sizes), around))[:, 0]
        # A bad guess can make a quantity huge. Its measurements would then count for nothing.
        return _tidy(probe, np.minimum(scales, probe.measured_size or np.inf))

    affine = {f"{field}.{region}": (size, level[field]) for (field, region), size in sizes.items()}
    raw = {name: (size, 0.0) for name, (size, _) in affine.items()}
    terms = {probe.term.label: first_scales(probe) for probe in probes}
    return Scaling(affine, raw, terms, {name: each.guess for name, each in formulation.outline.unknowns.items()})


def _rounded(value: float) -> float:
    """Two digits are plenty, read well in a table, and hide most differences between processors."""
    return float(f"{value:.2g}")


def _tidy(probe: Probe, scales: np.ndarray) -> list[float]:
    emphasis = EMPHASIS.get(probe.term.kind, 1.0)
    return [_rounded(scale / emphasis) if scale > 0 else 1.0 for scale in scales]


class _Pilot:
    def __init__(self, formulation: Formulation, case: Case, scaling: Scaling) -> None:
        self._outline, self._scaling = formulation.outline, scaling
        self._maker = BatchMaker(formulation, lambda _: scaling)
        self._run = Run("", _config(formulation, case, scaling), case.data_seed)
        self._network = cast(Mlp, network_for(self._outline, self._run.config))
        self._weights = self._network.initial_weights(0)
        for region in range(self._network.regions):  # it starts nearly flat, where the residuals are defined
            self._network.matrices(self._weights, region)[-1][:] *= 0.03

    def solve(self, **settings: float) -> bool:
        iterates = list(itertools.islice(GaussNewton().iterate(self._loss(**settings), self._weights), _STEPS))
        self._weights = iterates[-1][0] if iterates else self._weights
        return bool(iterates)

    def match_observations(self) -> None:
        """Fit the network to the terms that hold no unknown; then, with it held, search far and wide for those."""
        from scipy.optimize import differential_evolution

        unknowns, terms = self._outline.unknowns, self._maker.formulation.terms
        names = {name.partition(".")[0] for name in unknowns}
        self.solve(**{f"weight_{term.name}": 0.0 for term in terms if any(n in names for _, n in term.needs.values)})
        loss, network = self._loss(), self._weights[: self._network.parameters]
        is_unbounded = np.array([each.limits == (-np.inf, np.inf) for each in unknowns.values()])
        signs = np.sign([each.guess for each in unknowns.values()])
        guesses = is_unbounded * np.arcsinh(signs * 1e9)

        def weights(logs: np.ndarray) -> np.ndarray:
            return np.concatenate([network, np.where(is_unbounded, np.sinh(logs) / 1e9 - signs, logs)])

        def badness(logs: np.ndarray) -> float:
            """An unknown that the data say nothing about stays near its guess."""
            return np.log(np.clip(loss.value(weights(logs)), 1e-300, 1e300)) + 1e-3 * abs(logs - guesses).sum()

        bounds = [(-_SEARCHED_LOGS, _SEARCHED_LOGS)] * len(unknowns)
        found = differential_evolution(badness, bounds, maxiter=40, popsize=40, tol=0, rng=0, x0=guesses)
        self._weights = weights(found.x)

    def _loss(self, **settings: float) -> LeastSquares:
        run = dataclasses.replace(self._run, config={**self._run.config, **settings})
        return LeastSquares(self._network, TrainingPoints(self._maker, [run]).drawn())

    def scaling(
        self, sizes: Mapping[tuple[str, str], float], probes: list[Probe], weigh_noise: bool
    ) -> tuple[Scaling, float]:
        """Also the largest share of its natural scale that is left of any residual."""
        unknowns = self._unknowns()
        values = {key: self._field(*key) for key in sizes if key[0] in self._outline.quantities[key[1]]}
        spreads = {key: max(after.std(), _SMALLEST_SHARE * sizes[key]) for key, (after, _) in values.items()}
        measured = {probe.term: self._measure(probe, spreads, unknowns) for probe in probes}
        if widened := _widened(spreads, sizes, measured):
            spreads |= widened
            measured = {probe.term: self._measure(probe, spreads, unknowns) for probe in probes}
        fields, before_transforms = {}, {}
        for (field, region), (after, before) in values.items():
            near, name = self._near_origin(region), f"{field}.{region}"
            fields[name] = _affine(after[near], spreads[field, region])
            before_transforms[name] = _affine(before[near], max(before.std(), _SMALLEST_SHARE * rms(before)))
        scales = {term: np.hypot(*pair) for term, pair in measured.items()}
        misfit = max((left / np.maximum(natural, 1e-300)).max() for natural, left in measured.values())
        if weigh_noise:
            scales |= weighed_by_noise({term: (scales[term][0], measured[term][1][0]) for term in scales if term.rows})
        terms = {probe.term.label: _tidy(probe, scales[probe.term]) for probe in probes}
        return Scaling(fields, before_transforms, terms, unknowns), float(misfit)

    def _field(self, field: str, region: str) -> list[np.ndarray]:
        """After its transform, and before."""
        key, points = (0, field, (0,) * len(self._outline.domain)), self._samples(region)
        return [self._values([key], [region], [points], raw)[key] for raw in (False, True)]

    def _samples(self, region: str) -> np.ndarray:
        return Place((self._outline.regions[region],)).even_points(_SAMPLES)

    def _near_origin(self, region: str) -> np.ndarray:
        """A fresh network is zero at the origin of its inputs, which in time is the start. These samples set b."""
        domain = self._outline.domain
        inputs = network_inputs(self._outline, self._run.config, region, self._samples(region))
        return np.full(_SAMPLES, True) if domain.time is None else inputs[domain.axis(domain.time)] < 0.5

    @property
    def _model(self) -> Model:
        return Model(self._outline, self._run.config, self._scaling, self._weights)

    def _measure(
        self, probe: Probe, spreads: Mapping[tuple[str, str], float], unknowns: dict[str, float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far each residual moves when the fields are off by as much as they vary, and what is left of it."""
        term = probe.term
        around = self._values(term.needs.derivatives, term.regions, term.sides(probe.points), False)
        nudges = {
            key: _NUDGE * np.array([0, max(size, any(key[2]) * rms(around[key]))])
            for key, size in probe.magnitudes(spreads).items()
        }
        at_pilot, nudged = probe.residuals(nudges, around, unknowns).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return rms(nudged - at_pilot) / _NUDGE, rms(at_pilot)

    def _values(
        self, keys: Iterable[Derivative], regions: Any, sides: list[np.ndarray], raw: bool
    ) -> dict[Derivative, np.ndarray]:
        wanted, method = sorted(keys), "before_transform" if raw else "derivative"
        readers = [operator.methodcaller(method, *key) for key in wanted]
        return dict(zip(wanted, self._model.evaluate(readers, regions, sides, [orders for *_, orders in wanted])))

    def _unknowns(self) -> dict[str, float]:
        estimates = {}
        for (name, unknown), value in zip(self._outline.unknowns.items(), self._model.unknowns.values()):
            low, high = unknown.limits
            # One that has run into a bound could not be trained from there.
            margin = 1e-3 * (high - low) if np.isfinite(high - low) and not unknown.log else 0
            estimates[name] = _rounded(value) if low + margin < _rounded(value) < high - margin else unknown.guess
        return estimates


def _widened(
    spreads: Mapping[tuple[str, str], float],
    sizes: Mapping[tuple[str, str], float],
    measured: Mapping[Term, tuple[np.ndarray, np.ndarray]],
) -> dict[tuple[str, str], float]:
    """A pilot that misses a thin layer stays flat, and far from its conditions. The true fields vary by that much."""
    wider: dict[tuple[str, str], float] = {}
    for term, (natural, left) in measured.items():
        if term.kind == "condition" and (factor := (left[natural > 0] / natural[natural > 0]).max(initial=0)) > 2:
            for key in ((field, term.regions[0]) for field in term.needs.fields()):
                wider[key] = max(wider.get(key, spreads[key]), min(factor * spreads[key], sizes[key]))
    return wider


def _affine(values: np.ndarray, spread: float) -> tuple[float, float]:
    w = _rounded(spread) or 1.0
    return w, float(np.round(values.mean(), 1 - int(np.floor(np.log10(w))))) + 0.0


def _config(formulation: Formulation, case: Case, scaling: Scaling) -> Config:
    config = formulation.catalog.defaults() | _SHAPE | {f"const.{name}": value for name, value in case.constants}
    config |= {f"points_{term.name}": term.count(*_POINTS) for term in formulation.terms if not term.rows}
    config |= {f"guess.{name}": estimate for name, estimate in scaling.unknowns.items()}
    optional = {"unshared": "all", "noise": case.noise}
    return config | {name: value for name, value in optional.items() if name in config}
