"""Trains all of a pack's runs together, with their first-order optimiser."""

import time
from collections.abc import Sequence

import numpy as np

from pinnsweep.executors.base import State
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.choice import build_executor
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.metrics import Scorer
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.models.base import network_for
from pinnsweep.optimisers.base import first_order_of, resampling
from pinnsweep.settings import Config, Run, dtype_of, is_eased
from pinnsweep.training.journal import Journal
from pinnsweep.training.pack import Pack
from pinnsweep.training.sketching import sketched
from pinnsweep.training.weighting import Weighting

GUIDE = "guide"  # in a checkpoint, beside the optimiser's state: the weights whose residuals chose the points
_MOST_RATES = 2**20  # steps times runs in one call, which bounds the schedule's size
_FREQUENT_DRAWS = 16  # with fewer epochs between them, making each draw alone would show


def needs_guide(config: Config, epoch: int) -> bool:
    """Between two draws by residual, the points can be found again only from the weights that chose them."""
    every = config["resample_every"]
    return config["resample"] == "residual" and every < epoch < config["epochs"] and epoch % every > 0


def _initial_weights(maker: BatchMaker, runs: Sequence[Run], device: str) -> np.ndarray:
    network = network_for(maker.outline, config := runs[0].config)
    by_seed = {seed: network.initial_weights(seed) for seed in {run.seed for run in runs}}
    return sketched(maker, runs, np.array([by_seed[run.seed] for run in runs], dtype_of(config)), device)


class Descent:
    def __init__(self, maker: BatchMaker, pack: Pack, device: str, journal: Journal) -> None:
        self._runs, self._config, self._journal = pack.runs, (config := pack.runs[0].config), journal
        self._scorer, self._points = (
            Scorer(maker, pack.runs),
            TrainingPoints(maker, pack.runs, device, is_eased(config)),
        )
        network = network_for(maker.outline, config)
        self.optimiser = first_order_of(config)([run.config for run in pack.runs], network)
        self._resampling = resampling(config, finishing=False)
        self._draw_every = config["resample_every"] if self._resampling != "none" else 2**62
        self.epoch, self._stop, self._steps_per_second = pack.start, min(pack.stop, config["epochs"]), 0.0
        self._active = np.ones(len(pack.runs), bool)
        state = pack.state or self.optimiser.start(_initial_weights(maker, pack.runs, device))
        self._weighting = Weighting(maker.outline, pack.runs, self._points.groups, state.named, state.weights.dtype)
        batches = self._draw(state.named[GUIDE] if needs_guide(config, self.epoch) else state.weights)
        others = (GUIDE, *self._weighting.state)
        state = self.optimiser.share(
            State(state.weights, {name: own for name, own in state.named.items() if name not in others})
        )
        with journal.untimed():
            everything = [*batches, *self._scorer.batches]
            self.executor = build_executor(network, everything, len(batches), state, device, config["executor"])
        journal.executor, journal.refusals = self.executor.name, self.executor.refusals
        if pack.start == 0:
            self.measure()

    @property
    def done(self) -> bool:
        return self.epoch >= self._stop or not self._active.any()

    def advance(self, seconds: float) -> None:
        """Train for about this long, but not past the next log point."""
        every = self._config["log_every"]
        logged = min(self._stop, (self.epoch // every + 1) * every)
        steps = max(1, min(int(seconds * self._steps_per_second), _MOST_RATES // len(self._runs), logged - self.epoch))
        started = time.perf_counter()
        self.train_until(self.epoch + steps)
        self._steps_per_second = steps / (time.perf_counter() - started)
        if self.epoch == logged:
            self.measure()

    def train_until(self, stop: int) -> None:
        while self.epoch < stop:
            if self.epoch // self._draw_every != self._drawn:
                self._redraw()
            self._weighting.choose(self.executor, self.epoch)
            until = min(stop, (self._drawn + 1) * self._draw_every, self._weighting.next_choice(self.epoch))
            self.optimiser.advance(self.executor, self.epoch, until - self.epoch, self._active)
            self.epoch = until

    def measure(self) -> None:
        """The losses are those of the run's own weights, so that they compare with any other run's."""
        is_weighted = bool(self._weighting.state)
        self.executor.update_all(self._weighting.plain if is_weighted else ())
        for index, values in enumerate(self._scorer.measure(self.executor, self._points.groups)):
            if self._active[index]:
                self._journal.log(index, self.epoch, values, self._weighting.logged(index))
                self._active[index] = not self._journal.entries[index].diverged
        self.executor.update_all(self._weighting.weighted() if is_weighted else ())

    def hand_over(self) -> None:
        state = self.executor.state()
        named = {**state.named, **self.optimiser.kept(), **self._weighting.state} | (
            {} if self._guide is None else {GUIDE: self._guide}
        )
        for index, entry in enumerate(self._journal.entries):
            entry.weights, entry.state = state.weights[index], {name: array[index] for name, array in named.items()}
            entry.reached = entry.reached if entry.diverged else self.epoch

    def _redraw(self) -> None:
        guide = self.executor.state().weights if self._resampling == "residual" else None
        self.executor.update_all(self._draw(guide))

    def _draw(self, guide: np.ndarray | None) -> list[Batch]:
        self._weighting.take(self._new_points(guide))
        return self._weighting.weighted()

    def _new_points(self, guide: np.ndarray | None) -> list[Batch]:
        self._drawn = self.epoch // self._draw_every
        self._guide = guide if self._resampling == "residual" and self._drawn else None
        if self._guide is not None:
            return self._points.by_residual(self._drawn, self._guide)
        is_frequent = self._resampling == "periodic" and self._draw_every < _FREQUENT_DRAWS
        return (self._points.drawn_ahead if is_frequent else self._points.drawn)(self._drawn)
