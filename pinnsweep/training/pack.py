"""What goes to a worker, and what comes back."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pinnsweep.models.adam import State
from pinnsweep.settings import Config

Outcome = Literal["paused", "finished", "diverged", "failed"]


@dataclass(frozen=True)
class Run:
    key: str
    config: Config
    seed: int


@dataclass(frozen=True)
class Pack:
    """Runs of one shape, to be trained from one epoch to another."""

    runs: tuple[Run, ...]
    start: int
    stop: int
    state: State | None = None  # at `start`, unless that is 0


@dataclass(frozen=True)
class Segment:
    """A stretch of one run's training, with the log points in it."""

    run: Run
    start: int
    stop: int
    outcome: Outcome
    reason: str = ""
    epochs: list[int] = field(default_factory=list)
    history: dict[str, np.ndarray] = field(default_factory=dict)  # a value per logged epoch
    weights: np.ndarray | None = None
    moments: np.ndarray | None = None  # Adam's mean and variance, [2, size], while the run can continue
    seconds: float = 0.0  # the run's share of its pack's time
    device: str = ""
    executor: str = ""


@dataclass(frozen=True)
class Progress:
    """A pack has reached an epoch. It carries segments now and then, and at the end."""

    epoch: int
    segments: list[Segment]
    metrics: dict[str, np.ndarray]  # by run, at the latest log point
