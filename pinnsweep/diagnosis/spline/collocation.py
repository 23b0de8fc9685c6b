"""A problem's residuals at the Gauss points of the splines' cells, and their slopes in the fields."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinnsweep.diagnosis.spline.placing import blocks_on, integral_rule
from pinnsweep.diagnosis.spline.solution import Solution, Values
from pinnsweep.diagnosis.spline.space import Blocks
from pinnsweep.errors import user_code
from pinnsweep.executors.batch import Pooling
from pinnsweep.losses.building import TermResiduals, term_columns
from pinnsweep.losses.groups import Group, groups_of
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.terms import Derivative

_NUDGE = 1e-5  # of a value's size, for the slopes
_POINTS_AT_ONCE, _VALUES_AT_ONCE = 8192, 2**17


class Slopes(NamedTuple):
    """Each array is [components, points]."""

    residuals: np.ndarray
    in_fields: Mapping[Derivative, np.ndarray]
    in_unknowns: np.ndarray  # one such array for each


class Collocation:
    """Some terms, on one part of their place."""

    def __init__(
        self,
        formulation: Formulation,
        case: Case,
        group: Group,
        blocks: Blocks,
        solution: Solution,
        pooling: Pooling | None = None,
    ) -> None:
        self.pooling = pooling
        self.group, self.blocks, self.regions = group, blocks, (regions := group.first.regions)
        sides = [blocks, blocks.shifted(group.first.shift)][: len(regions)]
        self.bases = [solution.splines[region].basis(side) for region, side in zip(regions, sides)]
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
        steps += [_NUDGE * each.unit(at) for each, at in zip(solution.outline.trained.values(), solution.unknowns)]
        unknowns = [at + step * trial for at, step, trial in zip(solution.unknowns, steps[count:], nudged[count:])]
        parts = []
        for start in range(
            0, self.blocks.shares.size, at_once := min(_POINTS_AT_ONCE, _VALUES_AT_ONCE // nudged.shape[1])
        ):
            part = slice(start, start + at_once)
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
        elif first.integral:
            points, weights, rows = integral_rule(first.integral, solution.splines)
            pooling = Pooling(rows, weights, first.integral.is_first)
            yield Collocation(formulation, case, group, Blocks.scattered(points), solution, pooling)
        else:
            for blocks in (each for part in first.place.parts for each in blocks_on(part, first, solution.splines)):
                yield Collocation(formulation, case, group, blocks, solution)


def integrals_among(parts: Sequence[Collocation]) -> list[dict[int, Pooling]]:
    """For each integral, its parts by position."""
    found: dict[str, dict[int, Pooling]] = {}
    for position, part in enumerate(parts):
        if part.pooling:
            found.setdefault(part.group.first.name, {})[position] = part.pooling
    return list(found.values())


def pooled(parts: Sequence[Collocation], residuals: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each point of an integral takes its row's total."""
    result = list(residuals)
    for members in integrals_among(parts):
        totals = np.sum([(residuals[at] * own.weights).reshape(own.rows, -1).sum(1) for at, own in members.items()], 0)
        for position, own in members.items():
            result[position] = totals.repeat(len(own.weights) // own.rows)[None]
    return result
