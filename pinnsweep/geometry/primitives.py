"""The shapes that all others are made of. Their boundaries are exact."""

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, located
from pinnsweep.geometry.base import parse_interval
from pinnsweep.geometry.cuboid import SLACK
from pinnsweep.geometry.facets import At, Edges, Facet, Plane, Ranges, Sphere, directions, way_from_edge
from pinnsweep.geometry.shape import Primitive
from pinnsweep.settings import parse_number

WHOLE_BOUNDARY = "boundary"


class Box(Primitive):
    """A range for each coordinate, as in `Box(x=(0, 2), y=(0, 1))`. `name` is that of its boundary."""

    def __init__(self, *, name: str | None = None, **ranges: Sequence[float]) -> None:
        with located("Box"):
            self.ranges, self.name = _each(parse_interval, ranges), _name(name)
        self.arguments = {**self.ranges, "name": name}

    def inside(self, at: At, margin: float = 0.0) -> Any:
        grown = ((at[axis], low, high, margin * (high - low)) for axis, (low, high) in self.ranges.items())
        return functools.reduce(operator.and_, ((row >= low - by) & (row <= high + by) for row, low, high, by in grown))

    def facets(self) -> list[Facet]:
        return [
            Plane(self.name, (axis,), outward, tuple({**self.ranges, axis: (value, value)}.items()))
            for axis, ends in self.ranges.items()
            for outward, value in zip((-1, 1), ends)
        ]

    def crossings(self, start: At, step: Mapping[str, float]) -> np.ndarray:
        moving = [(axis, end) for axis, ends in self.ranges.items() if step[axis] for end in ends]
        return np.reshape([(end - start[axis]) / step[axis] for axis, end in moving], (-1, _count(start)))

    def varies_along(self, ranges: Ranges) -> set[str]:
        def cuts(end: float, low: float, high: float) -> bool:
            return low + SLACK * (high - low) < end < high - SLACK * (high - low)

        is_apart = any(low > ranges[axis][1] or high < ranges[axis][0] for axis, (low, high) in self.ranges.items())
        return {
            axis for axis, ends in self.ranges.items() if not is_apart and any(cuts(end, *ranges[axis]) for end in ends)
        }


class Ball(Primitive):
    """A centre in any number of coordinates, as in `Ball(x=0, y=0, radius=0.1)`. `name` is that of its boundary."""

    def __init__(self, *, radius: float, name: str | None = None, **centre: float) -> None:
        with located("Ball"):
            self.centre, self.name = _each(parse_number, centre), _name(name)
            (self.radius,) = _each(parse_number, {"radius": radius}).values()
            if self.radius <= 0:
                raise InputError(f"radius: must be positive, got {radius}")
        self.arguments = {**self.centre, "radius": self.radius, "name": name}
        self.ranges = {axis: (at - self.radius, at + self.radius) for axis, at in self.centre.items()}

    @property
    def volume(self) -> float:
        return self.facets()[0].measure * self.radius / len(self.centre)

    def inside(self, at: At, margin: float = 0.0) -> Any:
        squares = sum((at[axis] - centre) ** 2 for axis, centre in self.centre.items())
        return squares <= (self.radius * (1 + 2 * margin)) ** 2

    def facets(self) -> list[Facet]:
        return [Sphere(self.name, tuple(self.centre), tuple(self.centre.values()), self.radius)]

    def crossings(self, start: At, step: Mapping[str, float]) -> np.ndarray:
        offsets = np.array([start[axis] - centre for axis, centre in self.centre.items()])
        own = np.array([step[axis] for axis in self.centre])
        with np.errstate(all="ignore"):
            nearest = -(own @ offsets) / (own @ own)
            depth = self.radius**2 - ((offsets + own[:, None] * nearest) ** 2).sum(0)
            half = np.sqrt(np.where(depth > -1e-5 * self.radius**2, depth.clip(0), np.nan) / (own @ own))
        return np.array([nearest - half, nearest + half])

    def filling(self, unit: np.ndarray) -> dict[str, np.ndarray]:
        """Uniform points, from one more uniform row than it has coordinates."""
        offsets = self.radius * unit[0] ** (1 / len(self.centre)) * directions(unit[1:])
        return {axis: centre + row for (axis, centre), row in zip(self.centre.items(), offsets)}


class Polygon(Primitive):
    """Its corners in order, either way round, as in `Polygon(x=[0, 1, 0], y=[0, 0, 1])`.

    `name` is that of its boundary, or a list with one for the edge that starts at each corner.
    """

    def __init__(self, *, name: str | Sequence[str | None] | None = None, **corners: Sequence[float]) -> None:
        with located("Polygon"):
            rows = _each(lambda row: tuple(map(parse_number, np.atleast_1d(row).tolist())), corners)
            if len(rows) != 2 or len(set(map(len, rows.values()))) != 1:
                raise InputError("expected two coordinates with as many values each, as in x=[0, 1, 0], y=[0, 0, 1]")
            starts = list(zip(*rows.values()))
            names = [name] * len(starts) if name is None or isinstance(name, str) else list(name)
            if len(names) not in (len(starts), len(starts) - (starts[:1] == starts[-1:])):
                raise InputError(f"name: expected one for each edge, got {len(names)} for {len(starts)} corners")
            edges = zip(starts, starts[1:] + starts[:1], map(_name, names))
            self._edges = [(start, end, own) for start, end, own in edges if start != end]
            self._turn = _turn_of(np.array([edge[:2] for edge in self._edges]))
        self.arguments = {**rows, "name": name if name is None or isinstance(name, str) else tuple(name)}
        self.ranges = {axis: (min(row), max(row)) for axis, row in rows.items()}

    def inside(self, at: At, margin: float = 0.0) -> Any:
        x, y = (at[axis] for axis in self.ranges)
        is_inside, reach = x != x, margin * min(high - low for low, high in self.ranges.values())
        for (x0, y0), (x1, y1), _ in self._edges:
            if y0 != y1:
                is_inside = is_inside ^ (((y >= y0) != (y >= y1)) & (x < x0 + (y - y0) * ((x1 - x0) / (y1 - y0))))
        for start, end, _ in self._edges if margin else ():
            across, up = way_from_edge(x, y, start, end)
            is_inside = is_inside | (across**2 + up**2 <= reach**2)
        return is_inside

    def facets(self) -> list[Facet]:
        by_name: dict[str | None, list] = {}
        for start, end, name in self._edges:
            outward = self._turn / math.dist(start, end)
            normal = (outward * (end[1] - start[1]), outward * (start[0] - end[0]))
            by_name.setdefault(name, []).append((start, end, normal))
        return [Edges(name, tuple(self.ranges), tuple(edges)) for name, edges in by_name.items()]

    def crossings(self, start: At, step: Mapping[str, float]) -> np.ndarray:
        (x, y), (run, rise), found = (start[axis] for axis in self.ranges), (step[axis] for axis in self.ranges), []
        for (x0, y0), (x1, y1), _ in self._edges:
            if determinant := run * (y1 - y0) - rise * (x1 - x0):
                share = ((x0 - x) * rise - (y0 - y) * run) / determinant
                steps = ((x0 - x) * (y1 - y0) - (y0 - y) * (x1 - x0)) / determinant
                found.append(np.where(abs(share - 0.5) <= 0.5 + SLACK, steps, np.nan))
        return np.reshape(found, (-1, len(x)))


def _each(parse: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    if not given:
        raise InputError("it needs at least one coordinate, by name")
    parsed = {}
    for axis, value in given.items():
        with located(axis):
            parsed[axis] = parse(value)
    return parsed


def _name(name: Any) -> str | None:
    if name is not None and (not isinstance(name, str) or name in ("", WHOLE_BOUNDARY)):
        raise InputError(f"name: expected text other than '{WHOLE_BOUNDARY}', which stands for all of it; got {name!r}")
    return name


def _count(at: At) -> int:
    return len(next(iter(at.values())))


def _turn_of(edges: np.ndarray) -> int:
    """1 if edges [count, 2 ends, 2] run anticlockwise, and else -1."""
    if len(edges) < 3:
        raise InputError("it needs at least three different corners")
    starts, ends = (edges - edges[0, 0]).swapaxes(0, 1)

    def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]

    sides = [cross((ends - starts)[:, None], each - starts[:, None]) for each in (starts, ends)]
    is_astride = sides[0] * sides[1] < -((SLACK * np.ptp(starts, axis=0).prod()) ** 2)
    if len(crossing := np.argwhere(is_astride & is_astride.T)):
        raise InputError("its edges {} and {} cross; list the corners in order".format(*crossing[0] + 1))
    if not (area := cross(starts, ends).sum()):
        raise InputError("its corners lie on one line")
    return int(np.sign(area))
