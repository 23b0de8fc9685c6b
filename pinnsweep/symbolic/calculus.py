"""Differentiation of formulas, in reverse and forward."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from pinnsweep.symbolic.expression import Expr, lift, number_of, where
from pinnsweep.symbolic.program import in_order

WITHOUT_SLOPE = ("lt", "le", "eq", "floor", "detach")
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
    "erfc": lambda g, y, a: (g * (-2 / math.sqrt(math.pi)) * (-(a * a)).exp(),),
    "asin": lambda g, y, a: (g / (1 - a * a).sqrt(),),
    "acos": lambda g, y, a: (-g / (1 - a * a).sqrt(),),
    "atan": lambda g, y, a: (g / (1 + a * a),),
    "atan2": lambda g, y, a, b: (g * b / (a * a + b * b), -(g * a) / (a * a + b * b)),
    "asinh": lambda g, y, a: (g / (a * a + 1).sqrt(),),
    "acosh": lambda g, y, a: (g / (a * a - 1).sqrt(),),
    "atanh": lambda g, y, a: (g / (1 - a * a),),
    "expm1": lambda g, y, a: (g * a.exp(),),
    "log1p": lambda g, y, a: (g / (1 + a),),
    "remainder": lambda g, y, a, b: (g, -(g * (a / b).floor())),
    **dict.fromkeys(WITHOUT_SLOPE, lambda *_: ()),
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
            for arg, cotangent in zip(node.args, _PULLBACKS[node.op](total[id(node)], node, *node.args)):
                add(arg, cotangent)
    return [total.get(id(node), lift(0)) for node in inputs]


def push_forward(output: Expr, rate_of: Callable[[Any], Expr]) -> Expr:
    """How fast the output changes, given how fast each input does, by its name."""
    rates: dict[int, Expr] = {}
    for node in in_order([output]):
        moving = [(index, rates[id(arg)]) for index, arg in enumerate(node.args) if number_of(rates[id(arg)]) != 0]
        if node.op == "input":
            rates[id(node)] = rate_of(node.payload)
        elif node.op == "detach" and moving:  # it hides a value from training, and not from the physics
            rates[id(node)] = moving[0][1].detach()
        else:
            parts = (_PULLBACKS[node.op](rate, node, *node.args)[index : index + 1] for index, rate in moving)
            rates[id(node)] = lift(sum(each for part in parts for each in part))
    return rates[id(output)]
