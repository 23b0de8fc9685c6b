"""The whole training loop of a pack, compiled once for every shape.

All that depends on the shape arrives in tables of addresses. A tile of points goes forward through the
network, through the residuals and back again while its activations are still in the cache.
"""

import platform
import zlib
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from pinnsweep.executors.numba.machine import ARGUMENTS, I32, I64

# One row per batch. Counts are in blocks of vectors, and sizes in bytes.
PLAN = np.dtype(
    [
        (name, np.int64)
        for name in (
            "tiles", "sides", "point_blocks", "row_blocks", "hidden_blocks", "stride",
            "columns", "draw_bytes", "tile_bytes", "scalars", "scalar_bytes", "result_bytes",
            "gradient_bytes", "integrand",
            "embed", "residuals", "cotangents", "spare", "other_spare",
        )
    ]
)  # fmt: skip
# One row per batch, side and layer.
LAYER = np.dtype(
    [
        (name, np.int64)
        for name in (
            "offset",
            "gradient_offset",
            "input",
            "output",
            "product",
            "add_outer",
            "transposed",
            "activate",
            "pull",
        )
    ]
)
# One row per point of an integral: where its residual is, and where among its batch's columns its seed goes.
POOLED = np.dtype([*((name, np.int64) for name in ("batch", "total", "result", "seed")), ("weight", np.float64)])

_inlined = numba.njit(inline="always")


def _compiled(function: Any) -> Any:
    """Each kind of processor gets cache files of its own: two that fill the same ones may load each other's code.

    For the same reason, each function is called with one set of types only.
    """
    processor = llvm.get_host_cpu_name() + llvm.get_host_cpu_features().flatten()
    function.__qualname__ += f"_{zlib.crc32(processor.encode()):08x}"
    try:
        return numba.njit(function, cache=True, nogil=True)
    except RuntimeError:  # neither the installation nor the home can be written to
        return numba.njit(function, nogil=True)


@intrinsic
def _call(_: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [
            context.cast(builder, value, kind, numba.int64)
            for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1])
        ]
        kind = ir.FunctionType(ir.VoidType(), [I64] * ARGUMENTS)
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values + [I64(0)] * (ARGUMENTS - len(values)))

    return numba.void(address, arguments), generate


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], cgutils.voidptr_t)

    return numba.types.voidptr(numba.int64), generate


@intrinsic
def _swap_float_mode(_: Any, keep: Any, add: Any) -> Any:
    """Set the x86 control word to (old & keep) | add, and return the old one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return I64(0)
        word = cgutils.alloca_once(builder, I32)
        kind = ir.FunctionType(ir.VoidType(), [word.type])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.stmxcsr"), [word])
        old = builder.zext(builder.load(word), I64)
        builder.store(builder.trunc(builder.or_(builder.and_(old, args[0]), args[1]), I32), word)
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.ldmxcsr"), [word])
        return old

    return numba.int64(numba.int64, numba.int64), generate


# Saturated networks are full of subnormal numbers, which cost some processors a hundred cycles each.
_FLUSH_SUBNORMALS = 0x8040


@_inlined
def _forward(plan: Any, layers: Any, batch: int, columns: int, weights: int) -> None:
    last = layers.shape[2] - 1
    inputs = layers[batch, 0, 0].input, layers[batch, plan.sides - 1, 0].input
    _call(plan.embed, (plan.point_blocks, plan.stride, columns, *inputs))
    for side in range(plan.sides):
        for index in range(last + 1):
            layer = layers[batch, side, index]
            _call(layer.product, (plan.row_blocks, plan.stride, weights + layer.offset, layer.input, layer.output))
            if index < last:
                _call(layer.activate, (plan.hidden_blocks, 0, layer.output, layers[batch, side, index + 1].input))


@_inlined
def _backward(plan: Any, layers: Any, batch: int, weights: int, gradient: int) -> None:
    last = layers.shape[2] - 1
    for side in range(plan.sides):
        cotangent, free, other = layers[batch, side, last].output, plan.spare, plan.other_spare
        for index in range(last, -1, -1):
            layer = layers[batch, side, index]
            _call(
                layer.add_outer,
                (plan.row_blocks, plan.stride, gradient + layer.gradient_offset, cotangent, layer.input),
            )
            if index > 0:
                _call(layer.transposed, (plan.row_blocks, plan.stride, weights + layer.offset, cotangent, free))
                below = layers[batch, side, index - 1]
                _call(below.pull, (plan.hidden_blocks, 0, below.output, free))
                cotangent, free, other = free, other, free


@_compiled
def visit_tiles(
    plans: Any, layers: Any, draws: Any, batch: int, run: int, weights: int, result: int, training: bool
) -> None:
    """Add the batch's gradient to `result` if training; otherwise write its residuals there."""
    plan, last = plans[batch], layers.shape[2] - 1
    outputs = layers[batch, 0, last].output, layers[batch, plan.sides - 1, last].output
    columns, scalars = plan.columns + draws[batch, run] * plan.draw_bytes, plan.scalars + run * plan.scalar_bytes
    function = plan.cotangents if training else plan.residuals
    for _ in range(plan.tiles):
        _forward(plan, layers, batch, columns, weights)
        _call(function, (plan.point_blocks, plan.stride, columns, scalars, weights, result, *outputs))
        if training:
            _backward(plan, layers, batch, weights, result)
            result += plan.gradient_bytes  # 0, but for a Jacobian
        else:
            result += plan.result_bytes
        columns += plan.tile_bytes


@_compiled
def seed_integrals(plans: Any, layers: Any, draws: Any, run: int, weights: int, integrals: Any) -> None:
    """Totals each integral, and leaves the loss's slope in each of its points where the backward pass reads it."""
    points, gains, is_single = integrals
    for batch in range(len(plans)):
        if plans[batch].integrand:
            visit_tiles(plans, layers, draws, batch, run, weights, plans[batch].integrand, batch < 0)
    totals = np.zeros(gains.shape[1])
    for point in points:
        at = _pointer(point.result)
        value = numba.carray(at, 1, np.float32)[0] if is_single else numba.carray(at, 1, np.float64)[0]
        totals[point.total] += point.weight * value
    for point in points:
        plan, seed = plans[point.batch], gains[run, point.total] * totals[point.total] * point.weight
        at = _pointer(plan.columns + draws[point.batch, run] * plan.draw_bytes + point.seed)
        if is_single:
            numba.carray(at, 1, np.float32)[0] = seed
        else:
            numba.carray(at, 1, np.float64)[0] = seed


@_compiled
def train(
    plans: Any, layers: Any, draws: Any, runs: Any, states: Any, gradient: int, table: Any, update: Any, integrals: Any
) -> None:
    """`states` holds the address of each run's weights, which the optimiser's named arrays follow."""
    coefficients, steps, step_bytes = table
    routine, blocks, row_bytes = update
    mode = _swap_float_mode(-1, _FLUSH_SUBNORMALS)
    for run in runs:
        for step in range(run * steps, (run + 1) * steps):
            if len(integrals[0]):
                seed_integrals(plans, layers, draws, run, states[run], integrals)
            for batch in range(len(plans)):
                visit_tiles(plans, layers, draws, batch, run, states[run], gradient, batch >= 0)
            _call(routine, (blocks, row_bytes, states[run], gradient, coefficients + step * step_bytes))
    _swap_float_mode(0, mode)


@_compiled
def add_norms(residuals: Any, points: int, squares: Any, largest: Any) -> None:
    """residuals [cells, components, lanes], of which the first `points` are real."""
    cells, components, lanes = residuals.shape
    for component in range(components):
        total, most = 0.0, 0.0
        for cell in range(cells):
            for lane in range(min(lanes, points - cell * lanes)):
                value = abs(residuals[cell, component, lane])
                total += value * value
                most = max(most, value)
        squares[component] = total / points
        largest[component] = most if total == total else total
