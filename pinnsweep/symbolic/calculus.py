"""Reverse-mode differentiation of formulas."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from pinnsweep.symbolic.expression import Expr, Untraceable, lift, where
from pinnsweep.symbolic.program import in_order

# For each operation: (cotangent, result, *arguments) -> the cotangent of each argument.
_PULLBACKS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "div": lambda g, y, a, b: (g / b, -(g / b) * y),
    "neg": lambda g, y, a: (-g,),
    "pow": lambda g, y, a, b: (where(b == 0, 0, g * b * a ** (b - 1)), where(a == 0, 0, g * y * a.log())),
    "where": lambda g, y, c, a, b: (0, where(c, g, 0), where(c, 0, g)),
    "abs": lambda g, y, a: (g * a.sign(),),
    "sqrt": lambda g, y, a: (0.5 * g / y,),
    "exp": lambda g, y, a: (g * y,),
    "log": lambda g, y, a: (g / a,),
    "sin": lambda g, y, a: (g * a.cos(),),
    "cos": lambda g, y, a: (-(g * a.sin()),),
    "tanh": lambda g, y, a: (g * (1 - y * y),),
    "erf": lambda g, y, a: (g * (2 / math.sqrt(math.pi)) * (-(a * a)).exp(),),
    **dict.fromkeys(("lt", "le", "eq", "floor", "detach"), lambda *_: ()),
}


def pull_back(outputs: Sequence[Expr], cotangents: Sequence[Any], inputs: Sequence[Expr]) -> list[Expr]:
    """The gradient of sum(cotangent * output) in the inputs, with the cotangents held fixed."""
    varying = {id(node) for node in inputs}
    nodes = in_order(outputs)
    for node in nodes:
        if any(id(arg) in varying for arg in node.args):
            varying.add(id(node))
    total: dict[int, Expr] = {}

    def add(node: Expr, cotangent: Any) -> None:
        if id(node) in varying:
            total[id(node)] = lift(total.get(id(node), 0) + cotangent)

    for output, cotangent in zip(outputs, cotangents):
        add(output, cotangent)
    for node in reversed(nodes):
        if node.args and id(node) in total:
            if node.op not in _PULLBACKS:
                raise Untraceable(f"torch.{node.op}")
            for arg, cotangent in zip(node.args, _PULLBACKS[node.op](total[id(node)], node, *node.args)):
                add(arg, cotangent)
    return [total.get(id(node), lift(0)) for node in inputs]
