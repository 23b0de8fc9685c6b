"""Formulas as straight-line programs, in which each distinct operation stands once."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.symbolic.expression import PRIMITIVES, Expr, lift, primitive, symbol

Operations = Callable[[str], Callable[..., Any]]
ARITHMETIC: Mapping[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv, "neg": operator.neg,
}  # fmt: skip


class Step(NamedTuple):
    op: str
    args: tuple[int, ...]
    payload: Any


def as_tuples(value: Any) -> Any:
    """Undoes what JSON does to nested tuples."""
    return tuple(map(as_tuples, value)) if isinstance(value, (list, tuple)) else value


def in_order(outputs: Iterable[Expr]) -> list[Expr]:
    """Every node under the outputs, each after its arguments."""
    ordered: dict[int, Expr] = {}
    pending = list(outputs)[::-1]
    while pending:
        missing = [arg for arg in pending[-1].args if id(arg) not in ordered]
        if missing:
            pending += missing[::-1]
        else:
            node = pending.pop()
            ordered[id(node)] = node
    return list(ordered.values())


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, outputs: Iterable[Any]) -> Program:
        results = [lift(output) for output in outputs]
        steps: dict[Step, int] = {}
        position: dict[int, int] = {}
        for node in in_order(results):
            args = tuple(position[id(arg)] for arg in node.args)
            if node.op in ("add", "mul"):
                args = tuple(sorted(args))
            position[id(node)] = steps.setdefault(Step(node.op, args, node.payload), len(steps))
        return cls(tuple(steps), tuple(position[id(result)] for result in results))

    @property
    def inputs(self) -> list[Any]:
        return [step.payload for step in self.steps if step.op == "input"]

    def run(self, read: Callable[[Any], Any], number: Callable[[float], Any], ops: Operations) -> list[Any]:
        """Interpret the steps. The values may be arrays, or pieces of generated code."""
        values: list[Any] = []
        for op, args, payload in self.steps:
            if op == "input":
                values.append(read(payload))
            elif op == "number":
                values.append(number(payload))
            else:
                values.append(ops(op)(*(values[arg] for arg in args)))
        return [values[output] for output in self.outputs]

    def evaluate(self, inputs: Mapping[Any, Any]) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return self.run(inputs.__getitem__, np.float64, numpy_operation)

    def apply(self, read: Callable[[Any], Any], like: Any) -> list[Any]:
        """On tensors shaped like `like`, or on the symbols that stand for them."""
        if isinstance(like, Expr):
            return self.run(read, lift, lambda op: functools.partial(primitive, op))
        return self.run(read, functools.partial(like.new_full, like.shape), torch_operation)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Program:
        """From `dataclasses.asdict`, by way of JSON."""
        steps = tuple(Step(*as_tuples(step)) for step in record["steps"])
        if not {step.op for step in steps} <= {*PRIMITIVES, "pow", "input", "number"}:
            raise ValueError("a stored formula has an unknown operation")
        return cls(steps, tuple(record["outputs"]))

    def rewritten(self, replacements: Mapping[str, Callable[..., Expr]]) -> Program:
        return Program.of(self.run(symbol, lift, lambda op: replacements.get(op, functools.partial(primitive, op))))


def torch_operation(op: str) -> Callable[..., Any]:
    if op in ARITHMETIC:
        return ARITHMETIC[op]
    if op in ("lt", "le", "eq"):
        return lambda a, b: getattr(a, op)(b).to(a.dtype)
    if op == "where":
        return lambda condition, chosen, otherwise: chosen.where(condition != 0, otherwise)
    return lambda first, *others: getattr(first, op)(*others)


def numpy_operation(op: str) -> Callable[..., Any]:
    if op in ARITHMETIC:
        return ARITHMETIC[op]
    if op in ("lt", "le", "eq"):
        return lambda a, b: 1.0 * getattr(operator, op)(a, b)
    if op in ("erf", "erfc"):
        import scipy.special

        return getattr(scipy.special, op)
    return np.asarray if op == "detach" else getattr(np, op)


def apply_to_arrays(function: Callable[[Callable[[Any], Any]], Iterable[Any]]) -> list[np.ndarray]:
    """Evaluate a function written for tensors on NumPy data; torch is loaded only if it cannot be traced.

    The function is given a wrapper, to apply to each array that it uses.
    """
    arrays: dict[Hashable, Any] = {}

    def as_symbol(array: Any) -> Expr:
        arrays[len(arrays)] = np.asarray(array, float)
        return symbol(len(arrays) - 1)

    try:
        program = Program.of(function(as_symbol))
    except Exception:  # torch is the judge of whether the function is at fault
        import torch

        results = function(lambda array: torch.tensor(np.array(array, float), requires_grad=True))
        return [torch.as_tensor(result).detach().double().numpy() for result in results]
    return [np.asarray(result) for result in program.evaluate(arrays)]
