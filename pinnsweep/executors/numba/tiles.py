"""Lays one batch out for the kernels: its tile size, its buffers and its calls."""

import math
from collections.abc import Sequence

import numpy as np

from pinnsweep.executors.batch import Batch
from pinnsweep.executors.numba.calls import Address, Call, Passes, Tiling, table_of
from pinnsweep.executors.numba.kernels import PLAN, Base
from pinnsweep.executors.numba.machine import Vectors, aligned_zeros
from pinnsweep.executors.numba.pointwise import Lane, Scalar, Slot, pointwise
from pinnsweep.executors.tracing import TracedResiduals, trace_residuals
from pinnsweep.models.base import Network
from pinnsweep.models.steps import Product
from pinnsweep.symbolic.expression import lift, number_of, symbol
from pinnsweep.symbolic.program import Program

_BLOCKS_PER_ROW = 15  # longer rows leave the cache; shorter ones spend their time starting loops
# The buffers of the routines before and after the network. A tile for each side comes last.
_COLUMNS, _SCALARS, _WEIGHTS, RESULT, _SIDES = range(5)
_BASES: list[Address] = [(base, 0) for base in (Base.COLUMNS, Base.SCALARS, Base.WEIGHTS, Base.RESULT)]


class TiledBatch:
    """Owns the memory and the code that `plan` points to."""

    def __init__(self, network: Network, batch: Batch, vectors: Vectors, trained: bool) -> None:
        vectors = vectors.fitted_to(batch.points)
        self._network, self._batch, self._vectors = network, batch, vectors
        self._traced, self._streams = self._trace(batch), len(batch.streams)
        point_blocks, self._tiles = self._tile_size()
        self._tiling = Tiling(vectors, batch.streams, point_blocks)
        self._cells = self._tiling.cells
        self.result = aligned_zeros((self._tiles * self._cells, batch.components, vectors.lanes), vectors.dtype)
        self._sides = [Passes(network.steps(region), network.features, self._tiling) for region in batch.regions]
        forward = [self._embedding(), *(call for side in self._sides for call in side.forward())]
        self._calls = {
            "scoring": [*forward, self._residuals()],
            "training": [*forward, *self._backward()] if trained else [],
        }
        self._tables = {name: table_of(calls) for name, calls in self._calls.items()}
        self.plan = np.zeros((), PLAN)
        for name, table in self._tables.items():
            self.plan[name], self.plan[f"{name}_calls"] = table.ctypes.data, len(table)
        self.plan["tiles"], self.plan["result_bytes"] = self._tiles, self.result[: self._cells].nbytes
        self.plan["integrand"] = self.result.ctypes.data if batch.pooling else 0
        self.take(batch, True, True)

    def take(self, batch: Batch, has_new_points: bool, has_new_scalars: bool) -> None:
        self._batch, vectors = batch, self._vectors
        if has_new_points:
            table = self._traced.columns(batch, len(self.result) * vectors.lanes, vectors.dtype)
            self._columns = aligned_zeros((len(table), len(self.result), table.shape[1], vectors.lanes), vectors.dtype)
            self._columns[:] = table.reshape(*table.shape[:2], -1, vectors.lanes).swapaxes(1, 2)
            self.plan["columns"], self.plan["draw_bytes"] = self._columns.ctypes.data, self._columns[0].nbytes
            self.plan["tile_bytes"] = self._columns[0, : self._cells].nbytes
        if has_new_scalars:
            self._scalars = self._traced.scalars(batch, vectors.dtype)
            self.plan["scalars"], self.plan["scalar_bytes"] = self._scalars.ctypes.data, self._scalars[0].nbytes

    def add_loss(self) -> None:
        """From now on, training adds the loss to the number that follows the gradient."""
        loss, at = Scalar(RESULT, self._network.size), len(self._calls["scoring"]) - 1
        call = self._at_each_point(self._traced.loss_and_cotangents, [loss, *self._cotangent_slots()])
        self._calls["training"][at], self._tables["training"][at] = call, table_of([call])[0]

    def places_of_points(self) -> tuple[np.ndarray, np.ndarray]:
        """For each point of an integral: the address of its residual, and the offset of its seed in a draw."""
        cells, lanes = np.divmod(np.arange(self._batch.points), self._vectors.lanes)
        _, by_cell, by_column, by_lane = self._columns.strides
        seeds = cells * by_cell + self._traced.first_column * by_column + lanes * by_lane
        return self.result.ctypes.data + cells * self.result.strides[0] + lanes * by_lane, seeds

    def _trace(self, batch: Batch) -> TracedResiduals:
        return trace_residuals(batch, self._network)

    def _unknown_slot(self, index: int) -> Slot:
        """Where its cotangent goes."""
        return Scalar(RESULT, self._network.parameters + index)

    def _gradient_of(self, step: Product, cotangent: np.ndarray, source: np.ndarray) -> Call:
        return self._tiling.gradient_of(step, cotangent, source)

    def _tile_size(self) -> tuple[int, int]:
        blocks = math.ceil(self._batch.points / (self._vectors.per_block * self._vectors.lanes))
        most = max(1, _BLOCKS_PER_ROW // self._streams)
        # A tile's fixed cost is about that of one more block in each row.
        size = min(range(most, 0, -1), key=lambda size: math.ceil(blocks / size) * (size * self._streams + 0.5))
        return size, math.ceil(blocks / size)

    def _slot(self, kind: str, index: int, row: int = 0, stream: int = 0) -> Slot:
        slots: dict[str, Slot] = {
            "column": Lane(_COLUMNS, index, self._traced.first_column + len(self._traced.fixed_columns.outputs)),
            "scalar": Scalar(_SCALARS, index),
            "unknown": Scalar(_WEIGHTS, self._network.parameters + index),
            "output": Lane(_SIDES + index, stream, self._streams, row),
        }
        return slots[kind]

    def _at_each_point(self, program: Program, outputs: Sequence[Slot], value: int = -1) -> Call:
        inputs = tuple((name, self._slot(*name)) for name in program.inputs)
        routine, tiles = (
            pointwise(self._vectors, program, inputs, tuple(outputs)),
            [side.values[value] for side in self._sides],
        )
        return Call(routine, self._tiling.point_blocks, self._tiling.stride, [*_BASES, *tiles])

    def _residuals(self) -> Call:
        count = self._batch.components
        return self._at_each_point(self._traced.residuals, [Lane(RESULT, index, count) for index in range(count)])

    def _cotangent_slots(self) -> list[Slot]:
        cells = np.ndindex(len(self._sides), self._network.outputs, self._streams)
        return [
            *(self._slot("output", *cell) for cell in cells),
            *map(self._unknown_slot, range(self._network.unknowns)),
        ]

    def _backward(self) -> list[Call]:
        back = [call for side in self._sides for call in side.backward(self._gradient_of)]
        return [self._at_each_point(self._traced.cotangents, self._cotangent_slots()), *back]

    def _embedding(self) -> Call:
        """Writes the streams of the features that differ from point to point. The others are written now."""
        network, values, slots = self._network, [], []
        for number, side in enumerate(self._sides):
            columns = {
                ("input", axis): symbol(("column", number * network.inputs + axis)) for axis in range(network.inputs)
            }
            for position, value in enumerate(network.embedding(self._batch.streams).apply(columns.get, lift(0))):
                feature, stream = divmod(position, self._streams)
                if (constant := number_of(value)) is None:
                    values.append(value)
                    slots.append(self._slot("output", number, feature, stream))
                else:
                    side.values[0][feature, :, stream] = constant
        return self._at_each_point(Program.of(values), slots, 0)
