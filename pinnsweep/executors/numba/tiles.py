"""Lays one batch out for the kernels: its tile size, its buffers and its routines."""

import math
from collections.abc import Sequence

import numpy as np

from pinnsweep.executors.batch import Batch
from pinnsweep.executors.numba.kernels import LAYER, PLAN
from pinnsweep.executors.numba.machine import Routine, Vectors
from pinnsweep.executors.numba.pointwise import Lane, Scalar, Slot, pointwise
from pinnsweep.executors.numba.products import add_outer, product
from pinnsweep.executors.tracing import TracedResiduals, trace_residuals
from pinnsweep.models.mlp import Mlp
from pinnsweep.models.streams import derive_rules
from pinnsweep.symbolic.expression import lift, number_of, symbol
from pinnsweep.symbolic.program import Program

_CACHE_LINE = 64
_BLOCKS_PER_ROW = 15  # longer rows leave the cache; shorter ones spend their time starting loops
# The buffers of the residuals' routine, in the order in which the kernel passes them.
_COLUMNS, _SCALARS, _WEIGHTS, RESULT, _OUTPUTS = range(5)


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class TiledBatch:
    """Owns the memory and the code that `plan` and `layers` point to."""

    def __init__(self, network: Mlp, batch: Batch, vectors: Vectors, trained: bool) -> None:
        vectors = vectors.fitted_to(batch.points)
        self._network, self._batch, self._vectors, self._trained = network, batch, vectors, trained
        self._owned: list[np.ndarray | Routine] = []
        self._traced = self._trace(batch)
        self._streams = len(batch.streams)
        self._point_blocks, self._tiles = self._tile_size()
        self._cells = self._point_blocks * vectors.per_block
        self.result = aligned_zeros((self._tiles * self._cells, batch.components, vectors.lanes), vectors.dtype)
        self.plan = self._plan()
        self.layers = np.zeros((2, network.layers + 1), LAYER)
        for side, region in enumerate(batch.regions):
            self._lay_out(self.layers[side], region)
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

    def _outer_product(self, rows: int, columns: int) -> Routine:
        return add_outer(self._vectors, rows, columns)

    def _tile_size(self) -> tuple[int, int]:
        blocks = math.ceil(self._batch.points / (self._vectors.per_block * self._vectors.lanes))
        most = max(1, _BLOCKS_PER_ROW // self._streams)
        # A tile's fixed cost is about that of one more block in each row.
        size = min(range(most, 0, -1), key=lambda size: math.ceil(blocks / size) * (size * self._streams + 0.5))
        return size, math.ceil(blocks / size)

    def _own(self, target: np.ndarray | Routine) -> int:
        """Its address, which stays valid as long as this batch."""
        self._owned.append(target)
        return target.address if isinstance(target, Routine) else target.ctypes.data

    def _tile(self, rows: int) -> np.ndarray:
        return aligned_zeros((rows, self._cells, self._streams, self._vectors.lanes), self._vectors.dtype)

    def _plan(self) -> np.ndarray:
        vectors, width = self._vectors, self._network.width
        values = {
            "tiles": self._tiles,
            "sides": len(self._batch.regions),
            "point_blocks": self._point_blocks,
            "row_blocks": self._point_blocks * self._streams,
            "hidden_blocks": self._point_blocks * width,
            "stride": self._cells * self._streams * vectors.bytes,
            "result_bytes": self.result[: self._cells].nbytes,
            "integrand": self.result.ctypes.data if self._batch.pooling else 0,
            "spare": self._own(self._tile(width)),
            "other_spare": self._own(self._tile(width)),
        } | self._routines()
        return np.array(tuple(values.get(name, 0) for name in PLAN.names or ()), PLAN)

    def _slot(self, kind: str, index: int, field: int = 0, stream: int = 0) -> Slot:
        slots: dict[str, Slot] = {
            "z": Lane(0, index, self._streams),
            "kept": Lane(0, index, self._streams),
            "cotangent": Lane(1, index, self._streams),
            "column": Lane(_COLUMNS, index, self._traced.first_column + len(self._traced.fixed_columns.outputs)),
            "scalar": Scalar(_SCALARS, index),
            "unknown": Scalar(_WEIGHTS, self._network.parameters + index),
            "output": Lane(_OUTPUTS + index, stream, self._streams, field),
        }
        return slots[kind]

    def _compiled(self, program: Program, outputs: Sequence[Slot]) -> int:
        inputs = tuple((name, self._slot(*name)) for name in program.inputs)
        return self._own(pointwise(self._vectors, program, inputs, tuple(outputs)))

    def _routines(self) -> dict[str, int]:
        network, streams, count = self._network, self._streams, self._batch.components
        sides = range(len(self._batch.regions))
        routines = {
            "embed": self._embedding(),
            "residuals": self._compiled(self._traced.residuals, [Lane(RESULT, index, count) for index in range(count)]),
        }
        if self._trained:
            outputs = [self._slot("output", *cell) for cell in np.ndindex(len(sides), network.outputs, streams)]
            outputs += map(self._unknown_slot, range(network.unknowns))
            routines["cotangents"] = self._compiled(self._traced.cotangents, outputs)
        return routines

    def _embedding(self) -> int:
        """Writes the streams of the first layer's inputs that differ from point to point."""
        network, streams, values, slots = self._network, self._streams, [], []
        for side in range(len(self._batch.regions)):
            columns = {
                ("input", axis): symbol(("column", side * network.inputs + axis)) for axis in range(network.inputs)
            }
            for position, value in enumerate(network.embedding(self._batch.streams).apply(columns.get, lift(0))):
                if number_of(value) is None:
                    values.append(value)
                    slots.append(Lane(1 + side, position % streams, streams, position // streams))
        return self._compiled(Program.of(values), slots)

    def _lay_out(self, layers: np.ndarray, region: int) -> None:
        network, vectors = self._network, self._vectors
        inputs = [self._tile(columns) for _, columns in network.shapes]
        every_stream = [Lane(1, stream, self._streams) for stream in range(self._streams)]
        for tile in inputs:
            tile[-1, :, 0] = 1  # the row that meets the bias: a constant, with no derivatives
        for index, stream in enumerate(self._batch.streams):
            if sum(stream) == 1:
                inputs[0][stream.index(1), :, index] = 1
        for index, (rows, columns) in enumerate(network.shapes):
            layer, rules = layers[index], derive_rules(network.activation_of(index), self._batch.streams)
            in_place = index < network.layers and not rules.keeps_inputs
            layer["activate"] = self._compiled(rules.forward, every_stream)
            layer["offset"] = layer["gradient_offset"] = network.offsets[region, index] * vectors.dtype.itemsize
            layer["input"] = self._own(inputs[index])
            layer["output"] = self._own(inputs[index + 1] if in_place else self._tile(rows))
            layer["product"] = self._own(product(vectors, rows, columns, columns, 1))
            if self._trained:
                layer["pull"] = self._compiled(rules.backward, every_stream)
                layer["add_outer"] = self._own(self._outer_product(rows, columns))
            if self._trained and index > 0:
                layer["transposed"] = self._own(product(vectors, columns - 1, rows, 1, columns))
