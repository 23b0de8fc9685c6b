"""A stand-in for a tensor that records the pointwise arithmetic done with it."""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Callable, Hashable
from typing import Any

# Functions that no kernel implements. They may be applied to whatever training leaves unchanged.
HOST_ONLY = ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh", "erfc", "expm1", "log1p", "remainder")


class Untraceable(Exception):
    """The function does something that a kernel cannot; it has to run in torch."""


def _binary(op: str, reflected: bool = False) -> Callable[[Expr, Any], Expr]:
    return lambda self, other: call(op, other, self) if reflected else call(op, self, other)


class Expr:
    """A node of a formula. Truth values are the numbers 0 and 1."""

    __slots__ = ("args", "op", "payload")
    __array_ufunc__ = None  # makes `numpy_number * expr` defer to us
    dtype = device = None  # lets `x.to(u.dtype)` and the like through

    def __init__(self, op: str, args: tuple[Expr, ...] = (), payload: Any = None) -> None:
        self.op, self.args, self.payload = op, args, payload

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __lt__, __gt__ = _binary("lt"), _binary("lt", True)
    __le__, __ge__ = _binary("le"), _binary("le", True)
    __and__, __or__, __mod__ = _binary("mul"), _binary("maximum"), _binary("remainder")
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]

    def __neg__(self) -> Expr:
        return call("neg", self)

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return call("abs", self)

    def __invert__(self) -> Expr:
        return 1 - self

    def __bool__(self) -> bool:
        raise Untraceable("a Python condition on a tensor")

    def __getattr__(self, name: str) -> Callable[..., Expr]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "where":  # the method puts the condition second
            return lambda condition, other: call("where", condition, self, other)
        return functools.partial(call, name, self)

    @classmethod
    def __torch_function__(cls, func: Any, _: Any, args: tuple = (), kwargs: dict | None = None) -> Expr:
        if func.__qualname__ == "TensorBase.where":
            args = (args[1], args[0], *args[2:])
        return call(func.__name__.removeprefix("special_"), *args, **(kwargs or {}))


def symbol(name: Hashable) -> Expr:
    return Expr("input", payload=name)


def lift(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, numbers.Real) or getattr(value, "shape", None) in ((), (1,)):
        return Expr("number", payload=float(value))
    raise Untraceable(f"a {type(value).__name__} in a formula")


def number_of(node: Expr) -> float | None:
    return node.payload if node.op == "number" else None


def call(name: str, *args: Any, **kwargs: Any) -> Expr:
    """Apply the function that torch knows by this name."""
    name = _ALIASES.get(name, name)
    if name in _COMPOSITES:
        return lift(_COMPOSITES[name](*args, **kwargs))
    if name not in PRIMITIVES or kwargs:
        raise Untraceable(f"torch.{name}")
    return primitive(name, *args)


def primitive(op: str, *args: Any) -> Expr:
    nodes = tuple(map(lift, args))
    known = [number_of(node) for node in nodes]
    if op in _FOLDED and None not in known:
        return lift(_FOLDED[op](*known))
    if op in ("add", "sub") and known[1] == 0:
        return nodes[0]
    if op in ("add", "sub") and known[0] == 0:
        return nodes[1] if op == "add" else -nodes[1]
    if op == "mul" and 0 in known:
        return lift(0)
    if op in ("mul", "div") and known[1] == 1:
        return nodes[0]
    if op == "mul" and known[0] == 1:
        return nodes[1]
    return Expr(op, nodes)


def where(condition: Any, chosen: Any, otherwise: Any) -> Expr:
    return primitive("where", condition, chosen, otherwise)


def _power(base: Any, exponent: Any) -> Expr:
    base, known = lift(base), number_of(lift(exponent))
    if known == 0.5:
        return base.sqrt()
    if known is None or not known.is_integer() or abs(known) > 16:
        return primitive("pow", base, exponent)
    product = functools.reduce(operator.mul, [base] * int(abs(known)), lift(1))
    return 1 / product if known < 0 else product


def _clamp(x: Expr, min: Any = None, max: Any = None) -> Expr:
    x = x if min is None else where(x < min, min, x)
    return x if max is None else where(x > max, max, x)


def _sigmoid(x: Expr) -> Expr:
    return 0.5 + 0.5 * (0.5 * x).tanh()


def _same_type(x: Expr, *args: Any, **kwargs: Any) -> Expr:
    if any("int" in str(value) or "bool" in str(value) for value in (*args, *kwargs.values())):
        raise Untraceable("a cast to a whole number")
    return x


_FOLDED: dict[str, Callable[..., float]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg,
}  # fmt: skip
PRIMITIVES = {
    *_FOLDED, "div", "lt", "le", "eq", "where", "abs", "sqrt", "exp", "log", "sin", "cos", "tanh", "erf",
    "floor", "detach", *HOST_ONLY,
}  # fmt: skip
_ALIASES = {
    "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2", "absolute": "abs",
    "clip": "clamp", "clamp_min": "clamp", "max": "maximum", "min": "minimum", "expit": "sigmoid",
    "logical_and": "mul", "logical_or": "maximum",
    **dict.fromkeys(("float", "double", "clone", "type_as", "as_tensor"), "to"),
}  # fmt: skip
_COMPOSITES: dict[str, Callable[..., Any]] = {
    "pow": _power,
    "clamp": _clamp,
    "sigmoid": _sigmoid,
    "to": _same_type,
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "maximum": lambda a, b: _clamp(lift(a), lift(b)),
    "minimum": lambda a, b: _clamp(lift(a), None, lift(b)),
    "relu": lambda x, inplace=False: where(x <= 0, 0, x),
    "silu": lambda x, inplace=False: x * _sigmoid(x),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "hypot": lambda a, b: (a * a + b * b).sqrt(),
    "tan": lambda x: x.sin() / x.cos(),
    "cosh": lambda x: 0.5 * (x.exp() + (-x).exp()),
    "sinh": lambda x: x.tanh() * x.cosh(),
    "log10": lambda x: x.log() / math.log(10),
    "log2": lambda x: x.log() / math.log(2),
    "sign": lambda x: (x > 0) - (x < 0),
    "ceil": lambda x: -(-x).floor(),
    "gt": lambda a, b: lift(b) < a,
    "ge": lambda a, b: lift(b) <= a,
    "ne": lambda a, b: 1 - call("eq", a, b),
    "logical_not": lambda x: 1 - x,
    "zeros_like": lambda x: 0,
    "ones_like": lambda x: 1,
    "full_like": lambda x, fill_value: fill_value,
}
