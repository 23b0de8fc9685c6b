"""Trains all of a pack's runs together with Adam."""

import time

import numpy as np

from pinnsweep.models.adam import State, adam_schedule
from pinnsweep.models.choice import build_executor
from pinnsweep.settings import Config, dtype_of, resampling
from pinnsweep.training.batches import BatchMaker
from pinnsweep.training.journal import Journal
from pinnsweep.training.metrics import Scorer
from pinnsweep.training.pack import Pack
from pinnsweep.training.resampling import training_batches
from pinnsweep.training.view import network_for

_MOST_RATES = 2**20  # steps times runs in one call, which bounds the schedule's size


def needs_guide(config: Config, epoch: int) -> bool:
    """Between two draws by residual, the points can be found again only from the weights that chose them."""
    every = config["resample_every"]
    return config["resample"] == "residual" and every < epoch < config["epochs"] and epoch % every > 0


class AdamPhase:
    def __init__(self, maker: BatchMaker, pack: Pack, device: str, journal: Journal) -> None:
        self._maker, self._runs, self._config, self._device = maker, pack.runs, pack.runs[0].config, device
        self._journal, self._scorer = journal, Scorer(maker, pack.runs)
        self._network = network_for(maker.frame, self._config)
        self._rates, self._decays = (np.array([run.config[name] for run in pack.runs]) for name in ("lr", "lr_decay"))
        self._resampling = resampling(self._config, finishing=False)
        self._draw_every = self._config["resample_every"] if self._resampling != "none" else 2**62
        self.epoch, self._stop, self._steps_per_second = pack.start, min(pack.stop, self._config["epochs"]), 0.0
        self._draw(pack.state or self._initial_state())
        journal.executor = self.executor.name
        if pack.start == 0:
            self.measure()

    @property
    def done(self) -> bool:
        return self.epoch >= self._stop or all(entry.diverged for entry in self._journal.entries)

    def advance(self, seconds: float) -> None:
        """Train for about this long, but not past the next log point or draw."""
        if self.epoch // self._draw_every != self._drawn:
            self._draw(self.executor.state())
        logged, drawn = ((self.epoch // every + 1) * every for every in (self._config["log_every"], self._draw_every))
        most = min(int(seconds * self._steps_per_second), _MOST_RATES // len(self._runs))
        steps = max(1, min(most, min(self._stop, logged, drawn) - self.epoch))
        progress = (self.epoch + np.arange(steps)[:, None]) / max(1, self._config["epochs"] - 1)
        active = np.array([not entry.diverged for entry in self._journal.entries])
        started = time.perf_counter()
        self.executor.advance(adam_schedule(self._rates * self._decays**progress, self.epoch), active)
        self._steps_per_second = steps / (time.perf_counter() - started)
        self.epoch += steps
        if self.epoch in (logged, self._stop):
            self.measure()

    def measure(self) -> None:
        for index, values in enumerate(self._scorer.measure(self.executor, self._training)):
            if not self._journal.entries[index].diverged:
                self._journal.log(index, self.epoch, values)

    def hand_over(self) -> None:
        state = self.executor.state()
        kept = [state.mean, state.variance, *([] if self._guide is None else [self._guide])]
        for index, entry in enumerate(self._journal.entries):
            entry.weights, entry.moments = state.weights[index], np.stack([part[index] for part in kept])
            entry.reached = entry.reached if entry.diverged else self.epoch

    def _initial_state(self) -> State:
        by_seed = {seed: self._network.initial_weights(seed) for seed in {run.seed for run in self._runs}}
        return State.fresh(np.array([by_seed[run.seed] for run in self._runs], dtype_of(self._config)))

    def _draw(self, state: State) -> None:
        self._drawn = self.epoch // self._draw_every
        self._guide = None
        if self._resampling == "residual" and self._drawn:
            self._guide = state.guide if needs_guide(self._config, self.epoch) else state.weights
        self._training = training_batches(self._maker, self._runs, self._drawn, self._guide, self._device)
        batches, name = [batch for _, batch in self._training], self._config["executor"]
        self.executor = build_executor(
            self._network, [*batches, *self._scorer.batches], len(batches), state, self._device, name
        )
