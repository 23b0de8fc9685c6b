"""Compiles a program into a loop over cells. A cell is one vector of points."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from pinnsweep.executors.numba.machine import I32, Assembler, Routine, Vectors
from pinnsweep.symbolic.elementary import vectorisable
from pinnsweep.symbolic.program import Program

_LONGEST_UNROLLED = 120  # steps; a longer program has enough independent work of its own


class Lane(NamedTuple):
    """The `item`-th of the `items` vectors that each cell has in a row of a buffer."""

    buffer: int
    item: int = 0
    items: int = 1
    row: int = 0


class Scalar(NamedTuple):
    """One number for all points. As an output, it receives their sum."""

    buffer: int
    position: int


Slot = Lane | Scalar


@functools.cache
def pointwise(
    vectors: Vectors, program: Program, inputs: tuple[tuple[Hashable, Slot], ...], outputs: tuple[Slot, ...]
) -> Routine:
    """The routine takes its count in blocks of cells. It may work in place: a cell is read before it is written."""
    program = vectorisable(program, vectors.dtype)
    slots = dict(inputs)
    asm = Assembler(vectors, 1 + max(slot.buffer for slot in (*slots.values(), *outputs)))
    # Cells worked on side by side hide each other's latency.
    together = vectors.per_block if len(program.steps) <= _LONGEST_UNROLLED else 1

    def address(slot: Slot, group: Any = 0, cell: int = 0) -> Any:
        buffer = asm.buffers[slot.buffer]
        if isinstance(slot, Scalar):
            return asm.at(buffer, (slot.position, vectors.dtype.itemsize))
        start = asm.at(buffer, (slot.row, asm.stride), (group, together * slot.items * vectors.bytes))
        return asm.at(start, (cell * slot.items + slot.item, vectors.bytes))

    def number(value: float) -> list[Any]:
        with np.errstate(over="ignore"):
            return [asm.vector([float(vectors.dtype.type(value))] * vectors.lanes)] * together

    def side_by_side(op: str) -> Callable[..., list[Any]]:
        return lambda *args: [_emit(asm, op, *cell) for cell in zip(*args)]

    def body(group: Any) -> None:
        def read(name: Hashable) -> list[Any]:
            if isinstance(slots[name], Scalar):
                return [asm.broadcast(address(slots[name]))] * together
            return [asm.load(address(slots[name], group, cell)) for cell in range(together)]

        for slot, values in zip(outputs, program.run(read, number, side_by_side), strict=True):
            for cell, value in enumerate(values):
                write = _add_total if isinstance(slot, Scalar) else Assembler.store
                write(asm, _as_number(asm, value), address(slot, group, cell))

    asm.loop(asm.build.mul(asm.count, asm.count.type(vectors.per_block // together)), body)
    return asm.finish()


def _lanes(asm: Assembler, vector: Any) -> list[Any]:
    return [asm.build.extract_element(vector, I32(lane)) for lane in range(asm.vectors.lanes)]


def _add_total(asm: Assembler, vector: Any, pointer: Any) -> None:
    total = functools.reduce(asm.build.fadd, _lanes(asm, vector))
    asm.store(asm.build.fadd(asm.load(pointer, asm.scalar), total), pointer)


def _as_number(asm: Assembler, value: Any) -> Any:
    return value if value.type == asm.vector else asm.build.uitofp(value, asm.vector)


def _emit(asm: Assembler, op: str, *args: Any) -> Any:
    build, single = asm.build, asm.vectors.dtype.itemsize == 4
    numbers = [_as_number(asm, arg) for arg in args]
    if op in ("add", "sub", "mul", "div", "neg"):
        return getattr(build, f"f{op}")(*numbers, flags=["contract"])
    if op in ("lt", "le", "eq"):
        return build.fcmp_ordered({"lt": "<", "le": "<=", "eq": "=="}[op], *numbers)
    if op == "where":
        is_number = args[0].type == asm.vector
        chosen = build.fcmp_unordered("!=", args[0], asm.vector(None)) if is_number else args[0]
        return build.select(chosen, *numbers[1:])
    if op == "two_to":  # adding 2**mantissa leaves the whole number in the low bits; a shift makes it the exponent
        mantissa, bias, lanes = (23, 127, asm.vectors.lanes) if single else (52, 1023, asm.vectors.lanes)
        whole = ir.VectorType(ir.IntType(32 if single else 64), lanes)
        bits = build.bitcast(build.fadd(numbers[0], asm.vector([2.0**mantissa + bias] * lanes)), whole)
        return build.bitcast(build.shl(bits, whole([mantissa] * lanes)), asm.vector)
    if op == "erf":
        result = asm.vector(None)
        for lane, value in enumerate(_lanes(asm, numbers[0])):
            result = build.insert_element(result, asm.call("erff" if single else "erf", value), I32(lane))
        return result
    return asm.intrinsic("fabs" if op == "abs" else op, *numbers)
