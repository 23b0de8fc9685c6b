"""Searches until the error estimate is under the tolerance."""

import functools
import math
import time
from collections.abc import Sequence

from pinnsweep.errors import InputError
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.problems.checks import advice_on_zero, is_solved_by_zero
from pinnsweep.problems.formulation import Case
from pinnsweep.search.attempts import Attempt, Attempts, default_finish
from pinnsweep.search.section import Section
from pinnsweep.search.stages.base import Search, Stage
from pinnsweep.settings import Config, values_of
from pinnsweep.store.ledger import Ledger, Result
from pinnsweep.store.plans import Request
from pinnsweep.store.record import Trait


class Auto(Stage):
    method, keys, adaptive, traits = "auto", (), True, (Trait.ATTEMPTS,)

    def read(self, fields: Section) -> None:
        formulation = self.context.formulation
        self._fixed = {*self.context.stated, *self.own_settings}
        if any(is_solved_by_zero(formulation, Case(constants)) for constants in self.constants):
            raise InputError(advice_on_zero(formulation))

    @property
    def configs(self) -> int:
        """The least: how many more it takes, only their results can tell."""
        return 1

    @functools.cached_property
    def searched(self) -> list[str]:
        catalog = self.context.catalog
        own = (name for name in catalog if catalog.concerns_training(name) and name not in self._fixed)
        return list(dict.fromkeys([*super().searched, *own]))

    def config(self, start: Config, chosen: Config) -> Config:
        config = super().config(start, chosen)
        is_stated = "finish" in {*self.context.stated, *self.own_settings} or start.get("finish", "none") != "none"
        return config if is_stated else {**config, **default_finish(self.context.formulation, config)}

    def attempts(self, start: Config) -> Attempts:
        context = self.context
        return Attempts(context.formulation, self.config(start, {}), self._fixed, context.tolerance, context.memory)

    def search(self, ledger: Ledger) -> Search:
        """A round that was recorded is asked for again as it was, however many workers there are now."""
        searches = {self._case(each.first.config): each for each in map(self.attempts, self.starting_points(ledger))}
        requests, position = self._requests([each.first for each in searches.values()]), 0
        while requests:
            outcomes = self._outcomes((yield requests))
            for case, search in searches.items():
                search.tell([outcome for outcome in outcomes if self._case(outcome[0].config) == case])
            position += 1
            if not (ongoing := [search for search in searches.values() if not search.is_done]):
                return
            recorded = ledger.plan.rounds[self.name][position : position + 1]
            requests = recorded[0] if recorded else self._requests(self._proposed(ongoing, ledger))

    def suffice(self, requests: Sequence[Request], results: Sequence[Result]) -> bool:
        solved = (each for each, own in self._outcomes(results) if own and own.meets(self.context.tolerance))
        return {self._case(each.config) for each in solved} == {self._case(each.run.config) for each in requests}

    def _proposed(self, searches: Sequence[Attempts], ledger: Ledger) -> list[Attempt]:
        count = max(1, self.context.workers // (len(searches) * len(self.seeds)))
        scalings = (ledger.scaling(ledger.plan, Case.of(search.first.config)) for search in searches)
        turns = math.ceil(len(searches) * len(self.seeds) / self.context.workers)
        seconds = (self.deadline - time.monotonic()) / turns
        return [each for search, own in zip(searches, scalings) if own for each in search.propose(count, own, seconds)]

    def _requests(self, attempts: Sequence[Attempt]) -> list[Request]:
        return [request for attempt in attempts for request in self.requests([attempt.config], attempt.remedy)]

    def _outcomes(self, results: Sequence[Result]) -> list[tuple[Attempt, ErrorEstimate | None]]:
        """A config is as good as its worst seed."""
        by_config: dict[tuple, list[Result]] = {}
        for result in results:
            by_config.setdefault(tuple(result.run.config.items()), []).append(result)
        outcomes = []
        for seeds in by_config.values():
            estimates = [result.estimate for result in seeds if result.estimate]
            worst = max(estimates, key=lambda each: each.badness) if len(estimates) == len(self.seeds) else None
            outcomes.append((Attempt(seeds[0].variant, seeds[0].run.config, seeds[0].seconds, seeds[0].reason), worst))
        return outcomes

    def _case(self, config: Config) -> tuple:
        return values_of(config, self.context.catalog.case_names())
