"""What follows Adam, for one run at a time, on the CPU and in float64."""

from collections.abc import Iterator

import numpy as np

from pinnsweep.diagnosis.intervals import half_widths
from pinnsweep.diagnosis.misfit import worst_miss
from pinnsweep.executors.batch import Batch
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.losses.metrics import Scorer
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.models.base import network_for
from pinnsweep.models.model import Model
from pinnsweep.optimisers.base import Finish, finish_of, finish_steps, last_epoch, resampling
from pinnsweep.problems.formulation import Case
from pinnsweep.settings import AUTO, Run, is_eased
from pinnsweep.training.goal import Goal, WindowGoal, after
from pinnsweep.training.journal import Journal
from pinnsweep.training.safeguards import mean_residual_on_new_points, tempered

_LOG_POINTS = 10
_SETBACK = 3
_MOST_EASED = 3  # times a finish's default steps
_FIRST_DRAW = 2**40  # beyond those of Adam


class Finishing:
    def __init__(self, maker: BatchMaker, run: Run, journal: Journal, index: int) -> None:
        self._maker, self._run, self._config, self._journal, self._index = maker, run, run.config, journal, index
        self._entry, self._scorer = journal.entries[index], Scorer(maker, [run])
        self._network = network_for(maker.outline, run.config)
        assert self._entry.weights is not None
        self._hold(self._entry.weights.astype(float))
        self._failure, self._resampling = "", resampling(run.config, finishing=True)
        self._points = TrainingPoints(maker, [run], ease=self._ease)
        self._is_tempered = self._resampling != "none" and run.config["scaling"] == AUTO
        batches, executor = self._draw(self._weights), run.config["executor"]
        # Losses on different draws cannot be compared, so those that are logged stay on the run's first points.
        first = TrainingPoints(maker, [run]).drawn()
        self._logged = self._loss = LeastSquares(self._network, first, self._scorer.batches, executor)
        if self._resampling != "none" or self._points.ease:
            self._loss = LeastSquares(self._network, self._tempered(batches), (), executor)
        journal.executor = journal.executor or self._loss.executor.name

    def iterate(self, goal: Goal | WindowGoal | None = None) -> Iterator[None]:
        """Yields after each iteration, with the journal up to date. By default, the `goal` is `finish_error`."""
        config, entry = self._config, self._entry
        if entry.reached < config["epochs"]:  # a polished run, which starts where its parent ended
            self._log(config["epochs"])
        steps, resamples = finish_steps(config), self._resampling != "none"
        logged = {config["epochs"] + round(steps * part / _LOG_POINTS) for part in range(1, _LOG_POINTS + 1)}
        drawn = range(config["epochs"], last_epoch(config), config["resample_every"] if resamples else steps)
        finish = finish_of(config)
        assert finish
        optimiser = finish()
        iterates, start = self._iterates(optimiser), self._weights
        judge = (
            mean_residual_on_new_points(self._maker, self._run) if resamples or self._points.ease else self._loss.value
        )
        guide, best, lowest = start, start, judge(start)
        if not goal and config.get("finish_error"):
            goal = Goal(self._maker.formulation, Case.of(config, self._run.seed), config["finish_error"])
        for position, stop in enumerate(sorted(epoch for epoch in {*logged, *drawn} if epoch > entry.reached)):
            if position and (resamples or self._points.ease):
                self._redraw(guide)
                iterates = self._iterates(optimiser)
            for _, weights in zip(range(entry.reached, stop), iterates):
                self._hold(weights)
                entry.reached += 1
                if entry.reached < stop:
                    yield
            entry.reached = stop  # even if the optimiser ended early, so that all runs log the same epochs
            guide, verdict = self._weights, judge(self._weights)
            done = (stop - config["epochs"]) / steps
            is_over = goal and not self._points.ease and goal.is_over(self._model(), verdict, done)
            is_last, is_met = is_over or stop == last_epoch(config), goal and goal.is_met
            if verdict < lowest or self._points.ease or is_met:
                best, lowest = guide, verdict
            elif verdict > _SETBACK * lowest or is_last:
                # It has hidden an error between its points. The next draw finds that error, and so bars the way.
                self._hold(best)
            if is_last:
                if goal and goal.best and not is_met:
                    self._hold(goal.best.weights)
                self._explain(is_unchanged=best is start)
                if stop < last_epoch(config):
                    outcome = "met `finish_error`" if is_met else "was getting nowhere"
                    early = f"the finish {outcome} {after(stop - config['epochs'], steps)} steps"
                    entry.reason = "; ".join(filter(None, [early, entry.reason]))
                entry.estimate = goal.estimate if goal else None
                for epoch in sorted(epoch for epoch in logged if epoch >= stop):
                    self._log(epoch)
                return
            if stop in logged:
                self._log(stop)
            yield

    def add_intervals(self) -> None:
        """To the last log point. They would mean nothing for a fit that misses its observations."""
        if worst_miss(self._maker.formulation, Case.of(self._config, self._run.seed), self._model()):
            return
        widths = half_widths(
            self._loss,
            self._points.groups,
            self._scorer.batches[-1],
            self._weights,
            self._maker.formulation.evidence.sigma,
        )
        self._entry.points[self._entry.reached][-len(widths) :] = widths

    def _model(self) -> Model:
        return Model(self._maker.outline, self._config, self._maker.scaling(self._run), self._weights)

    def _draw(self, guide: np.ndarray) -> list[Batch]:
        draw = 0 if self._resampling == "none" else _FIRST_DRAW + self._entry.reached
        if self._resampling == "residual":
            return self._points.by_residual(draw, guide[None])
        if self._resampling == "focused":
            return self._points.focused(draw, guide)
        return self._points.drawn(draw)

    @property
    def _ease(self) -> float:
        steps, finish = finish_steps(self._config), finish_of(self._config)
        if finish and self._config.get("finish_error"):  # then the steps are only a bound
            steps = min(steps, _MOST_EASED * finish.default_steps)
        done = max(0, self._entry.reached - self._config["epochs"]) / max(1, steps)
        return max(0.0, 1 - 2 * done) if is_eased(self._config) else 0.0

    def _redraw(self, guide: np.ndarray) -> None:
        if self._points.ease != self._ease:
            self._points = TrainingPoints(self._maker, [self._run], ease=self._ease)
        self._loss.update(self._tempered(self._draw(guide)))

    def _tempered(self, batches: list[Batch]) -> list[Batch]:
        pairs = zip(self._points.groups, batches)
        return [tempered(batch) if self._is_tempered and group.first.is_sampled else batch for group, batch in pairs]

    def _iterates(self, optimiser: Finish) -> Iterator[np.ndarray]:
        """The best weights so far, for as long as the optimiser goes on."""
        best, lowest = self._weights, self._loss.value(self._weights)
        try:
            for weights, loss in optimiser.iterate(self._loss, best):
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
        self._entry.state = {}

    def _log(self, epoch: int) -> None:
        self._logged.executor.load(self._weights[None])
        self._journal.log(self._index, epoch, self._scorer.measure(self._logged.executor, self._points.groups)[0])
