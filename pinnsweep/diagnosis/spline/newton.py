"""Newton's method on one set of cells, and the sequence of ever finer ones."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pinnsweep.diagnosis.spline.cells import even_cells, finer_cells, scouted_cells
from pinnsweep.diagnosis.spline.collocation import Collocation, collocations, pooled
from pinnsweep.diagnosis.spline.smoothness import Smoothness, likeliest, without_observations
from pinnsweep.diagnosis.spline.solution import Solution
from pinnsweep.diagnosis.spline.system import LinearSystem, in_a_row
from pinnsweep.diagnosis.spline.weighting import Weighting, row_weights
from pinnsweep.models.model import Model
from pinnsweep.problems.checks import has_modes
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.settings import Config

_MOST_STEPS, _MOST_HALVINGS = 20, 10
_SURPRISE = 0.2  # of what a step should leave: if the true residuals differ by less, the problem is linear enough
_SURPRISE_OF_FUNCTIONS = 0.01  # there what is left is mostly noise, and a little of that moves a function far
_INVERSE_ITERATIONS = 8  # steps with an eigenvalue held, which bring out the mode that is nearest to it
_SETTLING_STEPS = 3  # for the noise that the weights assume
_LEAST_GROWTH, _MOST_GROWTH = 1.4, 2.5  # of the cells, from one level to the next


@dataclass(frozen=True)
class Level:
    solution: Solution
    parts: Sequence[Collocation]
    system: LinearSystem  # of the last step
    weights: Sequence[np.ndarray]
    left: Sequence[np.ndarray]  # the weighted residuals
    units: np.ndarray  # for each field: the error within a cell that would make a weighted residual of 1
    smoothness: Smoothness | None  # if there are unknown functions
    prior: np.ndarray  # the weight of each trained unknown, as a residual
    weighted_noise: float

    @property
    def numbers(self) -> int:
        return _numbers(self.parts)

    def unexplained(self, start: Solution) -> float:
        """The share of the residuals at the start that the splines have not cancelled."""
        bare, is_exact = start.on(self.solution.splines), [not part.group.first.rows for part in self.parts]
        at_start = _weighted(self.parts, [part.residuals(bare) for part in self.parts], self.weights)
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

    def bands(self) -> dict[str, list[list[float]]]:
        """For each unknown function: independent ways in which noise moves its coefficients, by one deviation each."""
        outline, bands = self.solution.outline, {}
        if self.smoothness and self.smoothness.noise:
            table = np.vstack(
                [
                    self.system.slopes_in_unknowns([True] * len(self.parts)),
                    np.diag(self.weighted_noise / self.smoothness.cautious),
                ]
            )
            norms = np.linalg.norm(table, axis=0) + 1e-300
            _, sizes, directions = np.linalg.svd(table / norms, full_matrices=False)
            ways = self.weighted_noise * directions / sizes.clip(1e-12)[:, None] / norms
            for name, function in outline.functions.items():
                own = ways[:, np.isin(list(outline.trained), list(function.coefficients))]
                _, sizes, directions = np.linalg.svd(own, full_matrices=False)
                bands[name] = (sizes[:, None] * directions)[sizes > 1e-5 * sizes[0]].tolist()
        return bands


def starting_from(
    formulation: Formulation, config: Config, network: Model | None = None, flat: Mapping[str, float] | None = None
) -> Solution:
    """From a network, or from a constant for each field and the config's guesses."""
    outline, splines = formulation.outline, even_cells(formulation)
    coefficients = {
        region: np.outer([(flat or {}).get(name, 0.0) for name in outline.fields if name in quantities], own.constant)
        for (region, own), quantities in zip(splines.items(), outline.quantities.values())
    }
    trained = outline.trained
    values = (
        network.values_of(list(trained)) if network else {name: config.get(f"guess.{name}", 0.0) for name in trained}
    )
    if config.get("unknowns") == "trained":
        values = {name: trained[name].to_free(trained[name].inside(at)) for name, at in values.items()}
    return Solution(outline, config, network, splines, coefficients, np.array(list(values.values())))


def levels(
    formulation: Formulation,
    case: Case,
    start: Solution,
    sizes: Mapping[str, float],
    most_numbers: float,
    trusts: Sequence[float] = (),
    smoothness: Smoothness | None = None,
) -> Iterator[Level]:
    """Ever finer, while the rows of the system hold at most so many numbers.

    On the first cells, the observations' weights are multiplied by each of the `trusts` in turn. Unless the
    `smoothness` of unknown functions is given, each step chooses it anew.
    """
    solution, is_flat = start.on(scouted_cells(formulation, case, start)), start.network is None
    solved = functools.partial(_solved, sizes=sizes, sigma=formulation.evidence.sigma, smoothness=smoothness)
    while True:
        parts = list(collocations(formulation, case, solution))
        room = most_numbers / _numbers(parts)
        if is_flat and solution.trained_unknowns:  # until they have a shape, the fields say nothing of the unknowns
            for _ in range(_INVERSE_ITERATIONS if has_modes(formulation, case) else 1):
                solution = solved(solution, parts, max(trusts, default=1.0), 1, holds_unknowns=True).solution
        for trust in (*trusts, 1.0):
            level = solved(solution, parts, trust, int(np.clip(room, 2, _MOST_STEPS)))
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
    trust: float,
    steps: int,
    sizes: Mapping[str, float],
    sigma: Mapping[str, float],
    smoothness: Smoothness | None,
    holds_unknowns: bool = False,
) -> Level:
    has_functions, chosen = solution.outline.functions and solution.trained_unknowns, smoothness
    for done in range(1, 1 + steps):
        slopes = [part.slopes(solution, sizes) for part in parts]
        weighting = row_weights(solution, parts, slopes, sizes, trust, smoothness.noise if smoothness else sigma)
        residuals, weights, noise = [each.residuals for each in slopes], weighting.rows, weighting.weighted_noise
        system, left = LinearSystem(solution, parts, slopes, weights), _weighted(parts, residuals, weights)
        if has_functions and not smoothness:
            chosen, noise = _chosen_smoothness(solution, parts, system, residuals, weighting, sigma)
        prior = noise / chosen.deviations if chosen and has_functions else np.zeros(len(solution.unknowns))
        step, promised = (
            system.cancelling(residuals) if holds_unknowns else system.step(residuals, prior, solution.unknowns)
        )
        before = _squares([*left, prior * solution.unknowns])
        for halvings in range(_MOST_HALVINGS):
            trial = solution.moved(step * 0.5**halvings)
            reached = _weighted(parts, [part.residuals(trial) for part in parts], weights)
            if _squares([*reached, prior * trial.unknowns]) < before:
                solution, left = trial, reached
                break
        surprise = _squares([each - own for each, own in zip(left, promised)])
        bar = _SURPRISE_OF_FUNCTIONS if has_functions else _SURPRISE
        is_linear = surprise <= bar**2 * _squares(promised) + 1e-12 * before
        if (solution is not trial or is_linear) and (done >= _SETTLING_STEPS or smoothness or not has_functions):
            break
    return Level(
        solution, parts, system, weights, left, weighting.units, chosen if has_functions else None, prior, noise
    )


def _chosen_smoothness(
    solution: Solution,
    parts: Sequence[Collocation],
    system: LinearSystem,
    residuals: Sequence[np.ndarray],
    weighting: Weighting,
    sigma: Mapping[str, float],
) -> tuple[Smoothness, float]:
    """Also the observations' noise, weighted."""
    if not any(is_measured := [bool(part.group.first.rows) for part in parts]):
        deviations = without_observations(solution.outline, system.slopes_in_unknowns([True] * len(parts)))
        return Smoothness(deviations, deviations, {}), 1.0
    unit, is_known = weighting.weighted_noise, weighting.noise.keys() <= sigma.keys()
    slopes, misfits = system.slopes_in_unknowns(is_measured), in_a_row(system.cancelling(residuals)[1], is_measured)
    deviations, cautious, share = likeliest(
        solution.outline, solution.unknowns, slopes / unit, misfits / unit, is_known
    )
    return Smoothness(deviations, cautious, {name: share * own for name, own in weighting.noise.items()}), share * unit


def _weighted(
    parts: Sequence[Collocation], residuals: Sequence[np.ndarray], weights: Sequence[np.ndarray]
) -> list[np.ndarray]:
    return [np.where(own > 0, each * own, 0) for each, own in zip(pooled(parts, residuals), weights)]


def _squares(parts: Sequence[np.ndarray]) -> float:
    total = sum(float(np.vdot(each, each)) for each in parts)
    return total if math.isfinite(total) else math.inf
