"""`d`, the derivative of an expression. A function that uses it is called on symbols that keep their names."""

import numbers
from typing import Any, Literal, NamedTuple

from pinnsweep.errors import InputError
from pinnsweep.symbolic.calculus import push_forward
from pinnsweep.symbolic.expression import Expr, lift, symbol
from pinnsweep.symbolic.program import in_order


class Variable(NamedTuple):
    """What a symbol stands for."""

    kind: Literal["coordinate", "varying", "fixed", "normal"]
    side: int
    name: str
    along: tuple[str, ...] = ()  # the coordinates in which it has been differentiated


class NeedsSymbols(InputError):
    """Tells the caller of a user's function to call it again, on variables."""

    def __init__(self) -> None:
        super().__init__("d(...) works only in equations, conditions, integrals, interfaces and observables")


def d(expression: Any, *coordinates: Any) -> Any:
    """The total derivative, as in `d(k * T_x, x)`. With several coordinates, it is taken along each in turn.

    A coordinate is the function's argument of that name, or the name itself.
    """
    if not coordinates:
        raise InputError("d(...) needs a coordinate, as in d(k * T_x, x)")
    for each in (expression, *coordinates):
        if not isinstance(each, (str, numbers.Real)) and not _is_symbolic(each):
            raise NeedsSymbols
    for name in map(_coordinate, coordinates):
        expression = push_forward(lift(expression), lambda variable, name=name: _rate(variable, name))  # type: ignore[misc]
    return expression


def _is_symbolic(value: Any) -> bool:
    leaves = (node.payload for node in in_order([value]) if node.op == "input") if isinstance(value, Expr) else [None]
    return all(isinstance(each, Variable) for each in leaves)


def _coordinate(given: Any) -> str:
    if isinstance(given, Expr) and given.op == "input" and given.payload.kind == "coordinate":
        return given.payload.name
    if not isinstance(given, str):
        raise InputError("d(...) differentiates along a coordinate, as in d(k * T_x, x), and along nothing else")
    return given


def _rate(variable: Variable, coordinate: str) -> Expr:
    if variable.kind == "normal":
        raise InputError("d(...) cannot differentiate the normal, which exists only on the boundary")
    if variable.kind == "varying":
        return symbol(variable._replace(along=tuple(sorted([*variable.along, coordinate]))))
    return lift(variable.kind == "coordinate" and variable.name == coordinate)
