"""Newton's method on one set of cells, and the sequence of ever finer ones."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pinnsweep.diagnosis.spline.cells import even_cells, finer_cells, scouted_cells
from pinnsweep.diagnosis.spline.collocation import Collocation, collocations
from pinnsweep.diagnosis.spline.solution import Solution
from pinnsweep.diagnosis.spline.system import LinearSystem
from pinnsweep.diagnosis.spline.weighting import row_weights
from pinnsweep.models.model import Model
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.settings import Config

_MOST_STEPS, _MOST_HALVINGS = 20, 10
_SURPRISE = 0.2  # of what a step should leave: if the true residuals differ by less, the problem is linear enough
_LEAST_GROWTH, _MOST_GROWTH = 1.4, 2.5  # of the cells, from one level to the next


@dataclass(frozen=True)
class Level:
    solution: Solution
    parts: Sequence[Collocation]
    system: LinearSystem  # of the last step
    weights: Sequence[np.ndarray]
    left: Sequence[np.ndarray]  # the weighted residuals
    units: np.ndarray  # for each field: the error within a cell that would make a weighted residual of 1

    @property
    def numbers(self) -> int:
        return _numbers(self.parts)

    def unexplained(self, start: Solution) -> float:
        """The share of the residuals at the start that the splines have not cancelled."""
        bare, is_exact = start.on(self.solution.splines), [not part.group.first.rows for part in self.parts]
        at_start = _weighted([part.residuals(bare) for part in self.parts], self.weights)
        after, before = (_squares(list(itertools.compress(each, is_exact))) for each in (self.left, at_start))
        return math.sqrt(after / before) if before else 0.0

    @property
    def unresolved(self) -> dict[str, float]:
        """For each field: the error that is too fine for the splines, as the equations' residuals suggest it."""
        means = [
            (abs(left) @ np.sqrt(part.blocks.shares.ravel() / left.shape[1])).max()
            for part, left in zip(self.parts, self.left)
            if part.group.first.kind == "equation"
        ]
        return dict(zip(self.solution.outline.fields, max(means) * self.units))


def starting_from(
    formulation: Formulation, config: Config, network: Model | None = None, flat: Mapping[str, float] | None = None
) -> Solution:
    """From a network, or from a constant for each field and the config's guesses."""
    outline, splines = formulation.outline, even_cells(formulation)
    coefficients = {
        region: np.outer(
            [(flat or {}).get(name, 0.0) for name in outline.fields if name in quantities], np.ones(own.size)
        )
        for (region, own), quantities in zip(splines.items(), outline.quantities.values())
    }
    values = network.unknowns if network else {name: config[f"guess.{name}"] for name in outline.unknowns}
    if config.get("unknowns") == "trained":
        values = {
            name: outline.unknowns[name].to_free(outline.unknowns[name].inside(at)) for name, at in values.items()
        }
    return Solution(outline, config, network, splines, coefficients, np.array(list(values.values())))


def levels(
    formulation: Formulation,
    case: Case,
    start: Solution,
    sizes: Mapping[str, float],
    most_numbers: float,
    trusts: Sequence[float] = (),
) -> Iterator[Level]:
    """Ever finer, while the rows of the system hold at most so many numbers.

    On the first cells, the observations' weights are multiplied by each of the `trusts` in turn.
    """
    solution, is_flat = start.on(scouted_cells(formulation, case, start)), start.network is None
    while True:
        parts = list(collocations(formulation, case, solution))
        room = most_numbers / _numbers(parts)
        if is_flat and solution.trained_unknowns:  # until they have a shape, the fields say nothing of the unknowns
            solution = _solved(solution, parts, sizes, max(trusts, default=1.0), 1, holds_unknowns=True).solution
        for trust in (*trusts, 1.0):
            level = _solved(solution, parts, sizes, trust, int(np.clip(room, 2, _MOST_STEPS)))
            solution = level.solution
        yield level
        trusts, is_flat, finer = (), False, finer_cells(solution, parts, level.left, min(_MOST_GROWTH, room))
        if room < _LEAST_GROWTH or all(own.cells == solution.splines[name].cells for name, own in finer.items()):
            return
        solution = solution.on(finer)


def _numbers(parts: Sequence[Collocation]) -> int:
    return sum(
        part.blocks.shares.size * len(part.group.components) * part.bases[side].indices.shape[1]
        for part in parts
        for side, _ in {key[:2] for key in part.keys}
    )


def _solved(
    solution: Solution,
    parts: Sequence[Collocation],
    sizes: Mapping[str, float],
    trust: float,
    steps: int,
    holds_unknowns: bool = False,
) -> Level:
    for _ in range(steps):
        slopes = [part.slopes(solution, sizes) for part in parts]
        (weights, units), residuals = row_weights(solution, parts, slopes, sizes, trust), [each[0] for each in slopes]
        system, left = LinearSystem(solution, parts, slopes, weights), _weighted(residuals, weights)
        (step, promised), before = (system.cancelling if holds_unknowns else system.step)(residuals), _squares(left)
        for halvings in range(_MOST_HALVINGS):
            trial = solution.moved(step * 0.5**halvings)
            if _squares(reached := _weighted([part.residuals(trial) for part in parts], weights)) < before:
                solution, left = trial, reached
                break
        surprise = _squares([each - own for each, own in zip(left, promised)])
        if solution is not trial or surprise <= _SURPRISE**2 * _squares(promised) + 1e-12 * before:
            break
    return Level(solution, parts, system, weights, left, units)


def _weighted(residuals: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.where(own > 0, each * own, 0) for each, own in zip(residuals, weights)]


def _squares(parts: Sequence[np.ndarray]) -> float:
    total = sum(float(np.vdot(each, each)) for each in parts)
    return total if math.isfinite(total) else math.inf
