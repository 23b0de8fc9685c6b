"""Estimates a trained model's error by solving for it: R(u + e) = 0, with e in splines. No reference is used."""

import contextlib
import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinnsweep.diagnosis.balance import balanced_sizes, rms
from pinnsweep.diagnosis.misfit import worst_miss
from pinnsweep.diagnosis.pilot import TRUSTS, rough_solution
from pinnsweep.diagnosis.scales import scaling_of
from pinnsweep.diagnosis.spline.newton import Level, levels, starting_from
from pinnsweep.diagnosis.spline.smoothness import Smoothness
from pinnsweep.diagnosis.spline.solution import Solution, Values
from pinnsweep.diagnosis.spline.space import Blocks
from pinnsweep.diagnosis.waves import cycles_of_drives, cycles_of_fields
from pinnsweep.geometry.place import Place
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.model import Model
from pinnsweep.problems.checks import UNDRIVEN, is_solved_by_zero
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.terms import Derivative
from pinnsweep.problems.window import Earlier, Window

_MOST_NUMBERS = {1: 1e6, 2: 8e6, 3: 2.5e7, 4: 2.5e7, 5: 1.5e7}  # in the system's rows, by the number of coordinates
_STRETCHES = {1: 32, 2: 8, 3: 4}  # of time, in the test for instability
_STRETCHES_OF_A_WINDOW = 4
_WITNESS_EFFORT, _CONTRADICTION, _WORTH_A_WITNESS = 0.02, 5, 0.1
_ROUGH_EFFORT = 0.1
_AMPLE_NUMBERS = 3e6  # beyond this, only an error that is still changing is worth finer cells
_COMPARED_POINTS = 12_000
_AGREEMENT = 0.15  # between the errors found on two sets of cells
_EXPLAINED, _PLAINLY_WRONG = 0.03, 0.5  # the first is a share of the residuals, and the second an error
_NEARLY_FLAT, _FLAT = 1e-3, 1e-6  # of a field's natural size


class Sample(NamedTuple):
    """The corrected fields at some points of a region."""

    region: str
    points: np.ndarray
    measures: np.ndarray  # of the part of the domain that each point stands for
    fields: Mapping[str, np.ndarray]


class Corrected(NamedTuple):
    """A network that has been corrected over a whole problem, or over one window."""

    level: Level
    samples: Sequence[Sample]
    hidden: Mapping[str, float]  # for each field: the rms error that the splines are thought to have missed

    def errors(self, model: Model) -> dict[str, float]:
        """For each field, the rms error in its own units."""
        return {name: np.hypot(own, self.hidden[name]) for name, (own, _) in _differences(self.samples, model).items()}


def corrected(
    formulation: Formulation, case: Case, model: Model, sizes: Mapping[str, float], effort: float = 1.0, links: int = 1
) -> Corrected:
    """Refines the cells until the error settles. `effort` scales how many there may be.

    In a chain of so many `links`, each would drop a little of the error that it inherits, and those losses add up.
    """
    start, has_priors = starting_from(formulation, model.config, model), bool(formulation.priors)
    found: list[float] = []  # the worst error on each set of cells
    trusts = TRUSTS if not has_priors and worst_miss(formulation, case, model) else ()
    # The smoothness is part of what was to be solved, so it is chosen as it was for training.
    smoothness = Smoothness.from_record(model.scaling.smoothness) if model.scaling.smoothness else None
    if has_priors and not smoothness:
        smoothness = rough_solution(formulation, Case.of(model.config), sizes).smoothness
    most = effort * _MOST_NUMBERS[min(len(model.outline.domain), max(_MOST_NUMBERS))]
    for level in levels(formulation, case, start, sizes, most, trusts, smoothness):
        samples = [
            _sample(level.solution, region, int(max(effort, 0.1) * _COMPARED_POINTS))
            for region in model.outline.regions
        ]
        errors = {name: error for name, (error, _) in _differences(samples, model).items()}
        variations, unexplained = _variations(samples), min(level.unexplained(start), 0.995)
        worst = max(errors[name] / max(variations[name], _FLAT * sizes[name]) for name in errors)
        agrees = [abs(worst - before) <= _AGREEMENT * worst for before in found[-2:]]
        is_enough = unexplained < _EXPLAINED / effort / math.sqrt(links) or worst > _PLAINLY_WRONG > unexplained
        # While residuals are left, two sets of cells may agree only because both miss a front.
        if agrees and agrees[-1] and (is_enough or (all(agrees) and level.numbers > effort * _AMPLE_NUMBERS)):
            break
        found.append(worst)
    # The residuals that are left may cause as much error, for their size, as those that were cancelled.
    ratio, unresolved = unexplained / np.sqrt(1 - unexplained**2), level.unresolved
    return Corrected(level, samples, {name: np.hypot(ratio * errors[name], unresolved[name]) for name in errors})


def rough_error(
    formulation: Formulation, case: Case, model: Model, sizes: Mapping[str, float] | None = None,
    spreads: Mapping[str, float] | None = None,
) -> float:  # fmt: skip
    """In the worst field, with a tenth of the effort. It is over the `spreads`, or else the fields' own variations."""
    sizes = sizes or balanced_sizes(formulation, case)
    with np.errstate(all="ignore"):
        try:
            found = corrected(formulation, case, model, sizes, _ROUGH_EFFORT)
        except (ArithmeticError, np.linalg.LinAlgError):
            return math.inf
        variations, errors = _variations(found.samples), found.errors(model)
        flat = {name: sizes[name] for name, own in variations.items() if own < _NEARLY_FLAT * sizes[name]}
        spreads = spreads or variations | flat
        return float(np.nan_to_num(np.max([errors[name] / spreads[name] for name in errors]), nan=np.inf))


def error_added(
    whole: Formulation, case: Case, earlier: Earlier | None, sizes: Mapping[str, float], model: Model
) -> float:
    """By the model of one window, from where the `earlier` one ended. It is rough, and over the fields' scales."""
    spreads = model.scaling.spreads
    error = rough_error(Window(whole, *model.outline.domain.times, earlier), case, model, sizes, spreads)
    if not error < _WORTH_A_WITNESS:
        return error
    with np.errstate(all="ignore"), contextlib.suppress(ArithmeticError, np.linalg.LinAlgError):
        parts = _marched(whole, case, [model], sizes, _STRETCHES_OF_A_WINDOW, _WITNESS_EFFORT, earlier)
        if (witnessed := _worst_difference(parts, model, spreads)) > _CONTRADICTION * error:
            return witnessed
    return error


def _marched(
    whole: Formulation, case: Case, windows: Sequence[Model], sizes: Mapping[str, float], stretches: int,
    effort: float, earlier: Earlier | None = None,
) -> list[Corrected]:  # fmt: skip
    """Each window is cut into stretches, and each of those inherits the error of those before it.

    Along an unstable path, tiny residuals hide a gross error from a solver that takes all of time at once.
    """
    parts = []
    for window in windows:
        for start, end in itertools.pairwise(np.linspace(*window.outline.domain.times, stretches + 1).tolist()):
            parts.append(corrected(Window(whole, start, end, earlier), case, window, sizes, effort, len(windows)))
            earlier = functools.partial(_handed_over, parts[-1].level.solution)
    return parts


def _worst_difference(parts: Sequence[Corrected], model: Model, yardsticks: Mapping[str, float]) -> float:
    found = _differences([sample for part in parts for sample in part.samples], model)
    return float(max(own / yardsticks[name] for name, (own, _) in found.items()))


class Correction:
    """The true fields, as far as correcting one model finds them. Any model of the case can be compared with them."""

    def __init__(self, formulation: Formulation, case: Case, model: Model) -> None:
        self._formulation, self._case, self._sizes = formulation, case, balanced_sizes(formulation, case)
        self._is_undriven = is_solved_by_zero(formulation, case)
        windows, domain = model.windows, formulation.outline.domain
        self._take(self._in_turn(windows, 1, max(0.2, 1 / len(windows))))
        stretches = _STRETCHES[min(len(domain), max(_STRETCHES))] // len(windows)
        if (
            "windows" in formulation.catalog
            and stretches > 1
            and (error := self.estimate(model).worst) < _WORTH_A_WITNESS
        ):
            witness = self._in_turn(windows, stretches, _WITNESS_EFFORT)
            if _worst_difference(witness, model, self._yardsticks) > _CONTRADICTION * error:
                self._take(witness)

    def estimate(self, model: Model) -> ErrorEstimate:
        differences, by_field = _differences(self._samples, model), {}
        measures = [sum(sample.measures.sum() for sample in part.samples) for part in self._parts]
        for name, (error, _) in differences.items():
            hidden = np.average([part.hidden[name] ** 2 for part in self._parts], weights=measures)
            by_field[name] = np.sqrt(error**2 + hidden) / self._yardsticks[name]
        for name, samples in self._functions.items():
            differences |= _differences(samples, model)
            by_field[name] = differences[name][0] / (rms(np.hstack([each.fields[name] for each in samples])) or 1.0)
        by_field = {name: float(np.nan_to_num(own, nan=np.inf, posinf=np.inf)) for name, own in by_field.items()}
        worst = max(by_field, key=by_field.__getitem__)
        doubt = UNDRIVEN if self._is_undriven else ""
        if miss := worst_miss(self._formulation, self._case, model):
            doubt, by_field[worst] = str(miss), max(by_field[worst], miss.share)
        peak = dict(zip(model.outline.domain, differences[worst][1].tolist()))
        return ErrorEstimate(by_field, peak, doubt, bands={} if doubt else self._bands)

    def with_evidence(self, estimate: ErrorEstimate) -> ErrorEstimate:
        """Adds what a search can learn from the corrected fields."""
        first, cycles = self._parts[0].level, sum(cycles_of_fields(part.level.solution) for part in self._parts)
        domain = self._formulation.outline.domain
        cycles = np.where([name == domain.time for name in domain], cycles, cycles / len(self._parts))
        cycles = np.maximum(cycles, cycles_of_drives(self._formulation, self._case))
        scaling = scaling_of(self._formulation, self._case, first, self._sizes) if len(self._parts) == 1 else None
        return dataclasses.replace(estimate, cycles=dict(zip(domain, cycles.round(2).tolist())), scaling=scaling)

    def _in_turn(self, windows: Sequence[Model], stretches: int, effort: float) -> list[Corrected]:
        if len(windows) * stretches == 1:
            return [corrected(self._formulation, self._case, windows[0], self._sizes, effort)]
        return _marched(self._formulation, self._case, windows, self._sizes, stretches, effort)

    def _take(self, parts: list[Corrected]) -> None:
        self._parts, self._samples = parts, [sample for part in parts for sample in part.samples]
        level = parts[0].level
        self._bands, self._functions = (
            level.bands(),
            {
                name: [
                    each._replace(fields={name: level.solution.function(name, each.points)}) for each in self._samples
                ]
                for name in level.solution.outline.functions
            },
        )
        vars(self).pop("_yardsticks", None)

    @functools.cached_property
    def _yardsticks(self) -> dict[str, float]:
        """Each field's variation, or if it is flat, its natural size.

        What is left of the network's error would pass for variation, so splines alone must say what is flat.
        """
        variations = _variations(self._samples)
        if doubtful := [name for name, own in variations.items() if own < _NEARLY_FLAT * self._sizes[name]]:
            plain = rough_solution(self._formulation, self._case, self._sizes).solution
            own = _variations([_sample(plain, region, _COMPARED_POINTS) for region in plain.outline.regions])
            variations |= {name: self._sizes[name] for name in doubtful if own[name] < _FLAT * self._sizes[name]}
        return variations


def estimate_errors(formulation: Formulation, case: Case, models: Iterable[Model]) -> Iterator[ErrorEstimate]:
    """The first model is corrected, and the others are compared with the result, which takes far less time."""
    correction, started = None, time.monotonic()
    for model in models:
        with np.errstate(all="ignore"):
            if correction:
                estimate = correction.estimate(model)
            else:
                try:
                    correction = Correction(formulation, case, model)
                    estimate = correction.with_evidence(correction.estimate(model))
                except (ArithmeticError, np.linalg.LinAlgError):
                    correction, estimate = None, ErrorEstimate.beyond_reach(formulation.outline.fields)
        yield dataclasses.replace(estimate, seconds=time.monotonic() - started)
        started = time.monotonic()


def _handed_over(solution: Solution, keys: Iterable[Derivative], region: str, points: np.ndarray) -> Values:
    return solution.derivatives(keys, [region], [Blocks.scattered(points)])


def _sample(solution: Solution, region: str, count: int) -> Sample:
    """On a grid, some of the Gauss points, which crowd where the cells do."""
    shape = solution.outline.regions[region]
    if solution.outline.domain.has_grid:
        blocks = Blocks.gauss(solution.splines[region].breaks)
        chosen = np.random.default_rng(0).permutation(blocks.shares.size)[:count]
        points, shares = blocks.points[:, chosen], blocks.shares.ravel()[chosen]
    else:
        points, shares = Place((shape,)).drawn_points(count // 2, 0, "quasi-random", [2**42])[0], np.ones(count // 2)
    return Sample(
        region, points, shape.measure * shares / shares.sum(), solution.fields(region, Blocks.scattered(points))
    )


def _by_field(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    names = dict.fromkeys(name for sample in samples for name in sample.fields)
    return {name: [sample for sample in samples if name in sample.fields] for name in names}


def _variations(samples: Sequence[Sample]) -> dict[str, float]:
    variations = {}
    for name, own in _by_field(samples).items():
        values, measures = np.hstack([(sample.fields[name], sample.measures) for sample in own])
        variations[name] = np.sqrt(np.average((values - np.average(values, weights=measures)) ** 2, weights=measures))
    return variations


def _differences(samples: Sequence[Sample], model: Model) -> dict[str, tuple[float, np.ndarray]]:
    """For each field: the rms difference from the samples, and the point at which it is largest."""
    values = {id(each): model(*each.fields, **dict(zip(model.outline.domain, each.points))) for each in samples}
    differences = {}
    for name, own in _by_field(samples).items():
        squares, measures = np.hstack(
            [((values[id(each)][name] - each.fields[name]) ** 2, each.measures) for each in own]
        )
        peak = np.hstack([each.points for each in own])[:, squares.argmax()]
        differences[name] = np.sqrt(np.average(squares, weights=measures)), peak
    return differences
