"""An optimiser's rule as one kernel, which reads and writes each of its numbers once."""

import functools
import math
from collections.abc import Sequence

import torch

from pinnsweep.executors.base import UpdateRule
from pinnsweep.executors.ptx import driver
from pinnsweep.executors.ptx.assembly import Assembler, Code
from pinnsweep.executors.ptx.formulas import evaluate
from pinnsweep.symbolic.expression import symbol
from pinnsweep.symbolic.program import Program

_THREADS = 256


def apply_rule(rule: UpdateRule, arrays: Sequence[torch.Tensor], coefficients: torch.Tensor) -> None:
    """The arrays are the weights, the rule's named ones and the gradient, each [runs, size]."""
    (runs, size), code = arrays[0].shape, update_kernel(rule, coefficients.shape[1], driver.card().capability)
    blocks = math.ceil(size / (4 * _THREADS))
    driver.loaded(code).launch(runs * blocks, *arrays, coefficients, size, blocks)


@functools.cache
def update_kernel(rule: UpdateRule, coefficients: int, capability: int) -> Code:
    """A thread has four numbers."""
    names = [f"array{index}" for index in range(len(rule.named) + 2)]
    code = Assembler(capability, [*names, "coefficients"], ["size", "blocks"])
    size, blocks = code.sizes.values()
    run, first = code.block // blocks, (code.block % blocks * _THREADS + code.thread) * 4
    places = [code.pointers[name].row(run, size) + code.value("min.s32", first, size - 4) for name in names]
    own = code.pointers["coefficients"].row(run, coefficients)
    arguments = [*(place.load(4) for place in places), *([(own + index).number()] * 4 for index in range(coefficients))]
    program = Program.of(rule.apply(*map(symbol, range(len(arguments)))))
    results = [evaluate(code, program, numbers.__getitem__) for numbers in zip(*arguments)]
    for place, values in zip(places, zip(*results)):
        place.store(values, first < size)
    return code.finished(_THREADS)
