"""Boxes, and their faces."""

import functools
import math
import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pinnsweep.geometry.base import SLACK_OF_POINTS, Bounds, Geometry, Sample

SLACK = 1e-9  # of an extent: what rounding may do to a number that a user computed


@dataclass(frozen=True)
class Box(Geometry):
    intervals: Bounds
    normal: tuple[float, ...] | None = field(default=None, compare=False)  # of a face that bounds a volume

    @property
    def bounds(self) -> Bounds:
        return self.intervals

    @property
    def measure(self) -> float:
        return math.prod(high - low for low, high in self.intervals if low < high)

    def contains(self, points: Any) -> Any:
        def along(row: Any, low: float, high: float) -> Any:
            slack = SLACK_OF_POINTS * (high - low)
            return (row >= low - slack) & (row <= high + slack)

        return functools.reduce(operator.and_, (along(row, *ends) for row, ends in zip(points, self.intervals)))

    def sample(self, unit: np.ndarray) -> Sample:
        points = np.array([low + row * (high - low) for row, (low, high) in zip(unit.T, self.intervals)])
        if self.normal is None:
            return Sample(points)
        return Sample(points, np.broadcast_to(np.array(self.normal)[:, None], points.shape))

    def boundary(self) -> list[Geometry]:
        return [self.face(axis, end) for axis in range(len(self.intervals)) for end in (0, 1)]

    def within(self, bounds: Bounds) -> "Box | None":
        parts = []
        for (low, high), (start, end) in zip(bounds, self.intervals):
            slack = SLACK * (end - start)
            if low == high and start - slack <= low <= end + slack:
                parts.append((low, high))
            elif low < high and min(high, end) - max(low, start) > slack:
                parts.append((max(low, start), min(high, end)))
            else:
                return None
        return Box(tuple(parts))

    def record(self) -> Bounds:
        return self.intervals

    def face(self, axis: int, end: int) -> "Box":
        """`end` is 0 for the lower one, and 1 for the upper."""
        normal = tuple((2.0 * end - 1) * (each == axis) for each in range(len(self.intervals)))
        return Box(self.with_interval(axis, (self.intervals[axis][end],) * 2), normal)

    def with_interval(self, axis: int, interval: tuple[float, float]) -> Bounds:
        return (*self.intervals[:axis], interval, *self.intervals[axis + 1 :])


def shared_face(first: Geometry, second: Geometry) -> Geometry | None:
    faces = (second.within(face.bounds) for face in first.boundary())
    return next(filter(None, faces), None) if first != second else None
