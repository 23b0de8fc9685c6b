"""A run's Jacobian from the training kernel: the same backward pass, which now keeps the points apart."""

import dataclasses

import numpy as np

from pinnsweep.executors.base import Jacobian
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.numba import kernels
from pinnsweep.executors.numba.machine import Routine, Vectors
from pinnsweep.executors.numba.pointwise import Lane, Slot
from pinnsweep.executors.numba.products import outer_by_point
from pinnsweep.executors.numba.tiles import RESULT, TiledBatch, aligned_zeros
from pinnsweep.executors.tracing import TracedResiduals, trace_residuals
from pinnsweep.models.mlp import Mlp


class TiledJacobian(TiledBatch):
    """Each component stands in for a run, whose cotangent is 1 on that component and 0 on the others.

    A tile's result has its slopes in the unknowns, and then, for each side, a row of points for each parameter.
    """

    def __init__(self, network: Mlp, batch: Batch, vectors: Vectors, positions: np.ndarray) -> None:
        super().__init__(network, batch, vectors, trained=True)
        self._positions = positions
        own = [network.parameters_of(region) for region in batch.regions]
        self._rows_of_sides = [np.searchsorted(positions, each) for each in own]
        rows = network.unknowns + sum(map(len, own))
        self._slopes = aligned_zeros((self._tiles, rows, self._cells * vectors.lanes), vectors.dtype)
        self.plan["gradient_bytes"] = self._slopes[0].nbytes
        row = network.unknowns
        for side in range(len(own)):
            for index, (outputs, inputs) in enumerate(network.shapes):
                self.layers[side, index]["gradient_offset"] = row * self._slopes[0, 0].nbytes
                row += outputs * inputs

    def take(self, batch: Batch, *_: bool) -> None:
        count = batch.components
        scalars = {key: values[:1].repeat(count) for key, values in batch.scalars.items()}
        gains = np.eye(count) * batch.points / 2  # the kernel's are 2 * weights / points
        super().take(
            dataclasses.replace(batch, draw=batch.draw[:1].repeat(count), scalars=scalars, weights=gains), True, True
        )

    def at(self, weights: int) -> Jacobian:
        """`weights` is their address."""
        batch, unknowns, lanes = self._batch, self._network.unknowns, self._vectors.lanes
        tables = self.plan[None], self.layers[None], batch.draw[None].astype(np.int64)
        values = np.zeros((len(self._positions), batch.components, batch.points))
        for component in range(batch.components):
            kernels.visit_tiles(*tables, 0, component, weights, self._slopes.ctypes.data, True)
            by_row = self._slopes[:, unknowns:].swapaxes(0, 1).reshape(self._slopes.shape[1] - unknowns, -1)
            for rows, side in zip(self._rows_of_sides, np.split(by_row[:, : batch.points], len(batch.regions))):
                values[rows if len(rows) < len(values) - unknowns else slice(len(rows)), component] += side
            if unknowns:
                by_unknown = self._slopes[:, :unknowns].reshape(-1, unknowns, lanes).swapaxes(0, 1)
                values[-unknowns:, component] = by_unknown.reshape(unknowns, -1)[:, : batch.points]
        return Jacobian(self._positions, values)

    def _trace(self, batch: Batch) -> TracedResiduals:
        return trace_residuals(batch, self._network, for_jacobian=True)

    def _unknown_slot(self, index: int) -> Slot:
        return Lane(RESULT, index, self._network.unknowns)

    def _outer_product(self, rows: int, columns: int) -> Routine:
        return outer_by_point(self._vectors, rows, columns, self._streams)
