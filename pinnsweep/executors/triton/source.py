"""Writes programs out as Triton functions."""

import hashlib
import linecache
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import triton
import triton.language as tl

from pinnsweep.executors.triton import kernels
from pinnsweep.symbolic.elementary import vectorisable
from pinnsweep.symbolic.program import Program

_TEMPLATES = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    "lt": "tl.where({} < {}, 1.0, 0.0)",
    "le": "tl.where({} <= {}, 1.0, 0.0)",
    "eq": "tl.where({} == {}, 1.0, 0.0)",
    "where": "tl.where({} != 0, {}, {})",
    "pow": "power({}, {})",
    "two_to": "two_to({})",
    **{name: f"tl.{name}({{}})" for name in ("abs", "sqrt", "exp", "log", "erf", "floor")},
}


def triton_function(program: Program, parameters: str, like: str, read: Callable[[Any], str]) -> Any:
    """`read` spells an input in terms of `parameters`. Every result has the shape of `like`."""
    lines = [f"zero = tl.zeros({like}.shape, tl.float32)"]

    def assign(expression: str) -> str:
        lines.append(f"v{len(lines)} = {expression}")
        return f"v{len(lines) - 1}"

    def number(value: float) -> str:
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
        literal = repr(value) if math.isfinite(value) else f"float('{value}')"
        return assign(f"tl.full(zero.shape, {literal}, tl.float32)")

    results = vectorisable(program, np.dtype(np.float32)).run(
        lambda name: assign(f"tl.broadcast_to({read(name)}, zero.shape)"),
        number,
        lambda op: lambda *args: assign(_TEMPLATES[op].format(*args)),
    )
    body = "".join(f"    {line}\n" for line in [*lines, f"return ({', '.join(results)},)"])
    return _jit(parameters, body)


def _jit(parameters: str, body: str) -> Any:
    # Triton tells functions apart by name and reads their source through `linecache`.
    name = "generated_" + hashlib.sha256((parameters + body).encode()).hexdigest()[:16]
    source, filename = f"def {name}({parameters}):\n{body}", f"<{name}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    scope = {"__name__": __name__, "tl": tl, "power": kernels.power, "two_to": kernels.two_to}
    exec(compile(source, filename, "exec"), scope)
    return triton.jit(scope[name])
