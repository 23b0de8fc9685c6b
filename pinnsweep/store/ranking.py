"""Ranks configs by their runs' results."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnsweep.optimisers.base import last_epoch
from pinnsweep.settings import SETTINGS, Config, sortable, values_of
from pinnsweep.store.ledger import Ledger, Result
from pinnsweep.store.record import Trait

_UNKEYED = {setting.name for setting in SETTINGS if not setting.keyed}


@dataclass(frozen=True)
class ConfigScore:
    """One config and all its seeds."""

    config: Config
    results: list[Result]
    values: list[float]  # the objective of each seed that has a usable one
    failed: int
    passed_over: int = 0  # by this many replicate stages
    by_estimate: bool = False  # whether error estimates go before the objective
    sign: int = 1  # -1 if the objective is to be high

    @property
    def mean(self) -> float:
        return math.fsum(self.values) / len(self.values) if self.values else math.nan

    @property
    def deviation(self) -> float:
        if len(self.values) < 2:
            return math.nan
        return math.dist(self.values, [self.mean] * len(self.values)) / math.sqrt(len(self.values) - 1)

    @property
    def error_estimate(self) -> float:
        """The mean of the seeds that have one."""
        known = [result.estimate.worst for result in self.results if result.estimate]
        return math.fsum(known) / len(known) if known else math.nan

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
            self._badness(self.results),
            self.sign * self.mean if self.values else 0,
        )

    def best_run(self, objective: str) -> Result:
        usable = (each for each in self.results if each.metrics.get(objective) in self.values)
        return min(usable, key=lambda each: (self._badness([each]), self.sign * each.metrics[objective]))

    def _badness(self, results: Sequence[Result]) -> tuple[float, ...]:
        known = [result.estimate.badness for result in results if result.estimate and self.by_estimate]
        return tuple(math.fsum(each) / len(known) for each in zip(*known)) or (math.inf,)


def _by_identity(results: Iterable[Result]) -> list[list[Result]]:
    """Runs that differ only in their seed. A polished run is not one more seed of a config trained from the start."""
    groups: dict[tuple[Any, ...], list[Result]] = {}
    for result in results:
        configs = (result.run.config, *result.ancestry)
        identity = tuple(tuple(item for item in config.items() if item[0] not in _UNKEYED) for config in configs)
        groups.setdefault(identity, []).append(result)
    return list(groups.values())


def config_scores(results: Iterable[Result], objective: str, sign: int = 1) -> list[ConfigScore]:
    """In the order in which the configs first appear."""
    return [_config_score(group, objective, sign) for group in _by_identity(results)]


def _config_score(results: list[Result], objective: str, sign: int) -> ConfigScore:
    values, failed = [], 0
    for result in results:
        value = result.metrics.get(objective, math.nan)
        if result.status in ("finished", "pruned") and math.isfinite(value):
            values.append(value)
        elif result.status != "unfinished":
            failed += 1
    return ConfigScore(results[0].run.config, results, values, failed, sign=sign)


def rank(
    results: Iterable[Result], objective: str, case_names: Sequence[str], sign: int = 1
) -> list[list[ConfigScore]]:
    """For each case, its configs, best first."""
    return _by_case(config_scores(results, objective, sign), case_names)


def rank_sweep(
    ledger: Ledger, stages: Sequence[str] | None = None, as_asked: bool = False, by_estimate: bool = True
) -> list[list[ConfigScore]]:
    """As `rank`, over some stages or all; `as_asked` takes each run only as far as those stages did.

    A config is judged by the seeds of the last replicate stage that took it, and of later stages. It goes before
    the configs which that stage passed over: their means are still flattered by having been picked.
    """
    sweep, done = ledger.plan.sweep, ledger.plan.completed()
    chosen = [stage for stage in sweep.stages if stages is None or stage.name in stages]
    position = {stage.name: index for index, stage in enumerate(chosen)}
    replicates = {position[each.name] for each in chosen if Trait.FRESH_SEEDS in each.traits and each.name in done}
    # Leaders get their estimates when the sweep ends. Those must not sway a stage that is replayed afterwards.
    by_estimate &= sweep.ranks_by_estimate and (not as_asked or all(Trait.ATTEMPTS in each.traits for each in chosen))
    everything = []
    for results in _by_identity((ledger.results_as_asked if as_asked else ledger.results)(position)):
        used_in = {position[stage] for result in results for stage in result.stages}
        judged_from = max(used_in & replicates, default=0)
        fresh = [result for result in results if position[result.stages[0]] >= judged_from]
        passed_over = sum(replicate > max(used_in) for replicate in replicates)
        everything.append(
            replace(_config_score(fresh, sweep.objective, sweep.sign), passed_over=passed_over, by_estimate=by_estimate)
        )
    return _by_case(everything, sweep.cases)


def _by_case(everything: list[ConfigScore], case_names: Sequence[str]) -> list[list[ConfigScore]]:
    cases: dict[tuple[Any, ...], list[ConfigScore]] = {}
    for score in everything:
        cases.setdefault(values_of(score.config, case_names), []).append(score)
    return [sorted(cases[case], key=ConfigScore.order) for case in sorted(cases, key=sortable)]


def evened(values: np.ndarray) -> np.ndarray:
    """On a scale on which one that is far off does not flatten the rest: the logarithm, or its like for both signs."""
    if (values > 0).all() or (values < 0).all():
        return np.sign(values) * np.log(abs(values))
    return np.arcsinh(values / (np.median(abs(values)) or abs(values).max() or 1))


def misfit(result: Result) -> float:
    """The sum, over measured quantities and regions, of the mean square difference from the observations."""
    parts = [value for name, value in result.metrics.items() if name.startswith("loss_data_")]
    return math.fsum(parts) if result.status == "finished" else math.nan
