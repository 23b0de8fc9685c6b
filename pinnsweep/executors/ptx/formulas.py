"""Writes programs out as PTX."""

import functools
import math
from collections.abc import Callable
from typing import Any

from pinnsweep.executors.ptx.assembly import Assembler, Number, Register
from pinnsweep.symbolic.elementary import for_gpu
from pinnsweep.symbolic.program import Program

_INSTRUCTIONS = {
    **{name: f"{name}.f32" for name in ("add", "sub", "mul", "neg", "abs")},
    "div": "div.full.f32",
    "sqrt": "sqrt.approx.f32",
    "floor": "cvt.rmi.f32.f32",
}


def evaluate(code: Assembler, program: Program, read: Callable[[Any], Number]) -> list[Number]:
    conditions: dict[Number, Register] = {}  # by the 0 or 1 that stands for each

    def operation(op: str, *args: Any) -> Register:
        if op in ("lt", "le", "eq"):
            condition = code.value(f"setp.{op}.f32", *args, kind="p")
            conditions[number := code.value("selp.f32", 1.0, 0.0, condition)] = condition
            return number
        if op == "where":
            condition = conditions.get(args[0]) or code.value("setp.neu.f32", args[0], 0.0, kind="p")
            return code.value("selp.f32", *args[1:], condition)
        if op == "exp":
            return code.value("ex2.approx.f32", code.value("mul.f32", *args, 1 / math.log(2)))
        if op == "log":
            return code.value("mul.f32", code.value("lg2.approx.f32", *args), math.log(2))
        if op == "two_to":  # the sum leaves the biased exponent in the low bits
            return code.value("shl.b32", code.value("add.f32", *args, 2.0**23 + 127), 23)
        return code.value(_INSTRUCTIONS[op], *args)

    return for_gpu(program).run(read, float, lambda op: functools.partial(operation, op))
