"""Builds routines of explicit vector instructions for this processor, with Numba's code generator."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

I32, I64 = ir.IntType(32), ir.IntType(64)
MOST_ADDRESSES = 10  # that a routine takes, after a count and a row stride in bytes
_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


@dataclass(frozen=True)
class Vectors:
    dtype: np.dtype
    bytes: int
    registers: int
    per_block: int = 3  # rows of a tile hold a multiple of this many vectors

    @property
    def lanes(self) -> int:
        return self.bytes // self.dtype.itemsize

    def fitted_to(self, points: int) -> "Vectors":
        """With shorter blocks, if so few points would leave whole vectors empty."""
        return replace(self, per_block=min(self.per_block, max(1, math.ceil(points / self.lanes))))


@functools.cache
def host_vectors(dtype: np.dtype) -> Vectors:
    features = llvm.get_host_cpu_features()
    if features.get("avx512f"):
        return Vectors(dtype, 64, 32)
    if features.get("avx"):
        return Vectors(dtype, 32, 16)
    return Vectors(dtype, 16, 16 if features.get("sse2") else 32)


@dataclass(frozen=True)
class Routine:
    address: int
    engine: Any  # owns the machine code


class Assembler:
    def __init__(self, vectors: Vectors, addresses: int = 3) -> None:
        """A routine reads its arguments from a row of `kernels.CALL`, and a table of the bases that this names."""
        self.vectors = vectors
        self.scalar = ir.FloatType() if vectors.dtype.itemsize == 4 else ir.DoubleType()
        self.vector = ir.VectorType(self.scalar, vectors.lanes)
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [I64] * 2), "routine")
        self.build = ir.IRBuilder(function.append_basic_block())
        call, bases = (self.build.inttoptr(each, ir.PointerType()) for each in function.args)

        def word(table: Any, index: Any) -> Any:
            return self.build.load(self.at(table, (index, 8)), typ=I64)

        self.count, self.stride = word(call, 1), word(call, 2)
        starts = range(3, 3 + 2 * addresses, 2)
        sums = (self.build.add(word(bases, word(call, at)), word(call, at + 1)) for at in starts)
        self.buffers = [self.build.inttoptr(address, ir.PointerType()) for address in sums]

    def at(self, pointer: Any, *offsets: tuple[Any, Any]) -> Any:
        """The pointer moved by the sum of index * bytes; either factor may be known only at run time."""
        for factors in offsets:
            if all(isinstance(factor, int) for factor in factors):
                distance = I64(factors[0] * factors[1])
            else:
                distance = self.build.mul(*(I64(f) if isinstance(f, int) else f for f in factors))
            pointer = self.build.gep(pointer, [distance], inbounds=True, source_etype=ir.IntType(8))
        return pointer

    def load(self, pointer: Any, kind: Any = None) -> Any:
        return self.build.load(pointer, typ=kind or self.vector, align=self.vectors.dtype.itemsize)

    def store(self, value: Any, pointer: Any) -> None:
        self.build.store(value, pointer, align=self.vectors.dtype.itemsize)

    def broadcast(self, pointer: Any) -> Any:
        one = self.build.insert_element(self.vector(ir.Undefined), self.load(pointer, self.scalar), I32(0))
        return self.shuffle(one, one, [0] * self.vectors.lanes)

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        return self.build.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))

    def intrinsic(self, name: str, *args: Any) -> Any:
        full_name = f"llvm.{name}.v{self.vectors.lanes}f{8 * self.vectors.dtype.itemsize}"
        return self.call(full_name, *args)

    def call(self, name: str, *args: Any) -> Any:
        signature = ir.FunctionType(args[0].type, [arg.type for arg in args])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.build.call(function, args)

    def loop(self, count: Any, body: Callable[..., Any], carried: Sequence[Any] = ()) -> Sequence[Any]:
        """Repeat `body(index, *carried)`, at least once. It returns the next carried values, if any."""
        before, inside = self.build.block, self.build.append_basic_block()
        self.build.branch(inside)
        self.build.position_at_end(inside)
        initial = [I64(0), *carried]
        index, *values = current = [self.build.phi(value.type) for value in initial]
        results = body(index, *values) or ()
        following = self.build.add(index, I64(1), flags=["nsw", "nuw"])
        for phi, first, later in zip(current, initial, [following, *results]):
            phi.add_incoming(first, before)
            phi.add_incoming(later, self.build.block)
        after = self.build.append_basic_block()
        limit = I64(count) if isinstance(count, int) else count
        self.build.cbranch(self.build.icmp_signed("!=", following, limit), inside, after)
        self.build.position_at_end(after)
        return results

    def in_a_row(self, times: int, body: Callable[..., Any]) -> Callable[..., Any]:
        """A loop's body that takes `times` of the given body's turns."""

        def turns(index: Any, *carried: Any) -> Sequence[Any]:
            first = self.build.mul(index, I64(times), flags=["nsw", "nuw"])
            for turn in range(times):
                carried = body(self.build.add(first, I64(turn), flags=["nsw", "nuw"]), *carried)
            return carried

        return turns

    def unrolled(self, count: int, times: int, body: Callable[..., Any], carried: Sequence[Any]) -> Sequence[Any]:
        if count >= times:
            carried = self.loop(count // times, self.in_a_row(times, body), carried)
        for index in range(count - count % times, count):
            carried = body(I64(index), *carried)
        return carried

    def finish(self) -> Routine:
        self.build.ret_void()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=3, jit=True
        )
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(self.module)), machine)
        engine.finalize_object()
        return Routine(engine.get_function_address("routine"), engine)
