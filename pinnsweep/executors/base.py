"""What every executor can do."""

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.executors.batch import Batch
from pinnsweep.models.base import Network


class Unsupported(Exception):
    """This executor cannot hold the shape; the next best one can."""


class KernelCrash(RuntimeError):
    """A compiled kernel has failed on the GPU, which this process can no longer use. It will not be chosen again."""


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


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
    values: np.ndarray  # [positions, components, rows]


class Executor(abc.ABC):
    """Holds the state of a pack. The first `trained` batches make up the loss; the others only score it."""

    name: str
    refusals = ""  # why no faster one was chosen

    def __init__(
        self, network: Network, batches: Sequence[Batch], trained: int, state: State, device: str = "cpu"
    ) -> None:
        self.network, self.batches, self.trained = network, list(batches), trained
        self._integrals: list[list[int]] = []  # the batches of each
        for index, pooling in enumerate(batch.pooling for batch in batches):
            if pooling:
                self._integrals += [[]] * pooling.is_first
                self._integrals[-1].append(index)
        self.trained_integrals = [members for members in self._integrals if members[0] < trained]

    def prove(self) -> None:  # noqa: B027
        """Raises Unsupported if its results are wrong on this device."""

    def residuals(self, batch: int) -> np.ndarray:
        """[runs, components, rows]."""
        if not self.batches[batch].pooling:
            return self._pointwise(batch)
        return np.sum([self._pooled(each, self._pointwise(each)) for each in self._members(batch)], axis=0)

    def integral_gains(self, members: Sequence[int]) -> np.ndarray:
        """For each run: the loss's slope in one of an integral's totals, over that total."""
        return 2 * np.sum([self.batches[each].weights[:, 0] / self.batches[each].rows for each in members], axis=0)

    @abc.abstractmethod
    def gradient(self) -> np.ndarray:
        """The gradient of each run's loss: [runs, size]."""

    def loss(self, batches: Iterable[int]) -> np.ndarray:
        """What these add to each run's."""
        return np.sum([(self.batches[each].weights * self.norms(each)[0]).sum(1) for each in batches], axis=0)

    def loss_and_gradient(self) -> tuple[np.ndarray, np.ndarray]:
        return self.loss(range(self.trained)), self.gradient()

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
        if not self.batches[batch].pooling:
            return self._jacobian(batch)
        parts = {each: self._jacobian(each) for each in self._members(batch)}
        positions = np.unique(np.concatenate([own.positions for own in parts.values()]))
        values = np.zeros((len(positions), 1, self.batches[batch].rows))
        for each, own in parts.items():
            values[np.searchsorted(positions, own.positions)] += self._pooled(each, own.values)
        return Jacobian(positions, values)

    def update(self, index: int, batch: Batch) -> None:
        """Take other points, or other weights of terms and points, for the same function. Nothing is compiled again."""
        old = self.batches[index]
        if (batch.points, batch.weights.shape) != (old.points, old.weights.shape):
            raise ValueError("a batch must keep its numbers of runs, components and points")
        self.batches[index] = batch
        self._update(index, not batch.has_points_of(old), not batch.has_scalars_of(old))

    def update_all(self, batches: Sequence[Batch]) -> None:
        """Of the first batches."""
        for index, batch in enumerate(batches):
            self.update(index, batch)

    def norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean square, by the points' weights, and the largest magnitude, in float64: [runs, components] each."""
        held = self.batches[batch]
        if held.point_weights is None and not held.pooling:
            return self._norms(batch)
        residuals = self.residuals(batch).astype(float)
        weights = 1 if held.point_weights is None else held.point_weights[held.draw, None]
        return (weights * residuals**2).mean(-1), abs(residuals).max(-1)

    @abc.abstractmethod
    def _pointwise(self, batch: int) -> np.ndarray:
        """[runs, components, points]."""

    def _jacobian(self, batch: int) -> Jacobian:
        """Of the pointwise residuals."""
        raise NotImplementedError

    def _members(self, batch: int) -> list[int]:
        return next(members for members in self._integrals if batch in members)

    def _pooled(self, batch: int, values: np.ndarray) -> np.ndarray:
        pooling = self.batches[batch].pooling
        assert pooling
        return (values * pooling.weights).reshape(*values.shape[:-1], pooling.rows, -1).sum(-1)

    @abc.abstractmethod
    def _update(self, index: int, has_new_points: bool, has_new_scalars: bool) -> None:
        """Which draw each run takes may have changed in any case."""

    @abc.abstractmethod
    def _norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]: ...

    def _positions(self, batch: int) -> np.ndarray:
        network = self.network
        own = [network.parameters_of(region) for region in self.batches[batch].regions]
        return np.unique(np.concatenate([*own, np.arange(network.parameters, network.size)]))
