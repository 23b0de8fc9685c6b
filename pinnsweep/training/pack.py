"""What goes to a worker, and what comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pinnsweep.executors.base import State
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.formulation import Case
from pinnsweep.settings import Run

Outcome = Literal["paused", "finished", "diverged", "failed", "probe", "lost"]


@dataclass(frozen=True)
class Pack:
    """Runs of one shape, to be trained from one epoch to another."""

    runs: tuple[Run, ...]
    start: int
    stop: int
    state: State | None = None  # at `start`, unless that is 0; for runs with a parent, the parent's
    scalings: Mapping[Case, Scaling] = field(default_factory=dict)  # any that it lacks are found by the worker
    is_estimated: bool = False  # whether each run gets an error estimate at `stop`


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
    state: Mapping[str, np.ndarray] = field(default_factory=dict)  # the optimiser's, while the run can continue
    seconds: float = 0.0  # the run's share of its pack's time
    device: str = ""
    executor: str = ""
    estimate: ErrorEstimate | None = None  # at `stop`
    refusals: str = ""  # why it had no faster executor; shown, and not stored


@dataclass(frozen=True)
class Progress:
    """How far a pack has come. It carries segments now and then, and at the end."""

    share: float  # of its work
    segments: list[Segment]
    metrics: dict[str, np.ndarray]  # by run, at the latest log point
    last: bool = False
