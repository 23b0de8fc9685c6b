"""Trains one run a window of time after another. Its epochs count the share of the time that it has covered."""

import functools
import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import astuple

import numpy as np

from pinnsweep.diagnosis.balance import balanced_sizes
from pinnsweep.diagnosis.correction import error_added
from pinnsweep.diagnosis.scales import scaling_of_window
from pinnsweep.executors.base import State
from pinnsweep.executors.choice import build_executor
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.metrics import Scorer, metric_names
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.models.base import network_for
from pinnsweep.models.model import Model
from pinnsweep.models.windows import Link, joined, links_in
from pinnsweep.optimisers.base import finish_steps, first_order_of, last_epoch
from pinnsweep.problems.formulation import Case
from pinnsweep.problems.terms import Derivative
from pinnsweep.problems.window import HANDOVER, Earlier, Window
from pinnsweep.settings import AUTO, Config, Run, dtype_of
from pinnsweep.training.cost import cost_of
from pinnsweep.training.descent import Descent
from pinnsweep.training.finishing import Finishing
from pinnsweep.training.goal import WindowGoal, after
from pinnsweep.training.journal import Journal
from pinnsweep.training.pack import Pack
from pinnsweep.training.window_planning import MOST_PASSES, Try, WindowPlan, WindowPlanner

_LOG_POINTS = 5


class Marching:
    def __init__(self, maker: BatchMaker, run: Run, state: State | None, device: str, journal: Journal) -> None:
        """The journal's only run is this one."""
        self._maker, self._run, self._config, self._device, self._journal = maker, run, run.config, device, journal
        self._outline, self._scaling, self._case = maker.outline, maker.scaling(run), Case.of(run.config)
        self._start, self._end = self._outline.domain.times
        self._is_adaptive = run.config["windows"] == AUTO and not run.parent
        # A polished run holds its parent's later windows until it reaches them.
        self._links = links_in(self._outline, run.config, state.weights[0]) if state else []
        self._done = 0
        self._plan = WindowPlan.first(run.config, self._end - self._start)
        if state and state.named:
            done, *plan = state.named["plan"][0].tolist()
            self._done, self._plan = int(done), WindowPlan(*plan)
        self._sizes = balanced_sizes(maker.formulation, self._case)

    @property
    def covered(self) -> float:
        return (self._now - self._start) / (self._end - self._start)

    def iterate(self, stop: int) -> Iterator[None]:
        """Yields often. The journal holds the windows that are done."""
        (entry,), last = self._journal.entries, last_epoch(self._config)
        while not entry.diverged and self._now < self._end and last * self.covered < max(stop, 1):
            before = int(_LOG_POINTS * self.covered)
            link = yield from self._fitted_window() if self._is_adaptive else self._plain_window()
            self._links[self._done : self._done + 1] = [link]
            self._done += 1
            self._hand_over()
            if (epoch := int(last * self.covered)) < stop:
                entry.reached = max(entry.reached, epoch)
                is_due = int(_LOG_POINTS * self.covered) > before and epoch > max(entry.points, default=entry.since)
                if is_due or not np.isfinite(link.weights).all():
                    self._log(entry.reached)
        if not entry.diverged:
            most = self._config.get("window_passes", AUTO)
            if self._now >= self._end and self._is_adaptive and most != AUTO:
                entry.reason = f"the windows ended {after(math.ceil(self._plan.spent), most)} passes"
            self._hand_over()
            self._log(stop)

    @property
    def _now(self) -> float:
        return self._links[self._done - 1].end if self._done else self._start

    def _end_after(self, length: float) -> float:
        """No sliver is left over."""
        return self._end if self._now + 1.3 * length >= self._end else self._now + length

    def _plain_window(self) -> Generator[None, None, Link]:
        if self._run.parent:
            link = self._links[self._done]
        else:
            link = self._resized(self._links[-1] if self._links else None, self._end_after(self._plan.length))
        return (yield from self._trained(link, 0))[0]

    def _fitted_window(self) -> Generator[None, None, Link]:
        plan, before = self._plan, self._links[-1] if self._links else None
        planner = WindowPlanner(plan, self._config, self._end - self._start, self.covered, self._cost_of)
        while not planner.chosen:
            link = self._resized(planner.start(before), self._end_after(plan.length))
            planner.tell((yield from self._tried(link, planner)))
        return planner.chosen

    def _tried(self, link: Link, planner: WindowPlanner) -> Generator[None, None, Try]:
        plan, length, errors, passes = self._plan, link.end - self._now, list[float](), 0.0
        outline, config = self._outline.during(self._now, link.end), self._config_of(link.width)
        measure = functools.partial(error_added, self._maker.formulation, self._case, self._earlier(), self._sizes)
        while not errors or planner.wants_another_pass(errors, length):
            goal = WindowGoal(measure, planner.goal(length), plan.error_per_residual)
            link, share = yield from self._trained(link, len(planner.tries) * MOST_PASSES + len(errors) + 1, goal)
            errors.append(goal.error_of(Model(outline, config, self._scaling, link.weights)))
            passes += share
            plan.spent, plan.error_per_residual = (
                plan.spent + share * self._cost_of(link.width),
                goal.error_per_residual,
            )
        return Try(link, length, errors[-1], passes)

    def _cost_of(self, width: int) -> float:
        """Of a pass, over that at the run's own width."""
        own, usual = (
            cost_of(self._maker.formulation, self._config_of(each)).flops(0, last_epoch(self._config))
            for each in (width, self._config["width"])
        )
        return own / usual

    def _config_of(self, width: int) -> Config:
        """For one window. A wider network gets more points, or it would hide its error between them."""
        names = (f"points_{term.name}" for term in self._maker.formulation.terms if term.is_sampled)
        points = {name: round(self._config[name] * width / self._config["width"]) for name in names}
        return {**self._config, **points, "windows": 1, "width": width, "finish_error": 0.0}

    def _resized(self, link: Link | None, end: float) -> Link:
        """A window starts from the last weights at hand."""
        width = round(self._plan.width)
        network, seed = network_for(self._outline, {**self._config, "width": width}), self._run.seed
        if link is None or not np.isfinite(link.weights).all():
            return Link(end, width, network.initial_weights(seed))
        before = network_for(self._outline, {**self._config, "width": link.width})
        return Link(end, width, network.taking_over(before, link.weights, seed))

    def _earlier(self) -> Earlier | None:
        return functools.partial(_values, self._model().windows[self._done - 1]) if self._done else None

    def _trained(
        self, link: Link, attempt: int, goal: WindowGoal | None = None
    ) -> Generator[None, None, tuple[Link, float]]:
        """One pass. Also returns the share of its epochs that it took."""
        window, config = (
            Window(self._maker.formulation, self._now, link.end, self._earlier()),
            self._config_of(link.width),
        )
        scaling = scaling_of_window(self._maker.formulation, window, self._case, self._scaling)
        most = max(config[name] for name in config if "points_" in name)
        config = {**config, f"weight_{HANDOVER}": 1.0, f"points_{HANDOVER}": max(1, most // 4)}
        seed = np.random.SeedSequence([self._run.seed, self._done, attempt]).generate_state(1)[0]
        run, maker = Run("", config, int(seed)), BatchMaker(window, lambda _: scaling)
        optimiser = first_order_of(config)([config], network_for(window.outline, config))
        state = optimiser.start(link.weights[None].astype(dtype_of(config)))
        pack = Pack((run,), 0, last_epoch(config), state)
        journal = Journal(pack, metric_names(window), self._device)
        (entry,) = journal.entries
        entry.weights, entry.reached = link.weights, config["epochs"]
        if config["epochs"] and not self._run.parent:
            descent = Descent(maker, pack, self._device, journal)
            while not descent.done:
                descent.advance(1.0)
                yield
            descent.hand_over()
        reached = last_epoch(config)
        if finish_steps(config) and not entry.diverged:
            for _ in Finishing(maker, run, journal, 0).iterate(goal):
                reached = entry.reached + 1
                yield
        self._journal.executor = journal.executor
        return link._replace(weights=np.asarray(entry.weights, float)), reached / max(1, last_epoch(config))

    def _model(self) -> Model:
        return Model(self._outline, self._config, self._scaling, joined(self._links))

    def _hand_over(self) -> None:
        (entry,) = self._journal.entries
        entry.weights, entry.state = joined(self._links), {"plan": np.array([self._done, *astuple(self._plan)], float)}

    def _log(self, epoch: int) -> None:
        """Over the whole time, into which the last window so far is stretched."""
        model, scorer = self._model(), Scorer(self._maker, [self._run])
        points = TrainingPoints(self._maker, [self._run])
        executor = build_executor(
            model.network, [*points.drawn(), *scorer.batches], 0, State(model.weights[None]), "cpu"
        )
        self._journal.log(0, epoch, scorer.measure(executor, points.groups)[0])


def _values(model: Model, keys: Iterable[Derivative], region: str, points: np.ndarray) -> dict[Derivative, np.ndarray]:
    return model.derivatives(keys, [region], [points])
