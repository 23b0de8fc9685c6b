"""Finds the mistakes that would otherwise show only as a bad result."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.geometry.domain import describe_point
from pinnsweep.problems.assembly import require_one_material
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.scope import NumpyScope, Orders
from pinnsweep.problems.terms import Term

_POINTS, _DENSE_POINTS = 48, 4096
_TRIAL_SIZES = np.array([0.5, -0.5, 1e-9, 1e-4, 3.0, 700.0, 1e5, 1e9])[:, None]
_STENCIL, _STEP = 7, 4e-3  # points along each differentiated axis, and their spacing as a share of the region
_TOLERANCE = 1e-3

UNDRIVEN = "nothing drives the fields, so zero solves every equation and condition"


def require_initial_conditions(formulation: Formulation) -> None:
    """Observations, a transform or a period may stand in for initial values."""
    problem, time = formulation.problem, formulation.problem.domain.time
    if time is None or formulation.evidence.observations or time in problem.periodicities or problem.transforms:
        return
    axis = problem.domain.axis(time)
    for region in problem.regions:
        terms = [term for term in formulation.terms if region in term.regions]
        equations = [term for term in terms if term.kind == "equation"]
        orders = {field: max(_order(term, axis, field) for term in equations) for field in problem.fields}
        needed = min(sum(orders.values()), sum(_order(term, axis) * len(term.needs.components) for term in equations))
        instants = [
            (term, {part.bounds[axis] for part in term.place.parts if not part.extents[axis]}) for term in terms
        ]
        given = sum(len(term.needs.components) * len(times) for term, times in instants)
        if given < needed:
            stated = {key[1:] for term, times in instants if times for key in term.needs.derivatives}
            wanted = (
                (field, tuple(order * (each == axis) for each in range(len(problem.domain))))
                for field, most in orders.items()
                for order in range(most)
            )
            missing = " and ".join(problem.spell(*key) for key in wanted if key not in stated) or "the other fields"
            raise InputError(
                f"an initial condition is missing{f' in the region {region}' * bool(region)}: the equations' order in "
                f"time needs {needed}, but {given} {'is' if given == 1 else 'are'} given; add a condition on {missing} "
                f"at {time} = {problem.regions[region].bounds[axis][0]:g}"
            )


def _order(term: Term, axis: int, field: str | None = None) -> int:
    return max((orders[axis] for _, name, orders in term.needs.derivatives if field in (None, name)), default=0)


def require_sound_case(formulation: Formulation, case: Case) -> None:
    """The checks that depend on the constants' values."""
    for pair in formulation.seamless:
        require_one_material(formulation.problem, pair, dict(case.constants))
    _require_finite_residuals(formulation, case)


def _require_finite_residuals(formulation: Formulation, case: Case) -> None:
    """A residual may be undefined for some values of the fields, but not for all of them."""
    for term in formulation.terms:
        points = formulation.fixed_points(term, term.count(_POINTS, _POINTS))
        generator = np.random.default_rng(0)
        trials = {
            key: _TRIAL_SIZES * generator.uniform(0.9, 1.1, points.shape[1]) for key in sorted(term.needs.derivatives)
        }
        is_ever_finite = np.isfinite(formulation.evaluate(term, points, case, trials)).any(1).all(0)
        if not is_ever_finite.all():
            at = describe_point(formulation.problem.domain, points[:, is_ever_finite.argmin()])
            raise InputError(f"the residual of '{term.name}' is not finite at {at}, whatever the fields are")


def is_solved_by_zero(formulation: Formulation, case: Case) -> bool:
    """Training then ends at zero, or at some multiple of a mode. A transform may rule that out."""
    return not formulation.problem.transforms and not any(
        formulation.evaluate(
            term,
            formulation.fixed_points(term, term.count(_DENSE_POINTS, _DENSE_POINTS)),
            case,
            dict.fromkeys(term.needs.derivatives, np.zeros((1, 1))),
        ).any()
        for term in sorted(formulation.terms, key=lambda term: term.kind == "equation")
    )


def advice_on_zero(formulation: Formulation) -> str:
    problem = formulation.problem
    field, (axis, (low, high)) = problem.fields[0], next(iter(problem.domain.items()))
    return (
        f"{UNDRIVEN}. Add a source, observations, or a condition that fixes their size, "
        f"such as {field} - 1 at {axis} = {(low + high) / 2:g}"
    )


def exact_mismatches(formulation: Formulation, case: Case) -> Iterator[tuple[Term, float, bool]]:
    """For each term that the exact solution covers: its residual over its parts' size, and whether that is a fault.

    It is the median over points, so that a front too thin for the differences does not count.
    """
    truth = formulation.evidence.truth
    if formulation.evidence.reference or set(formulation.problem.unknowns) - set(truth):
        return
    for term in formulation.terms:
        if term.rows or {field for _, field, _ in term.needs.derivatives} - set(formulation.scored_fields):
            continue
        points = formulation.fixed_points(term, term.count(_POINTS, _POINTS))
        keys, sides = sorted(term.needs.derivatives), term.sides(points)
        found = [
            _derivative(formulation, case, term.regions[side], sides[side], field, orders)
            for side, field, orders in keys
        ]
        # The first trial is the solution itself; each other one moves one derivative by its natural size.
        moves = 1e-4 * np.eye(len(keys) + 1)[1:, :, None]
        trials = {key: value + move * (abs(value) + size) for key, (value, size), move in zip(keys, found, moves)}
        residuals = formulation.evaluate(term, points, case, trials, truth)
        with np.errstate(all="ignore"):
            shares = (abs(residuals[:, 0]) / (1e4 * abs(residuals[:, 1:] - residuals[:, :1]).sum(1) + 1e-300)).max(0)
        if np.isfinite(shares).any():
            share = float(np.median(shares[np.isfinite(shares)]))
            yield term, share, share > _TOLERANCE


def describe_mismatch(term: Term, share: float) -> str:
    return f"the exact solution does not satisfy '{term.label}': {share:.1%} of its parts' size is left"


def _derivative(
    formulation: Formulation, case: Case, region: str, points: np.ndarray, field: str, orders: Orders
) -> tuple[np.ndarray, float]:
    """By finite differences that stay inside the region; and a small size that is natural for it."""
    box = np.array(formulation.problem.regions[region].bounds)

    def exact(at: np.ndarray) -> np.ndarray:
        return NumpyScope(formulation.problem, at, dict(case.constants), region).exact(formulation.evidence.truth)[
            field
        ]

    stencils = [_stencil(row, low, high, order) for row, (low, high), order in zip(points, box, orders)]
    combinations = list(itertools.product(*stencils))
    nodes = np.hstack([[node for node, _ in combination] for combination in combinations])
    weights = [functools.reduce(np.multiply, (weight for _, weight in combination)) for combination in combinations]
    spread = np.ma.masked_invalid(
        exact(box[:, :1] + np.ptp(box, axis=1)[:, None] * np.random.default_rng(0).random((len(box), 64)))
    ).std()
    natural = 0.1 * float(spread or 1e-9) / np.prod(np.ptp(box, axis=1) ** orders)
    return (exact(nodes).reshape(len(weights), -1) * weights).sum(0), natural


def _stencil(row: np.ndarray, low: float, high: float, order: int) -> list[tuple[np.ndarray, np.ndarray]]:
    if not order:
        return [(row, np.ones_like(row))]
    step = _STEP * (high - low) / (10 if order < 3 else 1)
    first = np.clip(row - step * (_STENCIL // 2), low, high - step * (_STENCIL - 1))
    offsets = (first - row)[:, None] / step + np.arange(_STENCIL)
    powers = offsets[:, None, :] ** np.arange(_STENCIL)[:, None]
    weights = np.linalg.solve(powers, math.factorial(order) * np.eye(_STENCIL)[order][:, None])[..., 0] / step**order
    return list(zip(np.clip(row + step * offsets.T, low, high), weights.T))
