"""What every executor can do, and the choice between them."""

import abc
from collections.abc import Sequence

import numpy as np

from pinnsweep.models.adam import State
from pinnsweep.models.batch import Batch
from pinnsweep.models.network import Network


class Unsupported(Exception):
    """This executor cannot hold the shape; the next best one can."""


class Executor(abc.ABC):
    """Holds the state of a pack. The first `trained` batches make up the loss; the others only score it."""

    name: str

    @abc.abstractmethod
    def __init__(
        self, network: Network, batches: Sequence[Batch], trained: int, state: State, device: str = "cpu"
    ) -> None: ...

    @abc.abstractmethod
    def residuals(self, batch: int) -> np.ndarray:
        """[runs, residuals, points]."""

    @abc.abstractmethod
    def gradient(self) -> np.ndarray:
        """The gradient of each run's loss: [runs, size]."""

    @abc.abstractmethod
    def advance(self, schedule: np.ndarray, active: np.ndarray) -> None:
        """Take the Adam steps of `adam_schedule`. Runs that are not active may be skipped."""

    @abc.abstractmethod
    def load(self, weights: np.ndarray) -> None:
        """Replace the weights: [runs, size]."""

    @abc.abstractmethod
    def state(self) -> State: ...

    @abc.abstractmethod
    def norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean square and the largest magnitude of each residual, in float64: [runs, residuals] each."""
