"""Trains a pack, pausing to log, to report progress and to hand over checkpoints."""

import time
from collections.abc import Iterator

import numpy as np

from pinnsweep.models.adam import State, adam_schedule
from pinnsweep.models.choice import build_executor
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import dtype_of
from pinnsweep.training.batches import BatchMaker, network_of
from pinnsweep.training.metrics import Scorer
from pinnsweep.training.pack import Outcome, Pack, Progress, Segment

_MOST_RATES = 2**20  # steps times runs in one call, which bounds the schedule's size


class Trainer:
    def __init__(
        self, formulation: Formulation, device: str = "cpu", report_seconds: float = 2, checkpoint_seconds: float = 55
    ) -> None:
        self.maker, self.device = BatchMaker(formulation), device
        self._report_seconds, self._checkpoint_seconds = report_seconds, checkpoint_seconds

    def train(self, pack: Pack) -> Iterator[Progress]:
        """The last item ends every run's segments. Where the pauses fall changes no result."""
        reported = saved = time.monotonic()
        training = PackTraining(self.maker, pack, self.device)
        while not training.done:
            training.advance(self._report_seconds / 2)
            now = time.monotonic()
            if not training.done and now - reported >= self._report_seconds:
                is_due = now - saved >= self._checkpoint_seconds
                reported, saved = now, now if is_due else saved
                yield Progress(training.epoch, training.segments() if is_due else [], training.latest)
        yield Progress(pack.stop, training.segments(), training.latest)

    def segments(self, pack: Pack) -> list[Segment]:
        return [segment for progress in self.train(pack) for segment in progress.segments]


class PackTraining:
    def __init__(self, maker: BatchMaker, pack: Pack, device: str) -> None:
        self._clock = time.monotonic()
        self._pack, self._config, self._device = pack, pack.runs[0].config, device
        self._rates = np.array([run.config["lr"] for run in pack.runs])
        self._scorer = Scorer(maker, pack.runs)
        network, state = network_of(maker.formulation, self._config), pack.state
        if state is None:
            by_seed = {seed: network.initial_weights(seed) for seed in {run.seed for run in pack.runs}}
            weights = np.array([by_seed[run.seed] for run in pack.runs], dtype_of(self._config))
            state = State(weights, np.zeros_like(weights), np.zeros_like(weights))
        batches, trained = self._scorer.batches, self._scorer.trained
        self.executor = build_executor(network, batches, trained, state, device, self._config["executor"])
        self.epoch = self._segment_start = pack.start
        self.latest: dict[str, np.ndarray] = {}
        self._log: dict[int, dict[str, np.ndarray]] = {}
        self._diverged_at: dict[int, int] = {}
        self._ended: set[int] = set()
        self._steps_per_second = 0.0
        if pack.start == 0:
            self.measure()

    @property
    def done(self) -> bool:
        return self.epoch >= self._pack.stop or len(self._diverged_at) == len(self._pack.runs)

    def advance(self, seconds: float) -> None:
        """Train for about this long, but not past the next log point."""
        every, runs = self._config["log_every"], len(self._pack.runs)
        target = min(self._pack.stop, (self.epoch // every + 1) * every)
        steps = max(1, min(target - self.epoch, int(seconds * self._steps_per_second), _MOST_RATES // runs))
        active = np.ones(runs, bool)
        active[list(self._diverged_at)] = False
        started = time.perf_counter()
        self.executor.advance(adam_schedule(np.broadcast_to(self._rates, (steps, runs)), self.epoch), active)
        self._steps_per_second = steps / (time.perf_counter() - started)
        self.epoch += steps
        if self.epoch == target:
            self.measure()

    def measure(self) -> None:
        self.latest = self._log[self.epoch] = self._scorer.measure(self.executor)
        for index in np.flatnonzero(~np.isfinite(self.latest["loss"])).tolist():
            self._diverged_at.setdefault(index, self.epoch)

    def segments(self) -> list[Segment]:
        """What has happened since the last call."""
        state, now = self.executor.state(), time.monotonic()
        table = {name: np.array([point[name] for point in self._log.values()]) for name in self.latest if self._log}
        going = [index for index in range(len(self._pack.runs)) if index not in self._ended]
        segments = [self._segment(index, state, table, (now - self._clock) / len(going)) for index in going]
        self._ended.update(self._diverged_at)
        self._log, self._segment_start, self._clock = {}, self.epoch, now
        return segments

    def _segment(self, index: int, state: State, table: dict[str, np.ndarray], seconds: float) -> Segment:
        stop = self._diverged_at.get(index, self.epoch)
        epochs = [epoch for epoch in self._log if epoch <= stop]
        outcome: Outcome = "finished" if stop == self._config["epochs"] else "paused"
        reason = ""
        if index in self._diverged_at:
            outcome = "diverged"
            advice = "try a lower lr, or other scales" if stop else "check the residuals and their scales"
            reason = f"the loss was not finite at epoch {stop}; {advice}"
        return Segment(
            run=self._pack.runs[index],
            start=self._segment_start,
            stop=stop,
            outcome=outcome,
            reason=reason,
            epochs=epochs,
            history={name: values[: len(epochs), index].copy() for name, values in table.items()},
            weights=state.weights[index],
            moments=np.stack([state.mean[index], state.variance[index]]) if outcome == "paused" else None,
            seconds=seconds,
            device=self._device,
            executor=self.executor.name,
        )
