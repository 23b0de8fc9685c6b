"""The Numba executor. It trains a pack's runs one after another, so a run is bitwise the same in any pack."""

import math
from collections.abc import Sequence

import numpy as np

from pinnsweep.models.adam import State, adam_update
from pinnsweep.models.batch import Batch
from pinnsweep.models.cpu import kernels
from pinnsweep.models.cpu.machine import VECTORS_PER_BLOCK, Routine, Vectors, host_vectors
from pinnsweep.models.cpu.pointwise import Lane, Scalar, pointwise
from pinnsweep.models.cpu.tiles import TiledBatch, aligned_zeros
from pinnsweep.models.executor import Executor
from pinnsweep.models.network import Network
from pinnsweep.symbolic.expression import symbol
from pinnsweep.symbolic.program import Program


def _adam_routine(vectors: Vectors) -> Routine:
    """It also clears the gradient for the next step."""
    arrays = tuple(Lane(buffer) for buffer in range(4))
    inputs = tuple(enumerate((*arrays, Scalar(4, 0), Scalar(4, 1))))
    program = Program.of([*adam_update(*(symbol(name) for name, _ in inputs)), 0])
    return pointwise(vectors, program, inputs, arrays)


class NumbaExecutor(Executor):
    name = "numba"

    def __init__(
        self,
        network: Network,
        batches: Sequence[Batch],
        trained: int,
        state: State,
        device: str = "cpu",
        vectors: Vectors | None = None,
    ) -> None:
        self._vectors = vectors = vectors or host_vectors(state.weights.dtype)
        self._batches, self._trained, self._size = batches, trained, network.size
        self._tiled = [TiledBatch(network, batch, vectors, index < trained) for index, batch in enumerate(batches)]
        self._tables = (
            np.stack([tiled.plan for tiled in self._tiled]),
            np.stack([tiled.layers for tiled in self._tiled]),
            np.stack([batch.draw for batch in batches]).astype(np.int64),
        )
        block = VECTORS_PER_BLOCK * vectors.lanes
        self._blocks = math.ceil(network.size / block)
        self._state = aligned_zeros((len(state.weights), 3, self._blocks * block), vectors.dtype)
        for index, values in enumerate((state.weights, state.mean, state.variance)):
            self._state[:, index, : network.size] = values
        rows = np.arange(3 * len(self._state)).reshape(-1, 3)
        self._addresses = self._state.ctypes.data + rows * self._state[0, 0].nbytes
        self._gradient = aligned_zeros(self._state.shape[2:], vectors.dtype)

    def _visit(self, batch: int, run: int, result: np.ndarray, training: bool) -> None:
        kernels.visit_tiles(*self._tables, batch, run, self._addresses[run, 0], result.ctypes.data, training)

    def residuals(self, batch: int) -> np.ndarray:
        result, runs = self._tiled[batch].result, []
        for run in range(len(self._state)):
            self._visit(batch, run, result, False)
            runs.append(np.concatenate(result, axis=1)[:, : self._batches[batch].points])
        return np.stack(runs)

    def norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        result = self._tiled[batch].result
        squares, largest = np.empty((2, len(self._state), result.shape[1]))
        for run in range(len(self._state)):
            self._visit(batch, run, result, False)
            kernels.add_norms(result.astype(float, copy=False), self._batches[batch].points, squares[run], largest[run])
        return squares, largest

    def gradient(self) -> np.ndarray:
        gradient = np.zeros((len(self._state), self._size), self._vectors.dtype)
        for run, batch in np.ndindex(len(gradient), self._trained):
            self._visit(batch, run, gradient[run], True)
        return gradient

    def advance(self, schedule: np.ndarray, active: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            rates = np.ascontiguousarray(schedule.swapaxes(0, 1), self._vectors.dtype)
        starts = rates.ctypes.data + np.arange(len(rates)) * rates[0].nbytes
        ranges = np.stack([starts, starts + rates[0].nbytes, np.full_like(starts, rates[0, 0].nbytes)], axis=1)
        plans, layers, draws = self._tables
        kernels.train(
            plans[: self._trained],
            layers,
            draws,
            np.flatnonzero(active),
            self._addresses,
            self._gradient.ctypes.data,
            ranges,
            _adam_routine(self._vectors).address,
            self._blocks,
        )

    def load(self, weights: np.ndarray) -> None:
        self._state[:, 0, : self._size] = weights

    def state(self) -> State:
        return State(*self._state[:, :, : self._size].swapaxes(0, 1).copy())
