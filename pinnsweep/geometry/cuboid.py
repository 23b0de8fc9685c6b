"""A box in the problem's coordinates, or one of its faces, edges or corners."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.geometry.base import SLACK_OF_POINTS, Bounds, Geometry, Interval, with_interval

SLACK = 1e-9  # of an extent: what rounding may do to a number that a user computed


@dataclass(frozen=True)
class Cuboid(Geometry):
    bounds: Bounds

    @property
    def measure(self) -> float:
        return math.prod(high - low for low, high in self.bounds if low < high)

    @property
    def free_axes(self) -> list[int]:
        return list(range(len(self.bounds)))

    def contains(self, points: Any) -> Any:
        def along(row: Any, low: float, high: float) -> Any:
            slack = SLACK_OF_POINTS * (high - low) or SLACK * abs(low)
            return (row >= low - slack) & (row <= high + slack)

        return functools.reduce(operator.and_, (along(row, *ends) for row, ends in zip(points, self.bounds)))

    def sample(self, unit: np.ndarray) -> np.ndarray:
        return np.array([low + row * (high - low) for row, (low, high) in zip(unit.T, self.bounds)])

    def within(self, bounds: Bounds) -> "Cuboid | None":
        parts = []
        for (low, high), (start, end) in zip(bounds, self.bounds):
            slack = SLACK * (end - start or high - low or abs(start))
            if low == high and start - slack <= low <= end + slack:
                parts.append((low, high))
            elif start == end and low - slack <= start <= high + slack:
                parts.append((start, end))
            elif low < high and min(high, end) - max(low, start) > slack:
                parts.append((max(low, start), min(high, end)))
            else:
                return None
        return Cuboid(tuple(parts))

    def along(self, axis: int, interval: Interval) -> "Cuboid":
        return Cuboid(with_interval(self.bounds, axis, interval))

    def record(self) -> Bounds:
        return self.bounds

    def face(self, axis: int, end: int) -> "Cuboid":
        """`end` is 0 for the lower one, and 1 for the upper."""
        return self.along(axis, (self.bounds[axis][end],) * 2)


def shared_face(first: Cuboid, second: Cuboid) -> Cuboid | None:
    faces = (second.within(first.face(axis, end).bounds) for axis in first.free_axes for end in (0, 1))
    return next(filter(None, faces), None) if first != second else None
