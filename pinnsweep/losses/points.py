"""A pack's training points, at first and when they are drawn anew."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from pinnsweep.executors.base import Executor, State
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.choice import build_executor
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.groups import Group, training_groups
from pinnsweep.losses.weights import training_weights
from pinnsweep.models.base import network_for
from pinnsweep.settings import Run

_CANDIDATES_PER_POINT = 10
_MOST_DRAWS_AHEAD, _MOST_POINTS_AHEAD = 32, 2**15


class TrainingPoints:
    """Each method gives a batch for each of the `groups`. One whose points are fixed is the same object every time."""

    def __init__(self, maker: BatchMaker, runs: Sequence[Run], device: str = "cpu", ease: float = 0.0) -> None:
        """`ease` is the share of a continuation that is still to come."""
        self.ease = ease
        self._maker, self._runs, self._config, self._device = maker, runs, runs[0].config, device
        self.groups = training_groups(maker.formulation, self._config)
        self._weights = {
            group: np.array([training_weights(group, run.config, maker.scaling(run)) for run in runs])
            for group in self.groups
        }
        self._fixed = {group: self._at_fixed_points(group) for group in self.groups if not group.first.is_sampled}
        self._ahead: tuple[range, list[Batch]] = range(0), []
        self._judges: dict[Group, Executor] = {}

    def drawn(self, draw: int = 0) -> list[Batch]:
        return self._drawn([draw])

    def drawn_ahead(self, draw: int) -> list[Batch]:
        """The same points, for one draw after another: many are made at once, and an executor lays them out once."""
        if draw not in self._ahead[0]:
            count = int(np.clip(_MOST_POINTS_AHEAD // sum(group.count for group in self.groups), 1, _MOST_DRAWS_AHEAD))
            draws = range(draw - draw % count, draw - draw % count + count)
            self._ahead = draws, self._drawn(draws)
        draws, batches = self._ahead
        return [
            dataclasses.replace(batch, draw=batch.draw + draws.index(draw)) if group.first.is_sampled else batch
            for group, batch in zip(self.groups, batches)
        ]

    def by_residual(self, draw: int, guide: np.ndarray) -> list[Batch]:
        """The points favour the places where the `guide`, weights [runs, size], leaves large residuals."""
        return [self._fixed.get(group) or self.at(group, self._chosen(group, draw, guide)) for group in self.groups]

    def focused(self, draw: int, guide: np.ndarray) -> list[Batch]:
        """For a lone run. Unlike `by_residual`, it leaves the loss an integral: a singular corner counts no more."""
        return [self._fixed.get(group) or self._focused(group, draw, guide) for group in self.groups]

    def at(self, group: Group, points: Sequence[np.ndarray]) -> Batch:
        return self._maker.of_terms(self._runs, group, points, self._weights[group], self.ease)

    def _at_fixed_points(self, group: Group) -> Batch:
        return self.at(group, [self._maker.formulation.fixed_points(group.first, group.count)[None]] * len(self._runs))

    def _drawn(self, draws: Sequence[int]) -> list[Batch]:
        return [self._fixed.get(each) or self.at(each, self._of_seeds(each, each.count, draws)) for each in self.groups]

    def _of_seeds(self, group: Group, count: int, draws: Sequence[int]) -> list[np.ndarray]:
        place, seeds = group.first.place, {run.seed for run in self._runs}
        by_seed = {seed: place.drawn_points(count, seed, self._config["sampling"], draws) for seed in seeds}
        return [by_seed[run.seed] for run in self._runs]

    def _chosen(self, group: Group, draw: int, guide: np.ndarray) -> list[np.ndarray]:
        """Half of the chance is spread evenly, and half in proportion to the residual (Wu et al. 2023)."""
        candidates = self._of_seeds(group, _CANDIDATES_PER_POINT * group.count, [draw])
        chosen = []
        for run, points, size in zip(self._runs, candidates, self._sizes(group, candidates, guide)):
            with np.errstate(all="ignore"):
                chance = 1 + np.nan_to_num(size / size.mean(), nan=0, posinf=0)
            generator = np.random.default_rng([run.seed, 3, draw])
            if self._config["sampling"] == "quasi-random":
                chosen.append(points[..., _evenly_by_chance(points[0], chance, group.count, generator.random())])
            else:
                chosen.append(points[..., generator.choice(len(chance), group.count, False, chance / chance.sum())])
        return chosen

    def _focused(self, group: Group, draw: int, guide: np.ndarray) -> Batch:
        """A quarter of the chance is spread evenly, a quarter by the residual, and half crowds the edges."""
        (run,), place = self._runs, group.first.place
        candidates, shares = place.graded_points(_CANDIDATES_PER_POINT * group.count, run.seed, draw)
        (size,) = self._sizes(group, [candidates[None]], guide[None])
        with np.errstate(all="ignore"):
            chance = shares * (1 + np.nan_to_num(size / (shares @ size), nan=0, posinf=0)) + 2 / len(shares)
        chance /= chance.sum()
        chosen = np.random.default_rng([run.seed, 3, draw]).choice(len(chance), group.count, False, chance)
        weights = shares[chosen] / np.minimum(chance[chosen], 1 / group.count)  # none is drawn twice
        batch = self.at(group, [candidates[None, :, chosen]])
        return dataclasses.replace(batch, point_weights=weights[None] / weights.mean())

    def _sizes(self, group: Group, points: Sequence[np.ndarray], guide: np.ndarray) -> list[np.ndarray]:
        """For each run: the weighted residual at each of its points."""
        batch = self.at(group, points)
        by_run = zip(batch.weights, self._residuals(group, batch, guide))
        with np.errstate(all="ignore"):
            return [np.sqrt(gains @ residuals.astype(float) ** 2) for gains, residuals in by_run]

    def _residuals(self, group: Group, batch: Batch, weights: np.ndarray) -> np.ndarray:
        if judge := self._judges.get(group):
            judge.update(0, batch)
            judge.load(weights)
        else:
            network, name = network_for(self._maker.outline, self._config), self._config["executor"]
            judge = self._judges[group] = build_executor(network, [batch], 0, State(weights), self._device, name)
        return judge.residuals(0)


def _evenly_by_chance(points: np.ndarray, chance: np.ndarray, count: int, offset: float) -> np.ndarray:
    """Positions among the points [coordinates, points], at equal steps of chance along a path that visits neighbours.

    Independent choices would clump, and a fit to clumped points leaves a smooth residual, which does the most harm.
    """
    from scipy.spatial import KDTree

    extents = np.ptp(points, axis=1)
    path = KDTree(points.T / np.where(extents > 0, extents, 1), leafsize=1).indices
    passed = np.cumsum(np.minimum(chance, chance.sum() / count)[path])  # or a singular corner would take them all
    return path[np.searchsorted(passed, (np.arange(count) + offset) / count * passed[-1])]
