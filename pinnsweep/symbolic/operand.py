"""The tensors that a user's function gets in torch. They follow the rules that its traced formula does."""

import operator
from collections.abc import Callable
from typing import Any

import torch


def _as_number(value: Any) -> Any:
    return value.double() if isinstance(value, torch.Tensor) and value.dtype == torch.bool else value


def _on_numbers(name: str) -> Callable[..., Any]:
    return lambda *operands: getattr(torch.Tensor, name)(*map(_as_number, operands))


class Operand(torch.Tensor):
    """Like a Python number: `r -= v` makes a new `r`, and in a sum a comparison counts as 0 or 1."""

    __add__, __radd__, __sub__, __rsub__, __neg__ = map(
        _on_numbers, ("__add__", "__radd__", "__sub__", "__rsub__", "__neg__")
    )
    __iadd__, __isub__, __imul__, __itruediv__, __ipow__, __imod__, __iand__, __ior__ = (
        lambda self, other, apply=apply: apply(self, other)
        for apply in map(vars(operator).get, ("add", "sub", "mul", "truediv", "pow", "mod", "and_", "or_"))
    )


def own_copy(value: torch.Tensor) -> Operand:
    """A copy, so that `u.mul_(2)` or `u[mask] = 0` in one function reaches no other."""
    return value.clone().as_subclass(Operand)
