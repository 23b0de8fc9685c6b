"""The Numba executor. It trains a pack's runs one after another, so a run is bitwise the same in any pack."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from pinnsweep.executors.base import Executor, Jacobian, State, Unsupported, UpdateRule
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.numba import kernels
from pinnsweep.executors.numba.calls import Call, table_of
from pinnsweep.executors.numba.jacobian import TiledJacobian
from pinnsweep.executors.numba.kernels import Base
from pinnsweep.executors.numba.machine import Routine, Vectors, aligned_zeros, host_vectors
from pinnsweep.executors.numba.pointwise import Lane, Scalar, pointwise
from pinnsweep.executors.numba.pooling import pooling_tables
from pinnsweep.executors.numba.tiles import TiledBatch
from pinnsweep.models.base import Network
from pinnsweep.symbolic.expression import symbol
from pinnsweep.symbolic.program import Program


@functools.cache
def _update_routine(vectors: Vectors, rule: UpdateRule, rows: tuple[int, ...], coefficients: int) -> Routine:
    """It takes a run's state, its gradient and the coefficients, and also clears the gradient for the next step."""
    arrays = (*(Lane(0, row=row) for row in rows), Lane(1))
    inputs = tuple(enumerate((*arrays, *(Scalar(2, position) for position in range(coefficients)))))
    program = Program.of([*rule.apply(*(symbol(name) for name, _ in inputs)), 0])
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
        if not network.steps(0):
            raise Unsupported("the network is not made of linear and pointwise steps")
        super().__init__(network, batches, trained, state, device)
        self._vectors = vectors = vectors or host_vectors(state.weights.dtype)
        self._tiled = [TiledBatch(network, batch, vectors, index < trained) for index, batch in enumerate(batches)]
        self._jacobians: dict[int, TiledJacobian] = {}
        self._update_calls: dict[UpdateRule, np.ndarray] = {}
        self._plans = np.stack([tiled.plan for tiled in self._tiled])
        self._draws = np.stack([batch.draw for batch in batches]).astype(np.int64)
        block, self._names = vectors.per_block * vectors.lanes, list(state.named)
        self._blocks = math.ceil((network.size + 1) / block)  # with room for the loss
        self._has_loss = False
        # For each run, a row of weights and one for each named array.
        self._state = aligned_zeros((len(state.weights), 1 + len(self._names), self._blocks * block), vectors.dtype)
        for row, values in enumerate((state.weights, *state.named.values())):
            self._state[:, row, : network.size] = values
        self._addresses = self._state.ctypes.data + np.arange(len(self._state)) * self._state[0].nbytes
        self._gradient = aligned_zeros(self._state.shape[2:], vectors.dtype)
        self._lay_out_integrals()

    def prove(self) -> None:
        """It only has the training loop compiled, or loaded."""
        if self._names:
            tables = self._plans, self._draws, np.zeros(0, np.int64), self._addresses
            kernels.train(*tables, 0, (0, 0, 0), 0, self._pooling)

    def _lay_out_integrals(self) -> None:
        self._pooling = *pooling_tables(self, self._tiled, len(self._state)), self._vectors.dtype == np.float32

    def _visit(self, batch: int, run: int, result: np.ndarray, training: bool) -> None:
        kernels.visit_tiles(self._plans, self._draws, batch, run, self._addresses[run], result.ctypes.data, training)

    def _pointwise(self, batch: int) -> np.ndarray:
        result, runs = self._tiled[batch].result, []
        for run in range(len(self._state)):
            self._visit(batch, run, result, False)
            runs.append(result.swapaxes(0, 1).reshape(result.shape[1], -1)[:, : self.batches[batch].points].copy())
        return np.stack(runs)

    def _norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        result = self._tiled[batch].result
        squares, largest = np.empty((2, len(self._state), result.shape[1]))
        for run in range(len(self._state)):
            self._visit(batch, run, result, False)
            kernels.add_norms(result.astype(float, copy=False), self.batches[batch].points, squares[run], largest[run])
        return squares, largest

    def gradient(self) -> np.ndarray:
        return self._gradient_and_loss()[:, :-1]

    def loss_and_gradient(self) -> tuple[np.ndarray, np.ndarray]:
        """In one pass. Adam has no use for the loss, so it is compiled in only when it is first asked for."""
        for tiled in () if self._has_loss else self._tiled[: self.trained]:
            tiled.add_loss()
        self._has_loss, both = True, self._gradient_and_loss()
        return both[:, -1] + self.loss(itertools.chain(*self.trained_integrals)), both[:, :-1]

    def _gradient_and_loss(self) -> np.ndarray:
        gradient = np.zeros((len(self._state), self.network.size + 1), self._vectors.dtype)
        for run, batch in itertools.product(range(len(gradient)), range(self.trained)):
            if not batch and self.trained_integrals:
                tables = self._plans[: self.trained], self._draws
                kernels.seed_integrals(*tables, run, self._addresses[run], self._pooling)
            self._visit(batch, run, gradient[run], True)
        return gradient

    def _jacobian(self, batch: int) -> Jacobian:
        if batch not in self._jacobians:
            self._jacobians[batch] = TiledJacobian(
                self.network, self.batches[batch], self._vectors, self._positions(batch)
            )
        return self._jacobians[batch].at(self._addresses[0])

    def advance(self, rule: UpdateRule, coefficients: np.ndarray, active: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            by_run = np.ascontiguousarray(coefficients.swapaxes(0, 1), self._vectors.dtype)
        if rule not in self._update_calls:
            rows = (0, *(1 + self._names.index(name) for name in rule.named))
            routine = _update_routine(self._vectors, rule, rows, by_run.shape[2])
            addresses = [(base, 0) for base in (Base.WEIGHTS, Base.RESULT, Base.SCALARS)]
            self._update_calls[rule] = table_of([Call(routine, self._blocks, self._gradient.nbytes, addresses)])
        kernels.train(
            self._plans[: self.trained],
            self._draws,
            np.flatnonzero(active),
            self._addresses,
            self._gradient.ctypes.data,
            (by_run.ctypes.data, by_run.shape[1], by_run[0, 0].nbytes),
            self._update_calls[rule].ctypes.data,
            self._pooling,
        )

    def load(self, weights: np.ndarray) -> None:
        self._state[:, 0, : self.network.size] = weights

    def state(self) -> State:
        weights, *named = self._state[:, :, : self.network.size].swapaxes(0, 1).copy()
        return State(weights, dict(zip(self._names, named)))

    def _update(self, index: int, has_new_points: bool, has_new_scalars: bool) -> None:
        batch = self.batches[index]
        self._draws[index] = batch.draw
        if has_new_points or has_new_scalars:
            self._tiled[index].take(batch, has_new_points, has_new_scalars)
            self._plans[index] = self._tiled[index].plan
        if batch.pooling and has_new_scalars:
            self._lay_out_integrals()
        if index in self._jacobians:
            self._jacobians[index].take(batch)
