"""Bayesian optimisation in batches, warm-started from the earlier stages."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pinnsweep.problems.formulation import Case
from pinnsweep.search import section
from pinnsweep.search.samplers import SAMPLERS, Observation
from pinnsweep.search.section import Section
from pinnsweep.search.space import distinct_points, grid, grid_size, sample
from pinnsweep.search.stages.base import Search, Stage
from pinnsweep.settings import Config, parse_number, values_of
from pinnsweep.store.ledger import Ledger, Result
from pinnsweep.store.plans import Plan
from pinnsweep.store.ranking import config_scores, evened
from pinnsweep.store.record import SweepRecord

_LARGEST_BATCH = 32
_MOST_OBSERVATIONS = 512  # a Gaussian process's cost grows with their cube

Point = tuple[Any, ...]


class Bayes(Stage):
    method, keys, adaptive = "bayes", ("space", "calls", "sampler", "batch", "search_seed"), True

    def read(self, fields: Section) -> None:
        self.read_space(fields)
        self._calls = self.read_option(fields, "calls", section.count)
        self._seed = self.read_option(fields, "search_seed", section.seed, 0)
        self._sampler = self.read_option(fields, "sampler", section.one_of("sampler", SAMPLERS), "gp")
        default = min(_LARGEST_BATCH, max(4, self._calls // 8))
        self._batch = self.read_option(
            fields, "batch", lambda value: parse_number(value, int, (1, _LARGEST_BATCH)), default
        )
        # Results of different cases cannot be compared, so each case gets a search of its own.
        self._cases = self.case_space()
        self._free = {name: each for name, each in self.space.items() if name not in self._cases}

    @property
    def configs(self) -> int:
        return grid_size(self._cases) * min(self._calls, distinct_points(self._free))

    def search(self, ledger: Ledger) -> Search:
        bases = [self.config(start, case) for start in self.starting_points(ledger) for case in grid(self._cases)]
        results = [
            each for each in ledger.results_as_asked(stage.name for stage in self.earlier) if not each.run.parent
        ]
        recorded = self._recorded_rounds(ledger)
        searches = [self._batches(base, results, recorded) for base in bases]
        while configs := [config for search in searches for config in next(search, [])]:
            results += yield self.requests(configs)

    def _recorded_rounds(self, ledger: Ledger) -> list[list[Config]]:
        """What this search has suggested before, in any version of the sweep that had the same problem and space."""

        def identity(sweep: SweepRecord) -> list[Any]:
            own = [stage for stage in sweep.stages if stage.name == self.name]
            return [
                (sweep.objective, sweep.sign, each.space, *map(each.options.get, ("sampler", "search_seed")))
                for each in own
            ]

        plans = [plan for plan in ledger.plans() if identity(plan.sweep) == identity(ledger.plan.sweep)]
        return [
            [each.run.config for each in batch if self._is_current(plan, Case.of(each.run.config))]
            for plan in plans[::-1]
            for batch in plan.rounds[self.name]
        ]

    def _is_current(self, plan: Plan, case: Case) -> bool:
        return plan.sweep.fingerprint_of(case) == self.context.fingerprints.get(case.constants)

    def _batches(self, base: Config, results: list[Result], recorded: list[list[Config]]) -> Iterator[list[Config]]:
        """`results` grows between the batches."""
        asked: dict[Point, None] = {}
        replay = ([point for config in batch if (point := self._point(base, config)) is not None] for batch in recorded)
        while (room := self._calls - len(asked)) > 0:
            points = next((fresh for batch in replay if (fresh := [each for each in batch if each not in asked])), None)
            points = list(dict.fromkeys(points or self._suggest(base, results, asked, min(room, self._batch))))[:room]
            if not points:
                return
            asked |= dict.fromkeys(points)
            yield [{**base, **dict(zip(self._free, point))} for point in points]

    def _point(self, base: Config, config: Config) -> Point | None:
        """Where a config lies in the space, if it does and is otherwise the same as ours."""
        catalog = self.context.catalog
        if any(
            config.get(name, catalog[name].neutral) != value
            for name, value in base.items()
            if catalog[name].keyed and name not in self._free
        ):
            return None
        point = values_of(config, self._free)
        return point if all(dimension.holds(value) for dimension, value in zip(self._free.values(), point)) else None

    def _suggest(self, base: Config, results: list[Result], asked: dict[Point, None], count: int) -> list[Point]:
        seed = int(np.random.SeedSequence([self._seed, len(asked)]).generate_state(1)[0] >> 1)
        observations = self._observations(base, results)
        taken = {*asked, *(point for point, _ in observations)}
        suggested = SAMPLERS[self._sampler](self._free, _thinned(observations), count, seed) if self._free else []
        # A sampler may repeat itself on whole numbers and choices; random points fill its places.
        spare = (tuple(each.values()) for each in sample(self._free, count + len(taken), seed))
        return [point for point in dict.fromkeys([*suggested, *spare]) if point not in taken][:count]

    def _observations(self, base: Config, results: list[Result]) -> list[Observation]:
        ended = {result.run.key: result for result in results if result.status not in ("pruned", "unfinished")}
        values: dict[Point, float | None] = {}
        for score in config_scores(ended.values(), self.context.objective):
            if (point := self._point(base, score.config)) is not None:
                values[point] = None if score.failed else score.mean
        known = [point for point, value in values.items() if value is not None]
        values |= zip(known, (self.context.sign * evened(np.array([values[point] for point in known], float))).tolist())
        # A lost run counts as the worst value seen: a huge penalty would flatten everything else.
        worst = max((value for value in values.values() if value is not None), default=0.0)
        return [(point, worst if value is None else value) for point, value in values.items()]


def _thinned(observations: list[Observation]) -> list[Observation]:
    """The best half of the allowance, and an even sample of the rest."""
    if len(observations) <= _MOST_OBSERVATIONS:
        return observations
    ranked, half = sorted(observations, key=lambda observation: observation[1]), _MOST_OBSERVATIONS // 2
    return ranked[:half] + [ranked[index] for index in np.linspace(half, len(ranked) - 1, half).astype(int)]
