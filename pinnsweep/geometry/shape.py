"""Shapes as users write them: primitives on named coordinates, and set operations.

A shape says nothing of the coordinates that it does not name. So a product is just an intersection.
"""

import abc
import functools
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.geometry.base import Interval
from pinnsweep.geometry.facets import At, Facet, Ranges
from pinnsweep.parts import SHAPES, load_part


class Shape(abc.ABC):
    """Combine shapes with `|`, `&` and `-`; `*` is the product of two that have no coordinate in common."""

    ranges: Ranges  # of a box around it

    @abc.abstractmethod
    def inside(self, at: At, margin: float = 0.0) -> Any:
        """In NumPy or in torch. Each primitive, a hole too, is first grown by this share of its size."""

    @abc.abstractmethod
    def primitives(self) -> Iterator[tuple["Primitive", int]]:
        """Each with -1 if it is taken away, and else 1."""

    @abc.abstractmethod
    def enclosing(self) -> Iterator["Primitive"]:
        """The primitives that hold all of it."""

    @abc.abstractmethod
    def record(self) -> dict[str, Any]: ...

    def varies_along(self, ranges: Ranges) -> set[str]:
        """The coordinates along which its cross-section may change, within these ranges."""
        return set().union(*(each.varies_along(ranges) for each, _ in self.primitives()))

    def __or__(self, other: "Shape") -> "Shape":
        if isinstance(other, Shape) and set(self.ranges) != set(other.ranges):
            raise InputError(f"both sides of | need the same coordinates, but they have {self._both(other)}")
        return self._combined("|", other)

    def __and__(self, other: "Shape") -> "Shape":
        return self._combined("&", other)

    def __sub__(self, other: "Shape") -> "Shape":
        if isinstance(other, Shape) and not set(other.ranges) <= set(self.ranges):
            raise InputError(f"a hole can have only the coordinates of its shape, but they have {self._both(other)}")
        return self._combined("-", other)

    def __mul__(self, other: "Shape") -> "Shape":
        if isinstance(other, Shape) and set(self.ranges) & set(other.ranges):
            raise InputError(f"the two sides of * need different coordinates, but they have {self._both(other)}")
        return self._combined("&", other)

    def _combined(self, operation: str, other: "Shape") -> "Shape":
        if not isinstance(other, Shape):
            raise InputError(f"a shape combines only with a shape, as in Box(t=(0, 1)); got {other!r}")
        is_alike = isinstance(self, Combination) and self.operation == operation
        # Kept flat, since a loop may drill hundreds of holes.
        return Combination(operation, (*self.operands, other) if is_alike else (self, other))  # type: ignore[attr-defined]

    def _both(self, other: "Shape") -> str:
        return f"({', '.join(self.ranges)}) and ({', '.join(other.ranges)})"


class Primitive(Shape):
    """Its `arguments` are plain values, from which its class makes it again."""

    arguments: Mapping[str, Any]

    @abc.abstractmethod
    def facets(self) -> list[Facet]:
        """The smooth pieces of its boundary."""

    @abc.abstractmethod
    def crossings(self, start: At, step: Mapping[str, float]) -> np.ndarray:
        """[some, lines]: after how many steps each line meets or touches its boundary.

        NaN stands for none, and a place too many does no harm.
        """

    def primitives(self) -> Iterator[tuple["Primitive", int]]:
        yield self, 1

    def enclosing(self) -> Iterator["Primitive"]:
        yield self

    def varies_along(self, ranges: Ranges) -> set[str]:
        return set(self.ranges)

    def record(self) -> dict[str, Any]:
        kind = next(name for name, address in SHAPES.items() if isinstance(self, load_part(address)))
        return {"kind": kind, "arguments": list(self.arguments.items())}

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.arguments.items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.arguments == self.arguments

    def __hash__(self) -> int:
        return hash(frozenset(self.arguments.items()))


@dataclass(frozen=True, repr=False)
class Combination(Shape):
    operation: str
    operands: tuple[Shape, ...]

    @property
    def ranges(self) -> Ranges:  # type: ignore[override]
        first, *others = (each.ranges for each in self.operands)
        ranges: dict[str, Interval] = dict(first)
        lower, upper = (min, max) if self.operation == "|" else (max, min)
        for name, (low, high) in (item for each in others for item in each.items() if self.operation != "-"):
            start, end = ranges.get(name, (low, high))
            ranges[name] = lower(low, start), upper(high, end)
        return ranges

    def inside(self, at: At, margin: float = 0.0) -> Any:
        combine = {"|": operator.or_, "&": operator.and_, "-": lambda kept, hole: kept & ~hole}[self.operation]
        return functools.reduce(combine, (each.inside(at, margin) for each in self.operands))

    def primitives(self) -> Iterator[tuple[Primitive, int]]:
        for position, operand in enumerate(self.operands):
            flip = -1 if position and self.operation == "-" else 1
            yield from ((each, flip * sign) for each, sign in operand.primitives())

    def enclosing(self) -> Iterator[Primitive]:
        for operand in self.operands[: {"|": 0, "-": 1, "&": None}[self.operation]]:
            yield from operand.enclosing()

    def record(self) -> dict[str, Any]:
        return {"kind": self.operation, "operands": [each.record() for each in self.operands]}

    def __repr__(self) -> str:
        return f"({f' {self.operation} '.join(map(repr, self.operands))})"


def shape_from_record(record: Mapping[str, Any]) -> Shape:
    if "operands" in record:
        return Combination(record["kind"], tuple(map(shape_from_record, record["operands"])))
    return load_part(SHAPES[record["kind"]])(**dict(record["arguments"]))
