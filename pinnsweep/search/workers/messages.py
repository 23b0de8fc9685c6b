"""What the driver and the workers say to each other."""

from dataclasses import dataclass
from typing import Literal, Protocol

from pinnsweep.training.pack import Pack, Progress


@dataclass(frozen=True)
class Job:
    number: int
    kind: str  # of worker: "cpu" or "gpu"
    pack: Pack


@dataclass(frozen=True)
class Started:
    job: int
    description: str
    memory: float


@dataclass(frozen=True)
class Report:
    job: int
    progress: Progress
    last: bool


@dataclass(frozen=True)
class Failed:
    job: int
    cause: Literal["input", "error", "memory", "lost"]
    message: str


Event = Started | Report | Failed


class Pool(Protocol):
    def slots(self) -> dict[str, int]:
        """How many workers there are of each kind. The first call starts them."""

    def submit(self, job: Job) -> None: ...

    def next_event(self) -> Event | None:
        """Waits. None means that the slots may have changed."""
