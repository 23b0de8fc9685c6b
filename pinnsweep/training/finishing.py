"""What follows Adam, for one run at a time, on the CPU and in float64."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pinnsweep.settings import AUTO, finish_steps, last_epoch, resampling
from pinnsweep.training.batches import BatchMaker
from pinnsweep.training.journal import Journal
from pinnsweep.training.metrics import Scorer
from pinnsweep.training.objective import Objective
from pinnsweep.training.optimisers import OPTIMISERS, Iterates
from pinnsweep.training.pack import Run
from pinnsweep.training.resampling import training_batches
from pinnsweep.training.safeguards import mean_residual_on_new_points, tempered
from pinnsweep.training.uncertainty import half_widths
from pinnsweep.training.view import network_for

_LOG_POINTS = 10
_SETBACK = 3
_FIRST_DRAW = 2**40  # beyond those of Adam


class Finishing:
    def __init__(self, maker: BatchMaker, run: Run, journal: Journal, index: int) -> None:
        self._maker, self._run, self._config, self._journal, self._index = maker, run, run.config, journal, index
        self._entry, self._scorer = journal.entries[index], Scorer(maker, [run])
        self._network = network_for(maker.frame, run.config)
        assert self._entry.weights is not None
        self._hold(self._entry.weights.astype(float))
        self._failure, self._resampling = "", resampling(run.config, finishing=True)
        self._draw(self._weights)

    def iterate(self) -> Iterator[None]:
        """Yields after each iteration, with the journal up to date."""
        config, entry = self._config, self._entry
        if entry.reached < config["epochs"]:  # a polished run, which starts where its parent ended
            self._log(config["epochs"])
        steps, resamples = finish_steps(config), self._resampling != "none"
        logged = {config["epochs"] + round(steps * part / _LOG_POINTS) for part in range(1, _LOG_POINTS + 1)}
        drawn = range(config["epochs"], last_epoch(config), config["resample_every"] if resamples else steps)
        memory: dict[str, Any] = {}
        iterates, start = self._iterates(memory), self._weights
        judge = mean_residual_on_new_points(self._maker, self._run) if resamples else self._objective.loss
        guide, best, lowest = start, start, judge(start)
        for position, stop in enumerate(sorted(epoch for epoch in {*logged, *drawn} if epoch > entry.reached)):
            if position and resamples:
                self._draw(guide)
                iterates = self._iterates(memory)
            for _, weights in zip(range(entry.reached, stop), iterates):
                self._hold(weights)
                entry.reached += 1
                if entry.reached < stop:
                    yield
            entry.reached = stop  # even if the optimiser ended early, so that all runs log the same epochs
            guide, verdict = self._weights, judge(self._weights)
            if verdict < lowest:
                best, lowest = guide, verdict
            elif verdict > _SETBACK * lowest or stop == last_epoch(config):
                # It has hidden an error between its points. The next draw finds that error, and so bars the way.
                self._hold(best)
            if stop == last_epoch(config):
                self._explain(is_unchanged=best is start)
            if stop in logged:
                self._log(stop)

    def add_intervals(self) -> None:
        """To the last log point."""
        unknowns, groups = self._scorer.batches[-1], [group for group, _ in self._training]
        widths = half_widths(self._objective, groups, unknowns, self._weights)
        self._entry.points[self._entry.reached][-len(widths) :] = widths

    def _draw(self, guide: np.ndarray) -> None:
        draw = 0 if self._resampling == "none" else _FIRST_DRAW + self._entry.reached
        self._training = training_batches(
            self._maker, [self._run], draw, guide[None] if self._resampling == "residual" else None
        )
        batches, executor = [batch for _, batch in self._training], self._config["executor"]
        self._objective = self._logged = Objective(self._network, batches, self._scorer.batches, executor)
        if self._resampling != "none" and self._config["scaling"] == AUTO:
            batches = [tempered(batch) if group.first.is_sampled else batch for group, batch in self._training]
            self._objective = Objective(self._network, batches, (), executor)
        self._journal.executor = self._journal.executor or self._objective.executor.name

    def _iterates(self, memory: dict[str, Any]) -> Iterator[np.ndarray]:
        """The best weights so far, for as long as the optimiser goes on."""
        best, lowest = self._weights, self._objective.loss(self._weights)
        iterates: Iterates = OPTIMISERS[self._config["finish"]](self._objective, best, memory)
        try:
            for weights, loss in iterates:
                if loss < lowest:
                    best, lowest = weights, loss
                yield best
        except (ArithmeticError, ValueError) as error:
            self._failure = f" ({error})"

    def _explain(self, is_unchanged: bool) -> None:
        name = self._config["finish"]
        if is_unchanged:
            self._entry.reason = (
                f"the {name} finish did not lower the loss{self._failure}; the earlier weights are kept"
            )
        elif self._failure:
            self._entry.reason = f"the {name} finish failed{self._failure}; its best weights are kept"

    def _hold(self, weights: np.ndarray) -> None:
        self._weights = self._entry.weights = weights
        self._entry.moments = np.zeros((2, len(weights)))  # a checkpoint has them, though a finish has no use for them

    def _log(self, epoch: int) -> None:
        self._logged.executor.load(self._weights[None])
        self._journal.log(self._index, epoch, self._scorer.measure(self._logged.executor, self._training)[0])
