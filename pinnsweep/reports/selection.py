"""The runs that a table or figure is about."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.errors import unknown_name
from pinnsweep.settings import Config, Run, values_of, varying
from pinnsweep.store.ledger import Ledger, Result
from pinnsweep.store.ranking import ConfigScore, rank_sweep
from pinnsweep.store.record import Trait
from pinnsweep.store.segments import History


@dataclass(frozen=True)
class Ensemble:
    """One config's finished runs, at the epochs that all of them logged."""

    name: str
    config: Config
    seeds: list[int]
    failed: int
    epochs: np.ndarray
    metrics: dict[str, np.ndarray]  # each [seeds, epochs]


@dataclass(frozen=True)
class Comparison:
    """Ensembles of one case: the variants of a compare stage, baseline first, or the best config of each stage."""

    stage: str
    case: dict[str, float]  # the case settings that vary in the sweep
    ensembles: list[Ensemble]


class Selection:
    """The runs of a sweep as it was last run, or of one of its stages."""

    def __init__(self, ledger: Ledger, stage: str | None = None) -> None:
        self.ledger, self.sweep = ledger, ledger.plan.sweep
        if stage is not None and stage not in ledger.plan.rounds:
            raise unknown_name("stage", stage, ledger.plan.rounds)
        self.stages = [each for each in self.sweep.stages if stage in (None, each.name)]
        self.objective: str = self.sweep.objective
        self._names = [each.name for each in self.stages]
        rounds = (batch for name in self._names for batch in ledger.plan.rounds[name])
        self.varied = varying(request.run.config for batch in rounds for request in batch)

    @functools.cached_property
    def results(self) -> list[Result]:
        return self.ledger.results(self._names)

    @functools.cached_property
    def cases(self) -> list[list[ConfigScore]]:
        """For each case, its configs, best first."""
        return rank_sweep(self.ledger, self._names)

    @functools.cached_property
    def attempts(self) -> list[Result]:
        """The runs of `auto` stages, in the order in which they were tried."""
        return self.ledger.results(stage.name for stage in self.stages if Trait.ATTEMPTS in stage.traits)

    @property
    def has_variants(self) -> bool:
        return any(Trait.VARIANTS in stage.traits for stage in self.stages)

    @property
    def names_variants(self) -> bool:
        return self.has_variants or any(Trait.ATTEMPTS in stage.traits for stage in self.stages)

    @property
    def has_estimates(self) -> bool:
        return any(result.estimate for result in self.results)

    @property
    def headline_metrics(self) -> list[str]:
        errors = [name for name in self.sweep.metrics if name.removeprefix("max_err_") in self.sweep.outline.fields]
        logged = self.objective if self.objective in self.sweep.metrics else "val_loss"  # an estimate has no history
        return list(dict.fromkeys([logged, "loss", *errors]))

    @property
    def compared_metrics(self) -> list[str]:
        """With an objective that is the problem's own, and so has no history."""
        return [*self.sweep.own_metrics.keys() & {self.objective}, *self.headline_metrics]

    def setting(self, config: Config, name: str) -> Any:
        """None if it means nothing to the config's network."""
        return None if name in self.sweep.unread.get(config.get("network", ""), ()) else config[name]

    def case_of(self, config: Config) -> dict[str, float]:
        return {name: config[name] for name in self.sweep.cases if name in self.varied}

    def comparisons(self) -> list[Comparison]:
        """Those of the compare stages, if there are any."""
        groups: dict[tuple[str, tuple[float, ...]], dict[str, list[Result]]] = {}
        compared = [stage.name for stage in self.stages if Trait.VARIANTS in stage.traits]
        for stage in compared:
            for request in (request for batch in self.ledger.plan.rounds[stage] for request in batch):
                variants = groups.setdefault((stage, values_of(request.run.config, self.sweep.cases)), {})
                variants.setdefault(request.variant, []).append(self.ledger.result_at(request))
        for stage in [] if compared else self._names:
            for best, *_ in rank_sweep(self.ledger, [stage]):
                groups.setdefault(("", values_of(best.config, self.sweep.cases)), {})[stage] = best.results
        ensembles = {key: [self._ensemble(*item) for item in group.items()] for key, group in groups.items()}
        return [Comparison(stage, self.case_of(each[0].config), each) for (stage, _), each in ensembles.items()]

    def _with_ancestors(self, run: Run, own: History) -> History:
        """A polished run's history begins with its parent's."""
        parent = self.ledger.plan.runs().get(run.parent) if run.parent else None
        if parent is None or parent.key not in self.ledger.segments.chains or not len(own.epochs):
            return own
        earlier = self._with_ancestors(parent, self.ledger.segments.history(parent.key))
        kept = earlier.epochs < own.epochs[0]
        metrics = {name: np.append(earlier.metrics[name][kept], values) for name, values in own.metrics.items()}
        return History(np.append(earlier.epochs[kept], own.epochs), np.append(earlier.times[kept], own.times), metrics)

    def _ensemble(self, name: str, results: list[Result]) -> Ensemble:
        finished = [result for result in results if result.status == "finished"]
        histories = self.ledger.segments.histories([result.run.key for result in finished])
        histories = [self._with_ancestors(result.run, own) for result, own in zip(finished, histories)]
        epochs = functools.reduce(np.intersect1d, [each.epochs for each in histories] or [np.zeros(0, int)])
        shared = [np.isin(each.epochs, epochs) for each in histories]
        metrics = {
            metric: np.array([each.metrics[metric][mask] for each, mask in zip(histories, shared)])
            for metric in self.sweep.metrics
        }
        for metric in self.sweep.own_metrics:  # known only at the end
            ends = np.array([result.metrics.get(metric, np.nan) for result in finished])
            metrics[metric] = np.where(epochs == epochs.max(initial=0), ends[:, None], np.nan)
        failed = sum(result.status in ("diverged", "failed") for result in results)
        return Ensemble(name, results[0].run.config, [result.run.seed for result in finished], failed, epochs, metrics)
