"""What a module computes, as plain data: torch's own operations. A stored model runs this, and no user code."""

import functools
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

TRACED_POINTS = 2  # with one, `squeeze` would take the points' axis for another


class Held(NamedTuple):
    """Where one of the module's tensors lies in a region's weights."""

    shape: Sequence[int]
    start: int
    strides: Sequence[int]
    is_trained: bool
    dtype: str  # empty for floating point, which follows the run's

    @property
    def positions(self) -> np.ndarray:
        return self.start + np.tensordot(np.array(self.strides, int), np.indices(self.shape), 1)


@dataclass(frozen=True, eq=False)
class Graph:
    """Its values are the points, the tensors, and then the result of each node. The last is the output.

    A node is an operation's name, arguments and keywords. Among those, a mapping stands for what JSON cannot hold.
    """

    text: str
    tensors: dict[str, Held]
    nodes: Sequence[tuple[str, list[Any], dict[str, Any]]]
    neurons: int

    @classmethod
    @functools.lru_cache(256)
    def parse(cls, text: str) -> "Graph":
        record = json.loads(text)
        return cls(
            text, {name: Held(*each) for name, each in record["tensors"].items()}, record["nodes"], record["neurons"]
        )

    @functools.cached_property
    def size(self) -> int:
        return sum(math.prod(each.shape) for each in self.tensors.values())

    def tensors_in(self, weights: Any) -> list[Any]:
        """From a region's weights [..., size], in torch."""
        import torch

        tensors = []
        for held in self.tensors.values():
            own = (weights if held.is_trained else weights.detach())[
                ..., torch.tensor(held.positions.ravel(), device=weights.device)
            ]
            own = own.reshape((*weights.shape[:-1], *held.shape))
            tensors.append(own.to(getattr(torch, held.dtype)) if held.dtype else own)
        return tensors

    def __call__(self, points: Any, tensors: Sequence[Any]) -> Any:
        """On points [TRACED_POINTS, features]."""
        values = [points, *tensors]
        for name, arguments, keywords in self.nodes:
            positional, named = decoded([arguments, list(keywords.values())], values.__getitem__, points)
            values.append(operation(name)(*positional, **dict(zip(keywords, named))))
        return values[-1]


@functools.cache
def operation(name: str) -> Callable[..., Any]:
    import torch

    if name == "getitem":
        return lambda values, index: values[index]
    if name == "view.default":  # strides may be other than they were in the trace
        return torch.reshape
    family, overload = name.split(".")
    found = getattr(getattr(torch.ops.aten, family), overload)
    if any(argument.name == "filename" for argument in found._schema.arguments):
        raise ValueError(f"a network may not touch files, as {family} does")
    return found


def decoded(argument: Any, value: Callable[[int], Any], like: Any) -> Any:
    """Numbers take the type and the device of the tensor `like`."""
    import torch

    match argument:
        case list():
            return [decoded(each, value, like) for each in argument]
        case {"value": number}:
            return value(number)
        case {"numbers": numbers, "shape": shape, "dtype": dtype}:
            return torch.tensor(
                numbers, dtype=getattr(torch, dtype) if dtype else like.dtype, device=like.device
            ).reshape(shape)
        case {"torch": name}:
            return getattr(torch, name) if name else like.dtype
        case {"device": _}:
            return like.device
    return argument
