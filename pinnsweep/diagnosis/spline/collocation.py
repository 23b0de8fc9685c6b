"""A problem's residuals at the Gauss points of the splines' cells, and their slopes in the fields."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pinnsweep.diagnosis.spline.solution import Solution, Values
from pinnsweep.diagnosis.spline.space import Blocks, LocalBasis
from pinnsweep.errors import user_code
from pinnsweep.geometry.base import Geometry
from pinnsweep.geometry.box import Box
from pinnsweep.geometry.place import Place
from pinnsweep.losses.building import TermResiduals, term_columns
from pinnsweep.losses.groups import Group, groups_of
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.terms import Derivative, Term

_NUDGE = 1e-5  # of a value's size, for the slopes
_POINTS_AT_ONCE = 8192


class Slopes(NamedTuple):
    """Each array is [components, points]."""

    residuals: np.ndarray
    in_fields: Mapping[Derivative, np.ndarray]
    in_unknowns: np.ndarray  # one such array for each


class Collocation:
    """Some terms, on one part of their place."""

    def __init__(self, formulation: Formulation, case: Case, group: Group, blocks: Blocks, solution: Solution) -> None:
        self.group, self.blocks, self.regions = group, blocks, (regions := group.first.regions)
        sides = [blocks, blocks.shifted(group.first.shift)][: len(regions)]
        self.bases = [LocalBasis(solution.splines[region], side) for region, side in zip(regions, sides)]
        self.keys = solution.raw_keys((key for term in group.terms for key in term.needs.derivatives), regions)
        self._network_values = solution.network_values(self.keys, regions, [side.points for side in sides])
        self._columns = term_columns(formulation, group.terms, blocks.points, case)
        self._function = TermResiduals(formulation, solution.unscaled, group.terms)

    def residuals(self, solution: Solution) -> np.ndarray:
        """[components, points]."""
        return self._evaluate(solution, self._values(solution), slice(None))

    def slopes(self, solution: Solution, sizes: Mapping[str, float]) -> Slopes:
        """By differences, so that any residual will do. Each trial but the first nudges one derivative or unknown."""
        values, count = self._values(solution), len(self.keys)
        nudged = np.eye(1 + count + len(solution.unknowns))[1:, : 1 + count + solution.trained_unknowns, None]
        steps = [_NUDGE * (abs(values[key]).mean() + self._half_wave(solution, key, sizes)) for key in self.keys]
        steps += [_NUDGE * each.unit(at) for each, at in zip(solution.outline.unknowns.values(), solution.unknowns)]
        unknowns = [at + step * trial for at, step, trial in zip(solution.unknowns, steps[count:], nudged[count:])]
        parts = []
        for start in range(0, self.blocks.shares.size, _POINTS_AT_ONCE):
            part = slice(start, start + _POINTS_AT_ONCE)
            trials = {key: values[key][part] + step * trial for key, step, trial in zip(self.keys, steps, nudged)}
            parts.append(self._evaluate(solution, trials, part, unknowns))
        residuals, *moved = np.concatenate(parts, axis=-1).swapaxes(0, 1)
        slopes = np.nan_to_num([(each - residuals) / step for each, step in zip(moved, steps)], posinf=0, neginf=0)
        return Slopes(residuals, dict(zip(self.keys, slopes)), slopes[count:])

    def _half_wave(self, solution: Solution, key: Derivative, sizes: Mapping[str, float]) -> float:
        side, field, orders = key
        return sizes[field] * np.prod((np.pi / solution.outline.regions[self.regions[side]].extents) ** orders)

    def _values(self, solution: Solution) -> Values:
        return solution.with_splines(self._network_values, self.regions, self.bases)

    def _evaluate(self, solution: Solution, values: Values, part: slice, unknowns: list | None = None) -> np.ndarray:
        columns = {key: each[part] for key, each in self._columns.items()}
        with user_code(f"'{self.group.first.name}'"):
            return np.array(solution.apply(self._function, values, columns, unknowns))


def collocations(formulation: Formulation, case: Case, solution: Solution) -> Iterator[Collocation]:
    """Observations count only where they are trained on."""
    terms = [term for term in formulation.terms if not term.rows or solution.config.get("unknowns") != "fixed"]
    for group in groups_of(terms, lambda _: 0):
        first = group.first
        if first.rows:
            yield Collocation(formulation, case, group, Blocks.scattered(formulation.fixed_points(first, 0)), solution)
        for part in first.place.parts:
            yield Collocation(formulation, case, group, blocks_on(part, first, solution), solution)


def blocks_on(part: Geometry, term: Term, solution: Solution) -> Blocks:
    """On an interface, the cells of both sides cut it."""
    splines = [solution.splines[region] for region in term.regions]
    if not isinstance(part, Box):
        cells = splines[0].cells if part.is_volume else splines[0].cells ** (1 - 1 / len(part.bounds))
        return Blocks.scattered(Place((part,)).even_points(int(12 * cells)))
    breaks = []
    for axis, (low, high) in enumerate(part.bounds):
        ends = np.unique(np.concatenate([each.breaks[axis] for each in splines]))
        breaks.append(np.unique([low, *ends[(low < ends) & (ends < high)], high]))
    return Blocks.gauss(breaks)
