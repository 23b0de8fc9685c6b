"""Ranks configs by their runs' results."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pinnsweep.settings import SETTINGS, Config, values_of
from pinnsweep.tracking.ledger import Result

_UNKEYED = {setting.name for setting in SETTINGS if not setting.keyed}


@dataclass(frozen=True)
class Standing:
    """One config and all its seeds."""

    config: Config
    results: list[Result]
    values: list[float]  # the objective of each seed that has a usable one
    failed: int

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
        """Lost seeds count first, so that a config cannot win by losing its bad ones; then training left undone."""
        undone = max(1 - (result.epoch + 1) / (self.config["epochs"] + 1) for result in self.results)
        return (
            self.failed / len(self.results),
            not self.values,
            undone * (not self.failed),
            self.mean if self.values else 0,
        )


def standings(results: Iterable[Result], objective: str) -> list[Standing]:
    """In the order in which the configs first appear."""
    by_config: dict[tuple[Any, ...], list[Result]] = {}
    for result in results:
        identity = tuple(item for item in result.run.config.items() if item[0] not in _UNKEYED)
        by_config.setdefault(identity, []).append(result)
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
    cases: dict[tuple[Any, ...], list[Standing]] = {}
    for standing in standings(results, objective):
        cases.setdefault(values_of(standing.config, case_names), []).append(standing)
    return [sorted(cases[case], key=Standing.order) for case in sorted(cases)]
