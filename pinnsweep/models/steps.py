"""A network as a list of linear and pointwise steps, through which every derivative stream goes forward.

Value 0 is the network's input, and each step gives the next value. The last step is a `Product`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.models.streams import Rules, Stream, derive_rules
from pinnsweep.symbolic.program import Operations, Program

MOST_SOURCES = 4  # of a formula


@dataclass(frozen=True)
class Product:
    """A matrix times an earlier value. A bias is one more column."""

    source: int
    rows: int
    features: int  # that it reads: all of the source's, or none
    has_bias: bool
    start: int  # of the matrix among the weights
    strides: tuple[int, int]  # from row to row, and from column to column; one of them is 1
    is_trained: bool = True
    fixed: tuple[float, ...] = ()  # if any, these take the place of the weights

    @property
    def sources(self) -> tuple[int, ...]:
        return (self.source,)

    @property
    def columns(self) -> int:
        return self.features + self.has_bias

    @property
    def positions(self) -> np.ndarray:
        return self.start + np.tensordot(self.strides, np.indices((self.rows, self.columns)), 1)

    def matrix(self, weights: Any) -> Any:
        """[..., rows, columns], from weights [..., size] in NumPy or in torch."""
        is_by_rows = self.strides[1] == 1
        lines, length = (self.rows, self.columns) if is_by_rows else (self.columns, self.rows)
        pitch = self.strides[0 if is_by_rows else 1]
        span = slice(self.start, self.start + (lines - 1) * pitch + length)
        if isinstance(weights, np.ndarray):
            held = np.array(self.fixed) if self.fixed else weights
            matrix = np.lib.stride_tricks.sliding_window_view(held[..., span], length, -1)[..., ::pitch, :]
        else:
            held = weights.new_tensor(self.fixed) if self.fixed else weights if self.is_trained else weights.detach()
            matrix = held[..., span].unfold(-1, length, pitch)
        return matrix if is_by_rows else matrix.mT


@dataclass(frozen=True)
class Formula:
    """The same arithmetic on each row of some values."""

    sources: tuple[int, ...]
    rows: int
    function: str | Program  # an activation's name; or a program, which reads the sources by their order

    def rules(self, streams: tuple[Stream, ...]) -> Rules:
        return derive_rules(self.function, streams)


Step = Product | Formula


def run_steps(
    steps: Sequence[Step], weights: Any, features: Sequence[Any], streams: tuple[Stream, ...], ops: Operations
) -> list[Any]:
    """`features` holds each stream of the input: [..., features, points]."""
    values = [features]
    for step in steps:
        read = [stream for source in step.sources for stream in values[source]]
        if isinstance(step, Product):
            matrix = step.matrix(weights)
            value, *derivatives = (matrix[..., : step.features] @ each[..., : step.features, :] for each in read)
            values.append([value + matrix[..., -1:] if step.has_bias else value, *derivatives])
        else:
            values.append(elementwise(step.rules(streams).forward, read, ops))
    return list(values[-1])


def elementwise(program: Program, arrays: Sequence[Any], ops: Operations) -> list[Any]:
    """The program reads (name, index). Results that are mere numbers are spread out like the first array."""
    like = arrays[0]
    is_numpy = isinstance(like, np.ndarray)
    number = np.float64 if is_numpy else lambda value: like.new_full((), value)
    results = program.run(lambda name: arrays[name[1]], number, ops)
    return [
        each if each.ndim else np.broadcast_to(each, like.shape) if is_numpy else each.expand_as(like)
        for each in results
    ]
