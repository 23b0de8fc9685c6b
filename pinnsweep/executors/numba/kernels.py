"""The whole training loop of a pack, compiled once for every shape.

All that depends on the shape arrives in tables of calls. A tile of points goes forward through the
network, through the residuals and back again while its activations are still in the cache.
"""

import enum
import platform
import zlib
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from pinnsweep.executors.numba.machine import I32, I64, MOST_ADDRESSES


class Base(enum.IntEnum):
    """What an address in a call is counted from. These change with the run and the tile."""

    NONE, COLUMNS, SCALARS, WEIGHTS, RESULT = range(5)


# Each address is a base and an offset.
CALL = np.dtype(
    [*((name, np.int64) for name in ("routine", "count", "stride")), ("addresses", np.int64, (MOST_ADDRESSES, 2))]
)
_CALL_BYTES = CALL.itemsize
# One row per batch, with its two tables of calls and their lengths.
PLAN = np.dtype(
    [
        (name, np.int64)
        for name in (
            "tiles", "scoring", "scoring_calls", "training", "training_calls",
            "columns", "draw_bytes", "tile_bytes", "scalars", "scalar_bytes", "result_bytes",
            "gradient_bytes", "integrand",
        )
    ]
)  # fmt: skip
# One row per point of an integral: where its residual is, and where among its batch's columns its seed goes.
POOLED = np.dtype([*((name, np.int64) for name in ("batch", "total", "result", "seed")), ("weight", np.float64)])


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
def _call(_: Any, call: Any, bases: Any) -> Any:
    """`call` is the address of a row of CALL, and `bases` a tuple in the order of Base, without the first."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        given = zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1])
        values = [I64(0), *(context.cast(builder, value, kind, numba.int64) for value, kind in given)]
        table = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, values))
        routine = builder.load(builder.inttoptr(args[0], I64.as_pointer()))
        kind = ir.FunctionType(ir.VoidType(), [I64] * 2)
        builder.call(builder.inttoptr(routine, kind.as_pointer()), [args[0], builder.ptrtoint(table, I64)])

    return numba.void(numba.int64, bases), generate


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


@_compiled
def visit_tiles(plans: Any, draws: Any, batch: int, run: int, weights: int, result: int, training: bool) -> None:
    """Add the batch's gradient to `result` if training; otherwise write its residuals there."""
    plan = plans[batch]
    columns, scalars = plan.columns + draws[batch, run] * plan.draw_bytes, plan.scalars + run * plan.scalar_bytes
    calls, count = (plan.training, plan.training_calls) if training else (plan.scoring, plan.scoring_calls)
    for _ in range(plan.tiles):
        for index in range(count):
            _call(calls + index * _CALL_BYTES, (columns, scalars, weights, result))
        result += plan.gradient_bytes if training else plan.result_bytes  # the first is 0, but for a Jacobian
        columns += plan.tile_bytes


@_compiled
def seed_integrals(plans: Any, draws: Any, run: int, weights: int, integrals: Any) -> None:
    """Totals each integral, and leaves the loss's slope in each of its points where the backward pass reads it."""
    points, gains, is_single = integrals
    for batch in range(len(plans)):
        if plans[batch].integrand:
            visit_tiles(plans, draws, batch, run, weights, plans[batch].integrand, batch < 0)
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
    plans: Any, draws: Any, runs: Any, states: Any, gradient: int, table: Any, update: int, integrals: Any
) -> None:
    """`states` holds the address of each run's weights, which the optimiser's named arrays follow."""
    coefficients, steps, step_bytes = table
    mode = _swap_float_mode(-1, _FLUSH_SUBNORMALS)
    for run in runs:
        for step in range(run * steps, (run + 1) * steps):
            if len(integrals[0]):
                seed_integrals(plans, draws, run, states[run], integrals)
            for batch in range(len(plans)):
                visit_tiles(plans, draws, batch, run, states[run], gradient, batch >= 0)
            _call(update, (0, coefficients + step * step_bytes, states[run], gradient))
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
