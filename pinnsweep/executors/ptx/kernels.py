"""The whole-network kernel: a warp takes 16 points and all their streams forward, through the residuals and back.

A block's warps share a run's weights. Its blocks stay on the GPU, and divide all runs' tiles evenly among them. Each
adds to a slice of the gradient that no other block has, so sums always come in one order and a run can be repeated.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pinnsweep.executors.layout import aligned
from pinnsweep.executors.ptx.assembly import LANES, Assembler, Code, Number, Pointer, Register, Whole
from pinnsweep.executors.ptx.blocks import FEATURES, POINTS, VALUES, LayerBlocks, Tile, blocks_of, value_position
from pinnsweep.executors.ptx.formulas import evaluate
from pinnsweep.executors.ptx.products import Products, Quad
from pinnsweep.models.streams import Rules
from pinnsweep.symbolic.program import Program

_POINTERS = ("weights", "result", "columns", "scalars", "draws", "offsets", "stash")
_SIZES = ("layers", "size", "tiles", "share", "extra", "slices", "pitch")


@dataclass(frozen=True)
class Shape:
    """All that the kernel's text depends on. The depth is not among it."""

    inputs: int
    features: int  # that the first layer reads
    width: int
    outputs: int
    unknowns: int
    streams: int
    sides: int
    columns: int
    scalars: int
    embedding: Program
    first_rules: Rules
    rules: Rules
    head: Program  # gives cotangents if training, and otherwise residuals
    training: bool
    is_rounded: bool
    warps: int
    options: frozenset[str] = frozenset()

    @property
    def kept(self) -> int:
        """The numbers that a block keeps of each layer, for the way back."""
        return self.warps * self.streams * blocks_of(self.width) * VALUES


@functools.cache
def network_kernel(shape: Shape, capability: int) -> Code:
    """If training, it adds the gradient to result [runs, slices, size]; otherwise it writes the residuals there."""
    code = Assembler(capability, _POINTERS, _SIZES)
    writer, share, extra = _Writer(code, shape), code.sizes["share"], code.sizes["extra"]
    start, stop = (block * share + code.value("min.s32", block, extra) for block in (code.block, code.block + 1))
    for tile in code.range(start, stop):
        writer.visit(tile // code.sizes["tiles"], tile % code.sizes["tiles"])
    return code.finished(shape.warps * LANES)


class _Writer:
    def __init__(self, code: Assembler, shape: Shape) -> None:
        self._code, self._shape, self._layers = code, shape, code.sizes["layers"]
        self._products = Products(code, shape.streams, shape.is_rounded, shape.options)
        self._warp, self._point = code.thread // LANES, code.thread % POINTS
        sizes = (shape.features, shape.width, shape.width, shape.outputs)
        self._first, self._hidden, self._last = (LayerBlocks.of(b, a) for a, b in itertools.pairwise(sizes))
        self._largest = max(self._first.size, self._hidden.size, self._last.size)
        self._staged = code.shared(2 * self._largest)  # one layer's weights are used while the next one's arrive
        blocks = blocks_of(max(sizes))
        tile = shape.streams * blocks * VALUES
        # A warp's current values. Once they are spent, its part of the gradient passes through the same place.
        self._spacing = max(tile, self._largest, aligned(shape.unknowns)) if shape.training else tile
        self._all_current = code.shared(shape.warps * self._spacing)
        self._current = Tile(self._all_current.row(self._warp, self._spacing), blocks)
        if shape.training:
            self._recalled = Tile(code.shared(shape.warps * tile).row(self._warp, tile), blocks)

    def visit(self, run: Register, tile: Register) -> None:
        code, shape, pointers, sizes = self._code, self._shape, self._code.pointers, self._code.sizes
        self._weights = pointers["weights"].row(run, sizes["size"])
        self._padded = sizes["tiles"] * (shape.warps * POINTS)
        point = (tile * shape.warps + self._warp) * POINTS + self._point
        draw = pointers["draws"].row(run, 2).number()  # the low half of 64 bits
        self._columns = pointers["columns"].row(draw * shape.columns, self._padded) + point
        outputs = [self._forward(side) for side in range(shape.sides)]
        tables = {
            "scalar": pointers["scalars"].row(run, shape.scalars),
            "unknown": self._weights + (sizes["size"] - aligned(shape.unknowns)),
        }

        def read(name: tuple[Any, ...]) -> Register:
            kind, index, *rest = name
            if kind == "output":
                return outputs[index][rest[0] * shape.streams + rest[1]]
            return self._column(index) if kind == "column" else (tables[kind] + index).number()

        values, result = evaluate(code, shape.head, read), pointers["result"].row(run, sizes["pitch"])
        if not shape.training:
            for index, value in enumerate(values):
                (result.row(self._padded, index) + point).store([value])
            return
        self._gradient = result.row(code.block % sizes["slices"], sizes["size"])
        count = shape.outputs * shape.streams
        if shape.unknowns:
            self._add_unknowns(values[shape.sides * count :])
        for side in reversed(range(shape.sides)):  # what was kept last is the likeliest to be in the cache
            self._backward(side, values[side * count : (side + 1) * count])

    def _forward(self, side: int) -> list[Register]:
        """Returns the point's outputs, by field and stream."""
        code, shape = self._code, self._shape
        code.sync_block()
        self._fetch_weights(side, 0)
        self._spread(self._current, self._features(side))
        self._activate(side, 0, self._layer_outputs(side, 0, self._first), shape.first_rules)
        for layer in code.range(1, self._layers):
            self._activate(side, layer, self._layer_outputs(side, layer, self._hidden), shape.rules)
        for block, quads in enumerate(self._layer_outputs(side, self._layers, self._last)):
            self._store(self._current, block, quads)
        code.sync_warp()
        places = itertools.product(range(shape.outputs), range(shape.streams))
        outputs = [self._at_point(self._current, *place).number() for place in places]
        code.sync_warp()
        return outputs

    def _layer_outputs(self, side: int, layer: Whole, blocks: LayerBlocks) -> list[list[Quad]]:
        self._code.await_fetches()
        self._code.sync_block()
        if blocks is not self._last:
            self._fetch_weights(side, layer + 1)
        return self._products.forward(self._current, self._staged_weights(layer), blocks)

    def _activate(self, side: int, layer: Whole, outputs: list[list[Quad]], rules: Rules) -> None:
        stash = self._stash(side, layer)
        for block, z in enumerate(outputs):
            self._store(self._current, block, h := self._pointwise(rules.forward, z=z))
            if self._shape.training:
                self._store(stash, block, z if rules.keeps_inputs else h)

    def _backward(self, side: int, cotangents: Sequence[Number]) -> None:
        self._fetch_kept(side, self._layers - 1)
        if self._shape.sides > 1:  # otherwise the last layer's weights are still here
            self._code.sync_block()
            self._fetch_weights(side, self._layers)
            self._code.await_fetches()
            self._code.sync_block()
        self._spread(self._current, cotangents)
        self._step_back(side, self._layers, self._last)
        for done in self._code.range(1, self._layers):
            self._step_back(side, self._layers - done, self._hidden)
        self._spread(self._recalled, self._features(side))
        self._add_layer(side, 0, self._first)

    def _step_back(self, side: int, layer: Register, blocks: LayerBlocks) -> None:
        """From the cotangents of a layer's outputs to its gradient, and to those of the layer before."""
        code, shape, is_first = self._code, self._shape, layer < 2
        self._fetch_weights(side, layer - 1)
        cotangents = self._products.backward(self._current, self._staged_weights(layer), blocks)
        code.await_fetches()
        if shape.first_rules == shape.rules:
            self._pull(cotangents, shape.rules)
        else:
            for condition, rules in ((is_first, shape.first_rules), (layer > 1, shape.rules)):
                with code.when(condition):
                    self._pull(cotangents, rules)
        self._add_layer(side, layer, blocks)
        for block, quads in enumerate(cotangents):
            self._store(self._current, block, quads)

    def _pull(self, cotangents: list[list[Quad]], rules: Rules) -> None:
        """Take the cotangents through the activation in place, and leave its outputs in the recalled tile."""
        for block, quads in enumerate(cotangents):
            own = self._recalled + self._products.own
            kept = [own.block(stream, block).load(4) for stream in range(self._shape.streams)]
            pulled = self._pointwise(rules.backward, kept=kept, cotangent=quads)
            for register, value in zip(itertools.chain(*quads), itertools.chain(*pulled)):
                self._code.emit("mov.b32", register, value)
            if rules.keeps_inputs:
                self._store(self._recalled, block, self._pointwise(rules.forward, z=kept))

    def _add_layer(self, side: int, layer: Whole, blocks: LayerBlocks) -> None:
        self._code.sync_warp()
        totals = self._products.outer(self._current, self._recalled, blocks)
        self._code.sync_warp()
        if isinstance(layer, Register):
            with self._code.when(layer > 1):
                self._fetch_kept(side, layer - 2)
        self._products.store_outer(totals, self._current.start, blocks)
        self._add_to_gradient(self._offset(side, layer), blocks.size)

    def _add_unknowns(self, cotangents: Sequence[Number]) -> None:
        code, count = self._code, aligned(len(cotangents))
        for index, value in enumerate([*cotangents, *[0.0] * (count - len(cotangents))]):
            for distance in (8, 4, 2, 1):  # over the warp's points
                other = code.value("shfl.sync.bfly.b32", code.held(value), distance, LANES - 1, -1)
                value = code.value("add.f32", value, other)
            (self._current.start + index).store([value])
        self._add_to_gradient(code.sizes["size"] - count, count)

    def _add_to_gradient(self, start: Register, count: int) -> None:
        """Sum what the warps have left in their current tiles."""
        code, first = self._code, self._code.thread * 4
        code.sync_block()
        for done in range(0, count, 4 * LANES * self._shape.warps):
            own = self._all_current + code.value("min.s32", first, count - done - 4) + done
            parts = [(own + warp * self._spacing).load(4) for warp in range(self._shape.warps)]
            totals = [functools.reduce(functools.partial(code.value, "add.f32"), each) for each in zip(*parts)]
            (self._gradient + start + first + done).add(totals, first < count - done)
        code.sync_block()

    def _features(self, side: int) -> list[Number]:
        return evaluate(
            self._code, self._shape.embedding, lambda name: self._column(side * self._shape.inputs + name[1])
        )

    def _column(self, index: int) -> Register:
        return self._columns.row(self._padded, index).number()

    def _at_point(self, tile: Tile, feature: int, stream: int) -> Pointer:
        return (tile + value_position(self._point, feature % FEATURES)).block(stream, feature // FEATURES)

    def _spread(self, tile: Tile, values: Sequence[Number]) -> None:
        """Lay a point's values, by feature and stream, into whole blocks."""
        streams = range(self._shape.streams)
        places = itertools.product(range(blocks_of(len(values) // len(streams)) * FEATURES), streams)
        self._code.sync_warp()
        for place, value in zip(places, itertools.chain(values, itertools.repeat(0.0))):
            self._at_point(tile, *place).store([value])
        self._code.sync_warp()

    def _store(self, tile: Tile, block: int, quads: Sequence[Sequence[Number]]) -> None:
        for stream, quad in enumerate(quads):
            (tile + self._products.own).block(stream, block).store(quad)

    def _pointwise(self, program: Program, **quads: list[Quad]) -> list[Sequence[Number]]:
        """The arguments and the result are by stream."""
        results = [
            evaluate(self._code, program, lambda name, index=index: quads[name[0]][name[1]][index])  # type: ignore[misc]
            for index in range(4)
        ]
        return list(zip(*results))

    def _offset(self, side: int, layer: Whole) -> Register:
        return (self._code.pointers["offsets"] + (self._layers + 1) * side + layer).number()

    def _staged_weights(self, layer: Whole) -> Pointer:
        return self._staged + layer % 2 * self._largest

    def _fetch_weights(self, side: int, layer: Whole) -> None:
        """As many numbers as the largest layer has, or as the run has left."""
        code, start, first = self._code, self._offset(side, layer), self._code.thread * 4
        left = code.value("min.s32", code.sizes["size"] - start, self._largest) - first
        target, source = self._staged_weights(layer) + first, self._weights + start + first
        for done in range(0, self._largest, 4 * LANES * self._shape.warps):
            (target + done).fetch(source + done, left > done)

    def _stash(self, side: int, layer: Whole) -> Tile:
        code, shape = self._code, self._shape
        of_block = code.pointers["stash"].row((code.block * shape.sides + side) * self._layers + layer, shape.kept)
        return Tile(of_block.row(self._warp, shape.kept // shape.warps), self._hidden.rows)

    def _fetch_kept(self, side: int, layer: Register) -> None:
        target, source = (tile + self._products.own for tile in (self._recalled, self._stash(side, layer)))
        for place in itertools.product(range(self._shape.streams), range(self._hidden.rows)):
            target.block(*place).fetch(source.block(*place))
