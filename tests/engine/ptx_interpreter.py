"""Runs the PTX that pinnsweep writes, with no GPU.

A warp runs until it meets the block's barrier. Shared memory starts as NaN, and a fetch leaves NaN until it is awaited,
so that a missing barrier or wait shows. Every access is checked against the bounds of its tensor.
"""

import functools
import operator
import re

import numpy as np

from pinnsweep.executors.ptx import driver

CARD = driver.Card("Interpreter", "0", capability=90, processors=3, shared_bytes=227 * 1024)
LANES = np.arange(32)
NAN = np.float32("nan").view(np.int32)
OPERATIONS = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "rem": operator.mod, "min": np.minimum,
    "and": operator.and_, "xor": operator.xor, "shl": operator.lshift, "cvt": np.floor,
    "neg": np.negative, "abs": np.abs, "sqrt": np.sqrt, "ex2": np.exp2, "lg2": np.log2, "not": np.logical_not,
}  # fmt: skip
COMPARISONS = {"lt": operator.lt, "gt": operator.gt, "le": operator.le, "eq": operator.eq, "neu": operator.ne}


def use_it(monkeypatch):
    monkeypatch.setattr(driver, "card", lambda: CARD)
    monkeypatch.setattr(driver, "is_sound", lambda: True)
    monkeypatch.setattr(driver, "loaded", Kernel)
    monkeypatch.setattr(driver, "can_launch", lambda tensor: True)


def floats(bits):
    return bits.view(np.float32)


def bfloat16(bits):
    return (bits + 0x7FFF + ((bits >> 16) & 1)) & -0x10000


def product(shape, total, left, right):
    """The operands lie as the PTX manual draws them for m16n8k8; in m16n8k16, each register holds two."""
    parts = (
        [lambda bits: bits & -0x2000] if shape == "m16n8k8" else [lambda bits: bits << 16, lambda bits: bits & -0x10000]
    )
    a, b = np.array(left).reshape(2, 2, 8, 4).transpose(1, 2, 0, 3).reshape(16, 8), np.array(right).reshape(2, 8, 4)
    result = sum(floats(part(a)).astype(float) @ floats(part(b)).transpose(0, 2, 1).reshape(8, 8) for part in parts)
    return (floats(np.array(total)) + result.reshape(2, 32, 2).transpose(0, 2, 1).reshape(4, 32)).astype(np.float32)


@functools.cache
def parsed(text):
    lines, labels = [], {}
    for line in text.splitlines():
        if line.endswith(":"):
            labels[line[:-1]] = len(lines)
        elif found := re.fullmatch(r"(?:@(\S+) )?([a-z][\w.]*) ?(.*);", line):
            op, *flags = found[2].split(".")
            operands = [each.strip("{}[]").split(", ") for each in re.findall(r"\{.*?\}|[^, ]+", found[3])]
            lines.append((found[1], op, flags, operands))
    return lines, labels


class Kernel:
    blocks_per_processor = 1

    def __init__(self, code):
        self.code, self.parameters = code, re.findall(r"\.param \.u\d+ (\w+)", code.text)
        self.lines, self.labels = parsed(code.text)

    def launch(self, blocks, *arguments):
        self.memory, self.given = {}, {}
        for number, (name, argument) in enumerate(zip(self.parameters, arguments, strict=True), 1):
            if isinstance(argument, int):
                self.given[name] = np.full(32, argument, np.int32)
            else:
                count = 1 + sum((size - 1) * stride for size, stride in zip(argument.shape, argument.stride()))
                self.memory[number] = argument.as_strided([count], [1]).numpy().view(np.int32)
                self.given[name] = np.full(32, number << 40)
        with np.errstate(all="ignore"):
            for block in range(blocks):
                self.memory[0] = np.full(self.code.shared_bytes // 4, NAN)
                warps = [self.warp(block, first + LANES) for first in range(0, self.code.threads, 32)]
                for _ in zip(*warps[:: (-1) ** block], strict=True):
                    pass

    def warp(self, block, threads):
        special = {"%tid.x": threads, "%ctaid.x": 0 * LANES + block, "workspace": 0 * LANES}
        registers, fetches, position = {name: own.astype(np.int32) for name, own in special.items()}, [], 0

        def read(name):
            if name not in registers:
                registers[name] = np.full(32, int(name[2:], 16) if name.startswith("0f") else int(name)).astype(
                    np.int32
                )
            return registers[name]

        def cells(operand, count):
            base, offset = operand[0].split("+")
            addresses = (read(base).astype(np.int64) + int(offset))[active]
            assert not (addresses % (4 * count)).any()
            space = addresses[0] >> 40
            assert (addresses >> 40 == space).all()
            return self.memory[space], addresses % 2**40 // 4 + np.arange(count)[:, None]

        while position < len(self.lines):
            (guard, op, flags, operands), position = self.lines[position], position + 1
            active = read(guard) if guard else slice(None)
            if guard and not active.any():
                continue
            if op == "bra":
                assert not guard or active.all()
                position = self.labels[operands[0][0]]
            elif op in ("bar", "ret"):
                yield from [None] * (flags == ["sync"])
            elif op == "cp" and not operands:
                for memory, where, values in fetches:
                    memory[where] = values
                fetches.clear()
            elif op == "cp":
                (target, to), (source, where) = cells(operands[0], 4), cells(operands[1], 4)
                fetches.append((target, to, source[where]))
                target[to] = NAN
            elif op in ("st", "red"):
                (memory, where), values = cells(operands[0], len(operands[1])), np.array([*map(read, operands[1])])
                added = floats(memory[where]) + floats(values[:, active])
                memory[where] = values[:, active] if op == "st" else added.view(np.int32)
            else:
                if op == "ld":
                    is_given = flags[0] == "param"
                    results = (
                        [self.given[operands[1][0]]]
                        if is_given
                        else operator.getitem(*cells(operands[1], len(operands[0])))
                    )
                elif op == "mma":
                    results = product(flags[2], *([*map(read, operands[index])] for index in (3, 1, 2)))
                else:
                    results = [compute(op, flags, [read(each) for (each,) in operands[1:]])]
                for name, result in zip(operands[0], results, strict=True):
                    registers[name] = result.view(np.int32) if result.dtype == np.float32 else result


def compute(op, flags, args):
    if op in ("mov", "selp", "shfl"):
        return args[0] if op == "mov" else np.where(args[2], *args[:2]) if op == "selp" else args[0][LANES ^ args[1]]
    if op == "mad":
        return args[0].astype(args[2].dtype) * args[1] + args[2]
    if "bf16x2" in flags:
        return bfloat16(args[0]) | (bfloat16(args[1]) >> 16 & 0xFFFF)
    if "tf32" in flags:
        return (args[0] + 0x1000) & -0x2000
    args = [*map(floats, args)] if flags[-1] == "f32" else args
    if op == "div":
        return args[0] / args[1] if flags[-1] == "f32" else args[0] // args[1]
    return (COMPARISONS[flags[0]] if op == "setp" else OPERATIONS[op])(*args)
