"""What every executor can do."""

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.executors.batch import Batch
from pinnsweep.models.base import Network


class Unsupported(Exception):
    """This executor cannot hold the shape; the next best one can."""


@dataclass(frozen=True)
class State:
    """All that training changes. Each array has a row for each run."""

    weights: np.ndarray
    named: Mapping[str, np.ndarray] = field(default_factory=dict)  # the optimiser's own, such as Adam's moments


@dataclass(frozen=True)
class UpdateRule:
    """A step that treats each weight alone, which an executor can fuse with the gradient.

    `apply(weights, *named, gradient, *coefficients)` returns the new weights and named arrays.
    """

    apply: Callable[..., Sequence[Any]]
    named: tuple[str, ...]


class Jacobian(NamedTuple):
    """Of one run's residuals, unweighted, in those weights that they depend on."""

    positions: np.ndarray  # ascending
    values: np.ndarray  # [positions, components, points]


class Executor(abc.ABC):
    """Holds the state of a pack. The first `trained` batches make up the loss; the others only score it."""

    name: str

    def __init__(
        self, network: Network, batches: Sequence[Batch], trained: int, state: State, device: str = "cpu"
    ) -> None:
        self.network, self.batches, self.trained = network, list(batches), trained

    @abc.abstractmethod
    def residuals(self, batch: int) -> np.ndarray:
        """[runs, components, points]."""

    @abc.abstractmethod
    def gradient(self) -> np.ndarray:
        """The gradient of each run's loss: [runs, size]."""

    @abc.abstractmethod
    def advance(self, rule: UpdateRule, coefficients: np.ndarray, active: np.ndarray) -> None:
        """A step for each row of coefficients [steps, runs, count]. Runs that are not active may be skipped."""

    @abc.abstractmethod
    def load(self, weights: np.ndarray) -> None:
        """Replace the weights: [runs, size]."""

    @abc.abstractmethod
    def state(self) -> State: ...

    def jacobian(self, batch: int) -> Jacobian:
        """Of the first run. Only the executors that finishes use have one."""
        raise NotImplementedError

    def update(self, index: int, batch: Batch) -> None:
        """Take other points, or other weights of terms and points, for the same function. Nothing is compiled again."""
        old = self.batches[index]
        if (batch.points, batch.weights.shape) != (old.points, old.weights.shape):
            raise ValueError("a batch must keep its numbers of runs, components and points")
        self.batches[index] = batch
        self._update(index, not batch.has_points_of(old), not batch.has_scalars_of(old))

    def norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean square, by the points' weights, and the largest magnitude, in float64: [runs, components] each."""
        held = self.batches[batch]
        if held.point_weights is None:
            return self._norms(batch)
        residuals = self.residuals(batch).astype(float)
        return (held.point_weights[held.draw, None] * residuals**2).mean(-1), abs(residuals).max(-1)

    @abc.abstractmethod
    def _update(self, index: int, has_new_points: bool, has_new_scalars: bool) -> None:
        """Which draw each run takes may have changed in any case."""

    @abc.abstractmethod
    def _norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]: ...

    def _positions(self, batch: int) -> np.ndarray:
        network = self.network
        own = [network.parameters_of(region) for region in self.batches[batch].regions]
        return np.unique(np.concatenate([*own, np.arange(network.parameters, network.size)]))
