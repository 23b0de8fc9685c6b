"""Successive halving: train all configs a little, and only the better ones further."""

import dataclasses
import itertools
import math
from typing import Any

from pinnsweep.errors import InputError
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.search import section
from pinnsweep.search.section import Section
from pinnsweep.search.space import distinct_points, grid, grid_size, sample
from pinnsweep.search.stages.base import Search
from pinnsweep.search.stages.exhaustive import Grid
from pinnsweep.settings import Config, parse_number
from pinnsweep.store.ledger import Ledger
from pinnsweep.store.ranking import rank

_SHORTEST_SHARE = 1 / 27  # of the epochs; earlier errors say little about final ones


class Halving(Grid):
    method, keys, adaptive = "halving", ("space", "calls", "search_seed", "factor", "min_epochs"), True
    traits = ()

    def read(self, fields: Section) -> None:
        self.read_space(fields)
        self.case_space()
        if "epochs" in self.space:
            raise InputError("space: epochs: halving hands out the epochs itself; set the most in `settings`")
        self._calls = self.read_option(fields, "calls", section.count, None)
        self._seed = self.read_option(fields, "search_seed", section.seed, 0)
        self._factor = self.read_option(fields, "factor", lambda value: parse_number(value, float, (1.5, 100)), 3.0)
        self._min_epochs = self.read_option(
            fields, "min_epochs", lambda value: parse_number(value, int, (1, 1e8)), None
        )

    @property
    def configs(self) -> int:
        return min(self._calls, distinct_points(self.space)) if self._calls else grid_size(self.space)

    def choices(self) -> list[dict[str, Any]]:
        return sample(self.space, self._calls, self._seed) if self._calls else grid(self.space)

    def rungs(self, epochs: int) -> list[int]:
        """The epochs at which configs are compared, and the last."""
        shortest = self._min_epochs or max(1, int(epochs * _SHORTEST_SHARE))
        per_case = self.starts * self.configs / self.cases
        cuts = min(math.log(max(epochs, 1) / shortest, self._factor), math.log(per_case, self._factor))
        return [round(epochs / self._factor**cut) for cut in range(max(0, int(cuts + 1e-9)), -1, -1)]

    def mean_stretch(self, config: Config) -> tuple[float, float]:
        stretches = itertools.pairwise([0, *self.rungs(config["epochs"])[:-1], last_epoch(config)])
        return 0, sum((stop - start) / self._factor**cut for cut, (start, stop) in enumerate(stretches))

    def search(self, ledger: Ledger) -> Search:
        requests = self.requests(self.candidates(ledger))
        shortest = min(request.run.config["epochs"] for request in requests)  # with `from`, cases may differ in them
        for rung in self.rungs(shortest)[:-1]:
            results = yield [dataclasses.replace(request, until=rung) for request in requests]
            cases = rank(results, self.context.objective, self.context.catalog.case_names(), self.context.sign)
            kept = (score for case in cases for score in case[: math.ceil(len(case) / self._factor)])
            survivors = {result.run.key for score in kept for result in score.results}
            requests = [request for request in requests if request.run.key in survivors]
        yield requests
