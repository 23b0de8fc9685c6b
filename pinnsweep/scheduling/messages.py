"""What the driver and the workers say to each other."""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

from pinnsweep.training.pack import Pack, Progress


@dataclass(frozen=True)
class Job:
    number: int
    kind: str  # of worker: "cpu" or "gpu"
    pack: Pack
    deadline: float = math.inf  # when to save and stop, in seconds since 1970
    needs_gpu: bool = False  # whether it is too much for a worker whose GPU proves unusable


@dataclass(frozen=True)
class Started:
    job: int
    description: str
    memory: float


@dataclass(frozen=True)
class Report:
    job: int
    progress: Progress


@dataclass(frozen=True)
class Failed:
    job: int
    cause: Literal["input", "error", "memory", "lost", "kernel", "device"]
    message: str


@dataclass(frozen=True)
class Note:
    message: str


Event = Started | Report | Failed | Note


class Pool(Protocol):
    def expect(self, flops: float) -> None:
        """Told of the work ahead whenever there is some, and no job is under way."""

    def slots(self) -> dict[str, int]:
        """How many workers there are of each kind, as far as is known."""

    def submit(self, job: Job) -> None: ...

    def next_event(self) -> Event | None:
        """Waits, for a second at most. None means that time has passed, or that the slots have changed."""
