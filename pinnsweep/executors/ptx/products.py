"""One warp's matrix products, on the tensor cores. They multiply TF32 numbers, which have 11 bits."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from pinnsweep.executors.ptx.assembly import LANES, Assembler, Number, Pointer, Register
from pinnsweep.executors.ptx.blocks import FEATURES, POINTS, LayerBlocks, Tile, value_position, weight_position

Quad = list[Register]
_HALF_OF_LAST_BIT, _TF32_BITS = 0x1000, -0x2000


class Operand(NamedTuple):
    leading: list[Register]  # the first 11 bits of each number
    pairs: list[Register]  # two bfloat16 in each, whose products make up what the leading parts leave out


class Products:
    def __init__(self, code: Assembler, streams: int, is_rounded: bool, options: frozenset[str]) -> None:
        self._code, self._streams, self._is_rounded, self._options = code, streams, is_rounded, options
        lane = code.thread % LANES
        self._group, self._member = lane // 4, lane % 4
        self.own = value_position(self._group, self._member * 2)

    def forward(self, tile: Tile, weights: Pointer, layer: LayerBlocks) -> list[list[Quad]]:
        """The layer's outputs, by block and stream."""
        biases = [(weights + self._member * 2 + (layer.biases + row * FEATURES)).load(2) for row in range(layer.rows)]
        totals = [[self._totals(own * 2 if not stream else None) for stream in range(self._streams)] for own in biases]
        matrix = weights + weight_position(self._group, self._member * 2)
        for column in self._code.range(0, layer.columns, "unroll" in self._options):
            values = self._left_operands(tile, column)
            for row, own in enumerate(totals):
                right = self._split((matrix + layer.block(0, column) + layer.block(row, 0)).load(2), is_left=False)
                self._accumulate([(total, left, right) for total, left in zip(own, values)])
        return [[_transposed(total) for total in own] for own in totals]

    def backward(self, tile: Tile, weights: Pointer, layer: LayerBlocks) -> list[list[Quad]]:
        """The cotangents of the layer's inputs, by block and stream, from those of its outputs."""
        totals = [[self._totals() for _ in range(self._streams)] for _ in range(layer.columns)]
        halves = [weights + weight_position(self._member * 2 + odd, self._group) for odd in range(2)]
        for row in self._code.range(0, layer.rows, "unroll" in self._options):
            values = self._left_operands(tile, row)
            for column, own in enumerate(totals):
                pair = [(half + layer.block(row, 0) + layer.block(0, column)).number() for half in halves]
                right = self._split(pair, is_left=False)
                self._accumulate([(total, left, right) for total, left in zip(own, values)])
        return [[_transposed(total) for total in own] for own in totals]

    def outer(self, cotangents: Tile, inputs: Tile, layer: LayerBlocks) -> list[list[Quad]]:
        """The layer's gradient, by pair of row blocks and by column block. The last column is the biases'."""
        group, member, rows = self._group, self._member, range(0, layer.rows, 2)
        totals = [[self._totals() for _ in range(layer.columns + 1)] for _ in rows]
        lefts = Tile((cotangents + value_position(member, group % 4 * 2)).block(0, group // 4), cotangents.blocks)
        rights, halves = inputs + value_position(member, group), (0, value_position(POINTS // 4, 0))
        ones = self._split([self._code.variable(1.0)] * 2, is_left=False)

        def add_stream(stream: Register | int, extra: list[Operand]) -> None:
            for half in halves:  # of the points
                quads = [_transposed((lefts + half).block(stream, row).load(4)) for row in rows]
                left = [self._split(quad, is_left=True) for quad in quads]
                pairs = [(rights + half).block(stream, column).load(2) for column in range(layer.columns)]
                right = [*(self._split(pair, is_left=False) for pair in pairs), *extra]
                self._accumulate([(total, a, b) for own, a in zip(totals, left) for total, b in zip(own, right)])

        add_stream(0, [ones])
        for stream in self._code.range(1, self._streams, "unroll-outer" in self._options):
            add_stream(stream, [])
        return totals

    def store_outer(self, totals: list[list[Quad]], gradient: Pointer, layer: LayerBlocks) -> None:
        """In the order of the layer's weights."""
        block, even_row = self._group // 4, self._group % 4 * 2
        for odd, (index, (*matrix, biases)) in itertools.product(range(2), enumerate(totals)):
            exists = block < layer.rows - 2 * index
            start = gradient + layer.block(block, 0) + weight_position(even_row + odd, self._member * 2)
            for column, total in enumerate(matrix):
                (start + layer.block(2 * index, column)).store(total[2 * odd : 2 * odd + 2], exists)
            (gradient + self._group * 2 + (layer.biases + 2 * index * FEATURES + odd)).store([biases[2 * odd]], exists)

    def _totals(self, starts: Sequence[Number] | None = None) -> Quad:
        return [self._code.variable(start) for start in starts or [0.0] * 4]

    def _left_operands(self, tile: Tile, block: Register | int) -> list[Operand]:
        quads = ((tile + self.own).block(stream, block).load(4) for stream in range(self._streams))
        return [self._split(quad, is_left=True) for quad in quads]

    def _split(self, numbers: Sequence[Register], is_left: bool) -> Operand:
        """With x = X + dx and y = Y + dy, x y = X Y + (dx y + X dy). The bracket is small, so 8 bits will do for it."""
        value = self._code.value
        if self._is_rounded:
            return Operand([value("cvt.rna.tf32.f32", number) for number in numbers], [])
        rounds = "round" in self._options
        leading = [(number + _HALF_OF_LAST_BIT if rounds else number) & _TF32_BITS for number in numbers]
        rests = [value("sub.f32", number, lead) for number, lead in zip(numbers, leading)]
        pairs = zip(rests, leading) if is_left else zip(numbers, rests)
        return Operand(leading, [value("cvt.rn.bf16x2.f32", *pair) for pair in pairs])

    def _accumulate(self, products: Sequence[tuple[Quad, Operand, Operand]]) -> None:
        emit = self._code.emit
        for total, left, right in () if self._is_rounded else products:
            emit("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", total, left.pairs, right.pairs, total)
        for total, left, right in products:
            emit("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", total, left.leading, right.leading, total)


def _transposed(quad: Quad) -> Quad:
    return [quad[0], quad[2], quad[1], quad[3]]
