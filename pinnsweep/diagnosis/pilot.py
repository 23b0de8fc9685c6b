"""Finds a case's scales by solving it roughly, in splines. The exact solution plays no part."""

from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.diagnosis.balance import Probe, balanced_sizes, best_constants
from pinnsweep.diagnosis.scales import scaling_of, spreads_of
from pinnsweep.diagnosis.spline.newton import Level, levels, starting_from
from pinnsweep.diagnosis.spline.solution import Solution
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.checks import has_modes
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.window import Window

_MOST_NUMBERS = {1: 1e5, 2: 1e6, 3: 5e6}  # in the system's rows, by the number of coordinates
_GOOD_ENOUGH = 0.01  # of the residuals that constant fields leave
_GOOD_FOR_FUNCTIONS = 1e-3  # whose smoothness it also chooses
_FAILED, _FIRST_MOMENTS = 0.15, 1e-3  # a share of those residuals, and one of the time
# Observations that outweigh the equations at first bar the way to fields and unknowns at which those hold trivially.
TRUSTS = (1e3, 1e2, 1e1)


def find_scaling(formulation: Formulation, case: Case) -> Scaling:
    sizes = balanced_sizes(formulation, case)
    with np.errstate(all="ignore"):
        level, least = rough_solution(formulation, case, sizes), {}
        if "windows" in formulation.catalog and level.unexplained(_start(formulation, case, sizes)) > _FAILED:
            # A solver that fails leaves its fields too flat, but it can still follow the first moments.
            first, last = formulation.outline.domain.times
            early = Window(formulation, first, first + _FIRST_MOMENTS * (last - first), None)
            least = spreads_of(rough_solution(early, case, sizes).solution)
        return scaling_of(formulation, case, level, sizes, least)


def rough_solution(formulation: Formulation, case: Case, sizes: Mapping[str, float]) -> Level:
    start = _start(formulation, case, sizes)
    if not formulation.evidence.observations or formulation.priors:
        return _refined(formulation, case, start, sizes, ())
    # Heavy observations that are noisy can mislead it as well, so the fit that ends nearer to them is kept.
    return min((_refined(formulation, case, start, sizes, trusts) for trusts in (TRUSTS, ())), key=_misfit)


def _start(formulation: Formulation, case: Case, sizes: Mapping[str, float]) -> Solution:
    config = formulation.catalog.defaults() | {f"const.{name}": value for name, value in case.constants}
    flat = best_constants([Probe(formulation, term, case) for term in formulation.terms], sizes)
    start = starting_from(
        formulation,
        config,
        flat={
            name: flat[name]
            for name in flat
            if name not in formulation.outline.transforms or has_modes(formulation, case)
        },
    )
    if has_modes(formulation, case):  # a constant has no share in a mode that is odd
        generator = np.random.default_rng(0)
        start = start.moved(
            np.concatenate(
                [(own[:, :1] * generator.normal(size=own.shape)).ravel() for own in start.coefficients.values()]
            )
        )
    return start


def _refined(
    formulation: Formulation, case: Case, start: Solution, sizes: Mapping[str, float], trusts: Sequence[float]
) -> Level:
    good_enough = _GOOD_FOR_FUNCTIONS if formulation.priors else _GOOD_ENOUGH
    for level in levels(
        formulation, case, start, sizes, _MOST_NUMBERS[min(3, len(formulation.outline.domain))], trusts
    ):
        if level.unexplained(start) < good_enough:
            break
    return level


def _misfit(level: Level) -> float:
    """In logarithms, so that the quantities' units do not matter."""
    measured = (part.residuals(level.solution) for part in level.parts if part.group.first.rows)
    return float(
        np.nan_to_num(sum(np.log(np.linalg.norm(each, axis=1) + 1e-300).sum() for each in measured), nan=np.inf)
    )
