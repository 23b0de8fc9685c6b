"""Register-blocked matrix products on tiles.

A tile has a row per feature, and along each row every stream of every point. Vectors run along the rows, so
no width needs padding. Each routine takes the number of blocks in a row, the row stride, and three addresses.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from pinnsweep.executors.numba.machine import I64, Assembler, Routine, Vectors

_UNROLL = 4


@functools.cache
def product(vectors: Vectors, rows: int, depth: int, row_step: int, depth_step: int, adds: bool = False) -> Routine:
    """result[row] = sum over k of matrix[row * row_step + k * depth_step] * tile[k]; or it `adds` that."""
    asm = Assembler(vectors)
    matrix, tile, result = asm.buffers[:3]
    item, block_bytes = vectors.dtype.itemsize, vectors.per_block * vectors.bytes

    def block(column: Any, first: Any, height: int) -> None:
        cells = list(itertools.product(range(height), range(vectors.per_block)))
        weights, source = asm.at(matrix, (first, row_step * item)), asm.at(tile, (column, block_bytes))

        def accumulate(k: Any, *sums: Any) -> list[Any]:
            line, factors = asm.at(source, (k, asm.stride)), asm.at(weights, (k, depth_step * item))
            right = [asm.load(asm.at(line, (v, vectors.bytes))) for v in range(vectors.per_block)]
            left = functools.cache(lambda row: asm.broadcast(asm.at(factors, (row, row_step * item))))
            return [asm.intrinsic("fmuladd", left(row), right[v], total) for (row, v), total in zip(cells, sums)]

        target = asm.at(result, (column, block_bytes), (first, asm.stride))

        def place(row: int, v: int) -> Any:
            return asm.at(target, (row, asm.stride), (v, vectors.bytes))

        starts = [asm.load(place(*cell)) if adds else asm.vector(None) for cell in cells]
        for cell, total in zip(cells, asm.unrolled(depth, _UNROLL, accumulate, starts)):
            asm.store(total, place(*cell))

    most = 3 * vectors.registers // 4 // vectors.per_block  # the sums take three registers in four
    asm.loop(asm.count, lambda column: _in_blocks(asm, rows, most, functools.partial(block, column)))
    return asm.finish()


@functools.cache
def add_outer(vectors: Vectors, rows: int, columns: int, pitch: int) -> Routine:
    """matrix[row * pitch + column] += dot(left[row], right[column])."""
    asm = Assembler(vectors)
    matrix, left, right = asm.buffers[:3]
    item = vectors.dtype.itemsize

    def block(top: Any, height: int, first: Any, width: int) -> None:
        cells = list(itertools.product(range(width), range(height)))
        lefts = [asm.at(left, (top, asm.stride), (row, asm.stride)) for row in range(height)]
        rights = [asm.at(right, (first, asm.stride), (column, asm.stride)) for column in range(width)]

        def accumulate(v: Any, *sums: Any) -> list[Any]:
            a = [asm.load(asm.at(line, (v, vectors.bytes))) for line in lefts]
            b = functools.cache(lambda column: asm.load(asm.at(rights[column], (v, vectors.bytes))))
            return [asm.intrinsic("fmuladd", a[row], b(column), total) for (column, row), total in zip(cells, sums)]

        sums = asm.loop(asm.count, asm.in_a_row(vectors.per_block, accumulate), [asm.vector(None)] * len(cells))
        for row in range(height):
            totals = _lane_totals(asm, list(sums[row::height]))
            target = asm.at(matrix, (top, pitch * item), (row, pitch * item), (first, item))
            asm.store(asm.build.fadd(asm.load(target, totals.type), totals), target)

    most = 3 * vectors.registers // 16
    _in_blocks(asm, rows, most, lambda *band: _in_blocks(asm, columns, 4, functools.partial(block, *band)))
    return asm.finish()


@functools.cache
def outer_by_point(vectors: Vectors, rows: int, columns: int, streams: int) -> Routine:
    """As `add_outer`, but summed over the streams alone: each entry of the matrix is a row of points."""
    asm = Assembler(vectors)
    matrix, left, right = asm.buffers[:3]
    cells = asm.build.udiv(asm.build.mul(asm.count, I64(vectors.per_block)), I64(streams))
    entry_bytes = asm.build.mul(cells, I64(vectors.bytes))

    def cell_of(tile: Any, row: Any, cell: Any) -> list[Any]:
        start = asm.at(tile, (row, asm.stride), (cell, streams * vectors.bytes))
        return [asm.load(asm.at(start, (stream, vectors.bytes))) for stream in range(streams)]

    def store(row: Any, column: Any, cell: Any) -> None:
        total = asm.vector(None)
        for factors in zip(cell_of(left, row, cell), cell_of(right, column, cell)):
            total = asm.intrinsic("fmuladd", *factors, total)
        entry = asm.build.add(asm.build.mul(row, I64(columns)), column)
        asm.store(total, asm.at(matrix, (entry, entry_bytes), (cell, vectors.bytes)))

    asm.loop(rows, lambda row: asm.loop(columns, lambda column: asm.loop(cells, functools.partial(store, row, column))))
    return asm.finish()


def _in_blocks(asm: Assembler, total: int, most: int, body: Callable[[Any, int], None]) -> None:
    """Cover range(total) with `body(start, size)`, in blocks of nearly equal size."""
    blocks = math.ceil(total / most)
    size, larger = divmod(total, blocks)

    def cover(start: int, size: int, count: int) -> None:
        if count:
            asm.loop(count, lambda index: body(asm.build.add(asm.build.mul(index, I64(size)), I64(start)), size))

    cover(0, size + 1, larger)
    cover(larger * (size + 1), size, blocks - larger)


def _lane_totals(asm: Assembler, sums: list[Any]) -> Any:
    """Up to four vectors -> one short vector that holds the total of each."""
    wanted = len(sums)
    if asm.vectors.lanes < 4:
        sums = [asm.shuffle(vector, vector.type(None), [0, 1, 2, 3]) for vector in sums]
    lanes = sums[0].type.count
    sums += [sums[-1]] * (4 - wanted)

    def fold_pairs(a: Any, b: Any) -> Any:
        # Each group of four lanes keeps to itself, which the processor does in one cheap shuffle.
        even = [quad + lane for quad in range(0, lanes, 4) for lane in (0, 2, lanes, lanes + 2)]
        return asm.build.fadd(asm.shuffle(a, b, even), asm.shuffle(a, b, [lane + 1 for lane in even]))

    totals = fold_pairs(fold_pairs(*sums[:2]), fold_pairs(*sums[2:]))
    while lanes > 4:
        lanes //= 2
        halves = (asm.shuffle(totals, totals, range(start, start + lanes)) for start in (0, lanes))
        totals = asm.build.fadd(*halves)
    return asm.shuffle(totals, totals.type(ir.Undefined), range(wanted))
