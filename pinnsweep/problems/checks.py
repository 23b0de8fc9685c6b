"""Finds the mistakes that would otherwise show only as a bad result."""

from collections.abc import Iterator, Sequence

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.geometry.domain import describe_point
from pinnsweep.geometry.layout import is_in_space
from pinnsweep.geometry.place import Place
from pinnsweep.geometry.primitives import WHOLE_BOUNDARY
from pinnsweep.problems.assembly import require_one_material
from pinnsweep.problems.differences import by_differences
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.numpy_scope import NumpyScope
from pinnsweep.problems.spelling import Orders
from pinnsweep.problems.terms import Term, traced
from pinnsweep.symbolic.expression import lift, symbol
from pinnsweep.symbolic.program import Program

_POINTS, _DENSE_POINTS = 48, 4096
_TRIAL_SIZES = np.array([0.5, -0.5, 1e-9, 1e-4, 3.0, 700.0, 1e5, 1e9])[:, None]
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
        needed = min(sum(orders.values()), sum(_total_order(formulation, term, axis) for term in equations))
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


def _total_order(formulation: Formulation, term: Term, axis: int) -> int:
    """Summed over its components, of which some may have no derivative in time."""
    if (program := traced(formulation.problem, term)) is None:
        return _order(term, axis) * len(term.needs.components)
    read = (Program.of([each]).inputs for each in program.apply(symbol, lift(0)))
    return sum(max((key[2][axis] for key in keys if len(key) == 3), default=0) for keys in read)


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
    return not formulation.problem.transforms and _vanish_at_zero(formulation, case, formulation.terms)


def has_modes(formulation: Formulation, case: Case) -> bool:
    """Whether it is an eigenvalue problem: it has unknowns, and only integrals drive it."""
    others = [term for term in formulation.terms if not term.integral]
    return (
        bool(formulation.problem.unknowns)
        and others != formulation.terms
        and _vanish_at_zero(formulation, case, others)
    )


def _vanish_at_zero(formulation: Formulation, case: Case, terms: Sequence[Term]) -> bool:
    return not any(
        formulation.evaluate(
            term,
            formulation.fixed_points(term, term.count(_DENSE_POINTS, _DENSE_POINTS)),
            case,
            dict.fromkeys(term.needs.derivatives, np.zeros((1, 1))),
        ).any()
        for term in sorted(terms, key=lambda term: term.kind == "equation")
    )


def advice_on_zero(formulation: Formulation) -> str:
    field = formulation.problem.fields[0]
    return (
        f"{UNDRIVEN}. Add a source, observations, or what fixes their size, "
        f"such as @problem.integral(equals=1) of {field}**2"
    )


def open_boundaries(formulation: Formulation) -> Iterator[str]:
    """The pieces of the boundary on which no condition holds. That may be meant, as where a flow leaves."""
    problem, space = formulation.problem, formulation.space
    for region in problem.regions:
        sides = [(term, side) for term in formulation.terms for side, own in enumerate(term.regions) if own == region]
        for piece in (each for each in problem.layout.pieces(region, WHOLE_BOUNDARY) if is_in_space(each, space)):
            points = Place((piece,)).even_points(_DENSE_POINTS)
            is_held = np.full(_DENSE_POINTS, False)
            for term, side in sides:
                at = points - side * np.array(term.shift)[:, None] if term.shift else points
                for part in (each for each in term.place.parts if not each.is_volume):
                    is_held |= part.contains(at)
            if not is_held.all():
                share = f"{max(0.01, 1 - is_held.mean()):.0%} of " * bool(is_held.any())
                yield f"{share}{piece.facet.label}" + f" in the region {region}" * bool(region)


def exact_mismatches(formulation: Formulation, case: Case) -> Iterator[tuple[Term, float, bool]]:
    """For each term that the exact solution covers: its residual over its parts' size, and whether that is a fault.

    It is the median over points, so that a front too thin for the differences does not count.
    """
    truth = formulation.evidence.truth
    if formulation.evidence.reference or set(formulation.problem.unknowns) - set(truth):
        return
    for term in formulation.terms:
        is_covered = term.needs.fields() | term.needs.fields(1) <= set(formulation.scored_fields)
        if (
            term.rows
            or term.integral
            or not is_covered
            or term.needs.observables & formulation.problem.functions.keys()
        ):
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
    shape = formulation.problem.regions[region]

    def exact(at: np.ndarray) -> np.ndarray:
        return NumpyScope(formulation.problem, at, dict(case.constants), region).exact(formulation.evidence.truth)[
            field
        ]

    spread = np.ma.masked_invalid(exact(Place((shape,)).even_points(64))).std()
    natural = 0.1 * float(spread or 1e-9) / np.prod(shape.extents**orders)
    return by_differences(exact, points, shape.bounds, orders), natural
