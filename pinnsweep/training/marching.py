"""Trains one run a window of time after another. Its epochs count the share of the time that it has covered."""

import functools
import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import astuple, dataclass

import numpy as np

from pinnsweep.diagnosis.balance import balanced_sizes
from pinnsweep.diagnosis.correction import rough_error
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
from pinnsweep.problems.window import HANDOVER, Window
from pinnsweep.settings import AUTO, Run, dtype_of
from pinnsweep.training.descent import Descent
from pinnsweep.training.finishing import Finishing
from pinnsweep.training.journal import Journal
from pinnsweep.training.pack import Pack

_LOG_POINTS = 5
_FIRST_SHARE, _SHORTEST_SHARE = 1 / 8, 1e-3  # of the whole time
_MOST_PASSES, _MOST_RETRIES = 4, 3
_PROGRESS = 0.6  # a pass or a retry that leaves more of the error than this has not helped
_LONGER, _WIDER, _WIDEST = 1.5, 1.3, 2  # the last is a factor on the run's own width


@dataclass
class _Plan:
    """For the next window. A checkpoint keeps it."""

    length: float
    width: float
    allowed: float = 0.0  # the largest error that had to be accepted: being far more exact later would not help


class Marching:
    def __init__(self, maker: BatchMaker, run: Run, state: State | None, device: str, journal: Journal) -> None:
        """The journal's only run is this one."""
        self._maker, self._run, self._config, self._device, self._journal = maker, run, run.config, device, journal
        self._outline, self._scaling, self._case = maker.outline, maker.scaling(run), Case.of(run.config)
        self._start, self._end = self._outline.domain.times
        self._is_adaptive = run.config["windows"] == AUTO and not run.parent
        share = _FIRST_SHARE if run.config["windows"] == AUTO else 1 / run.config["windows"]
        self._plan = _Plan(share * (self._end - self._start), run.config["width"])
        # A polished run holds its parent's later windows until it reaches them.
        self._links = links_in(self._outline, run.config, state.weights[0]) if state else []
        self._done = 0
        if state and state.named:
            done, *plan = state.named["plan"][0].tolist()
            self._done, self._plan = int(done), _Plan(*plan)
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
        return (yield from self._trained(link, 0))

    def _fitted_window(self) -> Generator[None, None, Link]:
        """A window that misses its share of the error is halved; if that does not help, its network grows."""
        plan, whole, link = self._plan, self._end - self._start, self._links[-1] if self._links else None
        tries: list[tuple[float, Link]] = []
        for retry in range(1 + _MOST_RETRIES):
            link = self._resized(link, self._end_after(plan.length))
            allowed = max(plan.allowed, self._config["window_error"] * math.sqrt((link.end - self._now) / whole))
            errors = [math.inf]
            while len(errors) <= _MOST_PASSES and errors[-1] > allowed:
                link = yield from self._trained(link, retry * _MOST_PASSES + len(errors))
                errors.append(self._error(link))
                if not errors[-1] < _PROGRESS * errors[-2]:
                    break
            if errors[-1] <= allowed:
                if len(errors) == 2 and not retry:
                    plan.length *= _LONGER
                    if errors[-1] < allowed / 10:
                        plan.width = max(plan.width / _WIDER, self._config["width"])
                return link
            has_helped = not tries or errors[-1] < _PROGRESS * tries[-1][0]
            tries.append((errors[-1], link))
            if has_helped or plan.width >= _WIDEST * self._config["width"]:
                plan.length = max(plan.length / 2, _SHORTEST_SHARE * whole)
            else:
                plan.width = min(plan.width * _WIDER, _WIDEST * self._config["width"])
        # As at a singular corner, nothing has sufficed. The longest window that is about as good as any will do.
        error, link = next(each for each in tries if each[0] <= 2 * min(own for own, _ in tries))
        plan.length, plan.width, plan.allowed = link.end - self._now, link.width, min(error, 1.0) / 2
        return link

    def _resized(self, link: Link | None, end: float) -> Link:
        """A window starts from the last weights at hand."""
        width = round(self._plan.width)
        network, seed = network_for(self._outline, {**self._config, "width": width}), self._run.seed
        if link is None or not np.isfinite(link.weights).all():
            return Link(end, width, network.initial_weights(seed))
        before = network_for(self._outline, {**self._config, "width": link.width})
        return Link(end, width, network.taking_over(before, link.weights, seed))

    def _window(self, link: Link) -> Window:
        earlier = functools.partial(_values, self._model().windows[self._done - 1]) if self._done else None
        return Window(self._maker.formulation, self._now, link.end, earlier)

    def _trained(self, link: Link, attempt: int) -> Generator[None, None, Link]:
        window, most = self._window(link), max(self._config[name] for name in self._config if "points_" in name)
        scaling = scaling_of_window(self._maker.formulation, window, self._case, self._scaling)
        config = {**self._config, "windows": 1, "width": link.width, "finish_error": 0.0, f"weight_{HANDOVER}": 1.0}
        config[f"points_{HANDOVER}"] = max(1, most // 4)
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
        if finish_steps(config) and not entry.diverged:
            yield from Finishing(maker, run, journal, 0).iterate()
        self._journal.executor = journal.executor
        return link._replace(weights=np.asarray(entry.weights, float))

    def _error(self, link: Link) -> float:
        """That which the window adds, in its worst field."""
        window = self._window(link)
        model = Model(window.outline, {**self._config, "windows": 1, "width": link.width}, self._scaling, link.weights)
        return rough_error(window, self._case, model, self._sizes, self._scaling.spreads)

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
