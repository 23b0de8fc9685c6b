"""A run's Jacobian from the training kernel: the same backward pass, which now keeps the points apart."""

import dataclasses

import numpy as np

from pinnsweep.executors.base import Jacobian
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.numba import kernels
from pinnsweep.executors.numba.calls import Call
from pinnsweep.executors.numba.kernels import Base
from pinnsweep.executors.numba.machine import Vectors, aligned_zeros
from pinnsweep.executors.numba.pointwise import Lane, Slot
from pinnsweep.executors.numba.products import outer_by_point
from pinnsweep.executors.numba.tiles import RESULT, TiledBatch
from pinnsweep.executors.tracing import TracedResiduals, trace_residuals
from pinnsweep.models.base import Network
from pinnsweep.models.steps import Product


class TiledJacobian(TiledBatch):
    """Each component stands in for a run, whose cotangent is 1 on that component and 0 on the others.

    A tile's result has its slopes in the unknowns, and then a row of points for each entry of each trained matrix.
    """

    def __init__(self, network: Network, batch: Batch, vectors: Vectors, positions: np.ndarray) -> None:
        self._positions, self._rows = positions, network.unknowns
        self._matrices: list[tuple[slice, slice | np.ndarray]] = []  # each one's rows there, and among the positions
        super().__init__(network, batch, vectors, trained=True)
        self._slopes = aligned_zeros((self._tiles, self._rows, self._cells * vectors.lanes), vectors.dtype)
        self.plan["gradient_bytes"] = self._slopes[0].nbytes
        self._values = np.zeros((len(positions), batch.components, self._tiles, self._slopes.shape[-1]))
        written = np.concatenate([np.arange(len(positions))[rows] for _, rows in self._matrices])
        self._has_shared_weights = len(set(written)) < len(written)

    def take(self, batch: Batch, *_: bool) -> None:
        count = batch.components
        scalars = {key: values[:1].repeat(count) for key, values in batch.scalars.items()}
        gains = np.eye(count) * batch.points / 2  # the kernel's are 2 * weights / points
        super().take(
            dataclasses.replace(batch, draw=batch.draw[:1].repeat(count), scalars=scalars, weights=gains), True, True
        )

    def at(self, weights: int) -> Jacobian:
        """`weights` is their address. The next call writes over the result."""
        batch, unknowns, lanes = self._batch, self._network.unknowns, self._vectors.lanes
        tables = self.plan[None], batch.draw[None].astype(np.int64)
        values = self._values
        by_point = values.reshape(*values.shape[:2], -1)
        for component in range(batch.components):
            kernels.visit_tiles(*tables, 0, component, weights, self._slopes.ctypes.data, True)
            if self._has_shared_weights:
                values[:, component] = 0
            for own, rows in self._matrices:
                slopes = self._slopes[:, own].swapaxes(0, 1)
                values[rows, component] = values[rows, component] + slopes if self._has_shared_weights else slopes
            if unknowns:
                by_unknown = self._slopes[:, :unknowns].reshape(-1, unknowns, lanes).swapaxes(0, 1)
                by_point[-unknowns:, component] = by_unknown.reshape(unknowns, -1)
        return Jacobian(self._positions, by_point[..., : batch.points])

    def _trace(self, batch: Batch) -> TracedResiduals:
        return trace_residuals(batch, self._network, for_jacobian=True)

    def _unknown_slot(self, index: int) -> Slot:
        return Lane(RESULT, index, self._network.unknowns)

    def _gradient_of(self, step: Product, cotangent: np.ndarray, source: np.ndarray) -> Call:
        rows, first = np.searchsorted(self._positions, step.positions.ravel()), self._rows
        self._rows += len(rows)
        is_in_a_row = (np.diff(rows) == 1).all()
        self._matrices.append((slice(first, self._rows), slice(rows[0], rows[-1] + 1) if is_in_a_row else rows))
        routine = outer_by_point(self._vectors, step.rows, step.columns, self._streams)
        return self._tiling.along_rows(
            routine, (Base.RESULT, first * self._cells * self._vectors.bytes), cotangent, source
        )
