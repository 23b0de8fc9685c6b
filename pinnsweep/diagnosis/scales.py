"""The scales that a solution implies. A residual is divided by how large it is when the fields are wholly wrong."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from pinnsweep.diagnosis.balance import Probe, rms, weighed_by_noise
from pinnsweep.diagnosis.spline.newton import Level
from pinnsweep.diagnosis.spline.smoothness import Smoothness
from pinnsweep.diagnosis.spline.solution import Solution
from pinnsweep.diagnosis.spline.space import Blocks
from pinnsweep.geometry.place import Place
from pinnsweep.losses.validation import VALIDATION_POINTS, smooth_modes, squares_that_count
from pinnsweep.losses.weights import EMPHASIS
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.checks import has_modes
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.terms import Derivative, Term
from pinnsweep.problems.window import HANDOVER

Spreads = Mapping[tuple[str, str], float]  # by field and region

_SAMPLES = 1024  # of a field in a region
_PROBED = 256
_SMALLEST_SHARE = 1e-3  # of a field's first size: the spread of one that is flat
_NUDGE = 1e-3
_HANDOVER_EMPHASIS = 0.5  # a heavier one narrows the valley that a finish must follow, and slows it severalfold
_WIDEST_PRIOR, _PACE = 1e9, 0.1
_MOST_ERROR = 3  # spreads, that a residual of its natural size may cause
_MOST_CUT = 20  # of a natural size: far heavier terms stall the optimisers


def spreads_of(solution: Solution) -> dict[tuple[str, str], float]:
    """By field and region."""
    return {
        (name, region): values.std()
        for region, shape in solution.outline.regions.items()
        for name, values in _fields(solution, region, Place((shape,)).even_points(_SAMPLES), True)
    }


def scaling_of(
    formulation: Formulation, case: Case, level: Level, sizes: Mapping[str, float],
    least: Mapping[tuple[str, str], float] | None = None,
) -> Scaling:  # fmt: skip
    """No field's spread is taken to be under that which `least` has for it."""
    solution, spreads, fields, before_transforms = level.solution, {}, {}, {}
    sketch = {}
    for region, shape in formulation.outline.regions.items():
        points = Place((shape,)).even_points(_SAMPLES)
        early = _is_early(formulation, points)
        for (name, after), before in zip(*(_fields(solution, region, points, each) for each in (True, False))):
            floor = (least or {}).get((name, region), 0.0)
            spreads[name, region] = spread = max(after.std(), floor, _SMALLEST_SHARE * sizes[name])
            fields[f"{name}.{region}"] = _affine(after[early], spread)
            sketch[f"{name}.{region}"] = [float(f"{value:.3g}") for value in after[:_PROBED]]
            raw_spread = max(before[1].std(), _SMALLEST_SHARE * rms(before[1]))
            before_transforms[f"{name}.{region}"] = _affine(before[1][early], raw_spread)
    unknowns = _unknowns(solution)
    measured = {
        term: _measure(Probe(formulation, term, case, _PROBED), solution, spreads) for term in formulation.terms
    }
    scales = {}
    for term, (natural, own, _) in measured.items():
        # In a thin or slender body, a far smaller residual than the natural one already makes the fields wrong.
        harmless = natural if term.rows else _MOST_ERROR * _harmless_residuals(level, term, spreads)
        scales[term] = np.minimum(natural, np.maximum.reduce([harmless, own, natural / _MOST_CUT]))
    data = {term: (each[0][0], each[2][0]) for term, each in measured.items() if term.rows}
    scales |= weighed_by_noise(data, formulation.evidence.sigma)
    paces = {}
    if level.smoothness:
        scales |= _with_priors(formulation, level.smoothness, {term: natural for term, (natural, _) in data.items()})
        paces = _paces(level)
    terms = {term.label: _tidy(term, own) for term, own in scales.items()}
    scaling = Scaling(
        fields, before_transforms, terms, unknowns, paces=paces, sketch=sketch if has_modes(formulation, case) else {}
    )
    smoothness = level.smoothness.record() if level.smoothness else {}
    return dataclasses.replace(scaling, trivial=_trivial_loss(formulation, case, scaling), smoothness=smoothness)


def _with_priors(
    formulation: Formulation, smoothness: Smoothness, natural: Mapping[Term, float]
) -> dict[Term, np.ndarray]:
    """Scales at which the observations and the priors add up to the posterior. None counts for more than is natural."""
    errors = {term: smoothness.noise[term.quantity] / np.sqrt(len(term.rows)) for term in natural}
    factor = max((natural[term] / errors[term] for term in natural), default=1.0)
    deviations = dict(zip(formulation.outline.trained, smoothness.deviations.clip(max=_WIDEST_PRIOR)))
    return {term: np.array([factor * error]) for term, error in errors.items()} | {
        term: factor * np.array([deviations[name] for name in function.coefficients])
        for term, function in zip(formulation.priors, formulation.outline.functions.values())
    }


def _paces(level: Level) -> dict[str, float]:
    """A coefficient starts at its rough value, and need not go further than its prior reaches."""
    assert level.smoothness
    outline = level.solution.outline
    deviations, values = (
        dict(zip(outline.trained, each)) for each in (level.smoothness.deviations, level.solution.unknowns)
    )
    return {
        name: _rounded(_PACE * min(deviations[name], max(0.1, *(abs(values[each]) for each in function.coefficients))))
        for function in outline.functions.values()
        for name in function.coefficients
    }


def scaling_of_window(whole: Formulation, window: Formulation, case: Case, scaling: Scaling) -> Scaling:
    """In a shorter time a residual does less harm, while an error at the start does as much as ever."""

    def half_wave(formulation: Formulation, term: Term) -> np.ndarray:
        probe, flat = Probe(formulation, term, case), _flat_fields(term, scaling)
        nudges = {key: _NUDGE * np.array([0, size]) for key, size in probe.magnitudes(scaling.spreads).items()}
        still, nudged = probe.residuals(nudges, flat).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return rms(nudged - still) / _NUDGE

    terms, originals = dict(scaling.terms), {term.label: term for term in whole.terms}
    for term in window.terms:
        if term.name == HANDOVER:
            terms[term.label] = _tidy(term, half_wave(window, term) / _HANDOVER_EMPHASIS)
        elif term.kind == "equation":
            ratios = half_wave(window, term) / (half_wave(whole, originals[term.label]) + 1e-300)
            terms[term.label] = (terms[term.label] * np.maximum(ratios, 1)).tolist()
    return dataclasses.replace(scaling, terms=terms)


def _flat_fields(term: Term, scaling: Scaling) -> dict[Derivative, np.ndarray]:
    """Each at its b."""
    return {
        (side, name, orders): np.array(scaling.fields[f"{name}.{term.regions[side]}"][1] * (not any(orders)))
        for side, name, orders in term.needs.derivatives
    }


def _tidy(term: Term, scales: np.ndarray) -> list[float]:
    return [_rounded(scale / EMPHASIS.get(term.kind, 1.0)) if scale > 0 else 1.0 for scale in scales]


def _rounded(value: float) -> float:
    """Two digits are plenty, read well in a table, and hide most differences between processors."""
    return float(f"{value:.2g}")


def _affine(values: np.ndarray, spread: float) -> tuple[float, float]:
    w = _rounded(spread) or 1.0
    return w, float(np.round(values.mean(), 1 - int(np.floor(np.log10(w))))) + 0.0


def _is_early(formulation: Formulation, points: np.ndarray) -> np.ndarray:
    """A fresh network is zero at the origin of its inputs, which in time is the start. These samples set b."""
    domain = formulation.outline.domain
    if domain.time is None:
        return np.full(points.shape[1], True)
    times = points[domain.axis(domain.time)]
    return times < np.quantile(times, 0.25)


def _fields(solution: Solution, region: str, points: np.ndarray, transformed: bool) -> list[tuple[str, np.ndarray]]:
    values = solution.fields(region, Blocks.scattered(points), transformed)
    return [(name, np.nan_to_num(each, posinf=0, neginf=0)) for name, each in values.items()]


def _measure(probe: Probe, solution: Solution, spreads: Spreads) -> np.ndarray:
    """How far each residual moves for an error like half a wave or like the solution, whichever is more.

    Then the same for an error like the solution alone, and what is left of the residual.
    """
    term = probe.term
    around = solution.derivatives(
        term.needs.derivatives, term.regions, list(map(Blocks.scattered, term.sides(probe.points)))
    )
    nudges = {}
    for key, half_wave in probe.magnitudes(spreads).items():
        own = np.nan_to_num(abs(around[key]), posinf=0).mean() if any(key[2]) else half_wave
        nudges[key] = _NUDGE * np.array([0, max(half_wave, own), own])
    left, *nudged = probe.residuals(nudges, around, solution.unknown_values).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        return np.array([*(rms(each - left) / _NUDGE for each in nudged), rms(left)])


def _harmless_residuals(level: Level, term: Term, spreads: Spreads) -> np.ndarray:
    """For each component: the least residual that, uniform on one part of its place, moves a field by its spread."""
    by_field = {name: max(own for key, own in spreads.items() if key[0] == name) for name, _ in spreads}
    moves, domain = np.zeros(len(term.needs.components)), level.solution.outline.domain
    shapes = {} if domain.has_grid else domain.regions
    bases = {
        name: level.solution.splines[name].basis(Blocks.scattered(Place((own,)).even_points(_PROBED)))
        for name, own in shapes.items()
    }
    for position, part in enumerate(level.parts):
        for component in range(len(moves)) if term in part.group.terms else ():
            pushes = [np.zeros_like(each) for each in level.left]
            pushes[position][part.group.components.index(term) + component] = 1
            moved = level.solution.without_splines().moved(level.system.step(pushes, level.prior)[0])
            for region, coefficients in moved.coefficients.items():
                for name, own in zip(moved.fields_of(region), coefficients):
                    if name not in moved.outline.transforms:
                        # On a grid, the coefficients are close to the splines' values.
                        values = bases[region].values(own, (0,) * len(domain)) if bases else own
                        moves[component] = max(moves[component], rms(values) / by_field[name])
    return 1 / (moves + 1e-300)


def _unknowns(solution: Solution) -> dict[str, float]:
    estimates = {}
    for (name, unknown), value in zip(solution.outline.unknowns.items(), solution.unknown_values.values()):
        low, high = unknown.limits
        # One that has run into a bound could not be trained from there.
        margin = 1e-3 * (high - low) if np.isfinite(high - low) and not unknown.log else 0
        estimates[name] = _rounded(value) if low + margin < _rounded(value) < high - margin else unknown.guess
    return {name: float(f"{value:.6g}") for name, value in solution.unknown_values.items()} | estimates


def _trivial_loss(formulation: Formulation, case: Case, scaling: Scaling) -> float:
    """With each field at its b. If that solves the problem, there is nothing to compare with."""
    total = 0.0
    for term in formulation.terms:
        points = formulation.fixed_points(term, term.count(*VALIDATION_POINTS))
        flat = _flat_fields(term, scaling)
        residuals = np.nan_to_num(formulation.evaluate(term, points, case, flat, scaling.unknowns), posinf=0, neginf=0)
        squares = squares_that_count(residuals.swapaxes(0, 1), term.kind == "equation", smooth_modes(points))
        total += float(squares[0] @ np.power(scaling.terms[term.label], -2.0))
    return _rounded(total) if total > _SMALLEST_SHARE**2 else 1.0
