"""What has happened to a pack's runs since their segments were last handed over."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.training.pack import Outcome, Pack, Segment


@dataclass
class Entry:
    since: int
    reached: int
    points: dict[int, np.ndarray] = field(default_factory=dict)  # by epoch, a value for each metric
    chosen: dict[int, Mapping[str, float]] = field(default_factory=dict)  # likewise, the weights that training chose
    diverged: bool = False
    reason: str = ""
    weights: np.ndarray | None = None
    state: dict[str, np.ndarray] = field(default_factory=dict)
    estimate: ErrorEstimate | None = None


class Journal:
    def __init__(self, pack: Pack, names: list[str], device: str) -> None:
        self._runs, self._names, self._device, self._clock = pack.runs, names, device, time.monotonic()
        self.entries = [Entry(pack.start, pack.start) for _ in pack.runs]
        self._latest = np.full((len(pack.runs), len(names)), np.nan)
        self.executor = self.refusals = ""

    @property
    def latest(self) -> dict[str, np.ndarray]:
        return dict(zip(self._names, self._latest.T.copy()))

    @contextlib.contextmanager
    def untimed(self) -> Iterator[None]:
        """For compiling, which whatever run comes first in a process would otherwise pay for."""
        started = time.monotonic()
        yield
        self._clock += time.monotonic() - started

    def log(self, index: int, epoch: int, values: np.ndarray, chosen: Mapping[str, float] | None = None) -> None:
        entry = self.entries[index]
        entry.chosen |= {epoch: chosen} if chosen else {}
        entry.points[epoch], entry.reached, self._latest[index] = values, epoch, values
        if not np.isfinite(values[self._names.index("loss")]):
            advice = "try a lower lr, or other scales" if epoch else "check the residuals and their scales"
            entry.diverged, entry.reason = True, f"the loss was not finite at epoch {epoch}; {advice}"

    def segments(self) -> list[Segment]:
        now = time.monotonic()
        news = [index for index, entry in enumerate(self.entries) if entry.points or entry.reached > entry.since]
        segments = [self._segment(index, (now - self._clock) / len(news)) for index in news]
        self._clock = now
        return segments

    def _segment(self, index: int, seconds: float) -> Segment:
        entry, run = self.entries[index], self._runs[index]
        outcome: Outcome = (
            "diverged" if entry.diverged else "finished" if entry.reached == last_epoch(run.config) else "paused"
        )
        history = dict(zip(self._names, np.array(list(entry.points.values())).T.copy()))
        for name in next(iter(entry.chosen.values()), ()):
            history[name] = np.array([entry.chosen.get(epoch, {}).get(name, np.nan) for epoch in entry.points])
        state = entry.state if outcome == "paused" else {}
        segment = Segment(
            run, entry.since, entry.reached, outcome, entry.reason, list(entry.points), history,
            entry.weights, state, seconds, self._device, self.executor, entry.estimate, self.refusals,
        )  # fmt: skip
        entry.since, entry.points, entry.chosen = entry.reached, {}, {}
        return segment
