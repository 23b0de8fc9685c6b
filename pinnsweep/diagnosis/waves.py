"""How often a solution, or whatever drives it, swings to and fro along each coordinate. A front is half a cycle."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from pinnsweep.diagnosis.spline.solution import Solution
from pinnsweep.diagnosis.spline.space import Blocks
from pinnsweep.geometry.base import Geometry
from pinnsweep.geometry.place import Place
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.terms import Term

_LINES, _POINTS_ON_A_LINE = 12, 256


def cycles_of_fields(solution: Solution) -> np.ndarray:
    def fields(region: str, points: np.ndarray) -> Iterable[np.ndarray]:
        return solution.fields(region, Blocks.scattered(points)).values()

    regions = solution.outline.regions
    return np.max([_cycles(shape, functools.partial(fields, name)) for name, shape in regions.items()], axis=0)


@np.errstate(all="ignore")
def cycles_of_drives(formulation: Formulation, case: Case) -> np.ndarray:
    """Of sources, and of initial and boundary values. These are known even where no solver has resolved them yet."""

    def drives(term: Term, points: np.ndarray) -> Iterable[np.ndarray]:
        return formulation.evaluate(term, points, case, dict.fromkeys(term.needs.derivatives, np.zeros((1, 1))))[:, 0]

    terms = formulation.terms
    return np.max([_cycles(part, functools.partial(drives, term)) for term in terms for part in term.place.parts], 0)


def _cycles(shape: Geometry, functions: Callable[[np.ndarray], Iterable[np.ndarray]]) -> np.ndarray:
    """Of the liveliest function, from how often it crosses its mean along some lines."""
    counts = np.zeros(len(shape.bounds))
    for axis in np.flatnonzero(shape.extents):
        if axis not in shape.free_axes and not shape.is_volume:
            continue
        lines = (starts := Place((shape,)).even_points(_LINES))[:, :, None].repeat(_POINTS_ON_A_LINE, 2)
        lines[axis] = np.linspace(*shape.bounds[axis], _POINTS_ON_A_LINE)
        # Where a line leaves the shape, it stays at the last point that was inside.
        is_inside = shape.contains(lines.reshape(len(lines), -1)).reshape(_LINES, -1) | (axis in shape.free_axes)
        last = np.maximum.accumulate(np.where(is_inside, np.arange(_POINTS_ON_A_LINE), is_inside.argmax(1)[:, None]), 1)
        lines[axis] = np.where(
            is_inside.any(1, keepdims=True), np.take_along_axis(lines[axis], last, 1), starts[axis, :, None]
        )
        for values in functions(lines.reshape(len(lines), -1)):
            swings = values.reshape(_LINES, -1) - values.reshape(_LINES, -1).mean(1, keepdims=True)
            ripple = values.std() / 3 + 1e-9 * abs(values).max()
            crossings = [np.count_nonzero(np.diff(each[abs(each) > ripple] > 0)) for each in swings]
            counts[axis] = np.fmax(counts[axis], np.dot(crossings, swings.var(1)) / swings.var(1).sum() / 2)
    return counts
