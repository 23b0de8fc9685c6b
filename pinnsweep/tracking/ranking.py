"""Ranks configs by their runs' results."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pinnsweep.settings import SETTINGS, Config, last_epoch, sortable, values_of
from pinnsweep.tracking.ledger import Ledger, Result

_UNKEYED = {setting.name for setting in SETTINGS if not setting.keyed}


@dataclass(frozen=True)
class Standing:
    """One config and all its seeds."""

    config: Config
    results: list[Result]
    values: list[float]  # the objective of each seed that has a usable one
    failed: int
    passed_over: bool = False  # by a replicate stage

    @property
    def mean(self) -> float:
        return math.fsum(self.values) / len(self.values) if self.values else math.nan

    @property
    def deviation(self) -> float:
        if len(self.values) < 2:
            return math.nan
        return math.dist(self.values, [self.mean] * len(self.values)) / math.sqrt(len(self.values) - 1)

    @property
    def status(self) -> str:
        statuses = {result.status for result in self.results}
        return next(each for each in ("failed", "diverged", "unfinished", "pruned", "finished") if each in statuses)

    def order(self) -> tuple[Any, ...]:
        """Among configs that got equally far, lost seeds count first: none can win by losing its bad ones."""
        kept = (each.epoch for each in self.results if each.status not in ("diverged", "failed"))
        undone = 1 - (min(kept, default=0) + 1) / (last_epoch(self.config) + 1)
        return (
            not self.values,
            undone,
            self.passed_over,
            self.failed / len(self.results),
            self.mean if self.values else 0,
        )

    def best_run(self, objective: str) -> Result:
        return next(each for each in self.results if each.metrics.get(objective) == min(self.values))


def _identity(config: Config) -> tuple[Any, ...]:
    return tuple(item for item in config.items() if item[0] not in _UNKEYED)


def standings(results: Iterable[Result], objective: str) -> list[Standing]:
    """In the order in which the configs first appear."""
    by_config: dict[tuple[Any, ...], list[Result]] = {}
    for result in results:
        by_config.setdefault(_identity(result.run.config), []).append(result)
    return [_standing(group, objective) for group in by_config.values()]


def _standing(results: list[Result], objective: str) -> Standing:
    values, failed = [], 0
    for result in results:
        value = result.metrics.get(objective, math.nan)
        if result.status in ("finished", "pruned") and math.isfinite(value):
            values.append(value)
        elif result.status != "unfinished":
            failed += 1
    return Standing(results[0].run.config, results, values, failed)


def rank(results: Iterable[Result], objective: str, case_names: Sequence[str]) -> list[list[Standing]]:
    """For each case, its configs, best first."""
    return _by_case(standings(results, objective), case_names)


def rank_sweep(ledger: Ledger, stages: Sequence[str] | None = None) -> list[list[Standing]]:
    """As `rank`, over some stages or all.

    After a replicate stage, a config is judged by its fresh seeds alone, and goes before those that were not
    replicated: their means are still flattered by having been picked.
    """
    sweep, done = ledger.plan.sweep, ledger.plan.completed()
    chosen = [stage for stage in sweep["stages"] if stages is None or stage["name"] in stages]
    replicates = [index for index, each in enumerate(chosen) if each["method"] == "replicate" and each["name"] in done]
    names, cut = [stage["name"] for stage in chosen], max(replicates, default=0)
    searched, objective = ledger.results(names[:cut]), sweep["objective"]
    replicated = {_identity(result.run.config) for result in ledger.results(names[cut : cut + 1])} if cut else set()
    lucky = {result.run.key for result in searched if _identity(result.run.config) in replicated} if cut else set()
    earlier = standings(searched, objective)
    later = standings((result for result in ledger.results(names[cut:]) if result.run.key not in lucky), objective)
    judged = {_identity(standing.config) for standing in later} if earlier else set()
    passed_over = [replace(each, passed_over=True) for each in earlier if _identity(each.config) not in judged]
    return _by_case(later + passed_over, sweep["cases"])


def _by_case(everything: list[Standing], case_names: Sequence[str]) -> list[list[Standing]]:
    cases: dict[tuple[Any, ...], list[Standing]] = {}
    for standing in everything:
        cases.setdefault(values_of(standing.config, case_names), []).append(standing)
    return [sorted(cases[case], key=Standing.order) for case in sorted(cases, key=sortable)]


def misfit(result: Result) -> float:
    """The sum, over measured quantities and regions, of the mean square difference from the observations."""
    parts = [value for name, value in result.metrics.items() if name.startswith("loss_data_")]
    return math.fsum(parts) if result.status == "finished" else math.nan
