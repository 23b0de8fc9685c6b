"""The smooth pieces of the primitives' boundaries, before any set operation trims them."""

import abc
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnsweep.geometry.base import Interval

At = Mapping[str, Any]  # an array for each coordinate
Ranges = Mapping[str, Interval]


class Facet(abc.ABC):
    """Each is a frozen dataclass. Arrays have a row for each of its own `coordinates`."""

    name: str | None
    coordinates: tuple[str, ...]  # that its normals have a part in; along any other it runs straight

    @property
    @abc.abstractmethod
    def ranges(self) -> Ranges:
        """Of a box around it."""

    @property
    @abc.abstractmethod
    def measure(self) -> float: ...

    @abc.abstractmethod
    def sample(self, unit: np.ndarray) -> np.ndarray:
        """Uniform by measure, from uniform rows."""

    @abc.abstractmethod
    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The way from it to each point, and there the unit normal that leads out of its primitive."""

    @abc.abstractmethod
    def cut(self, coordinate: str, value: float) -> "Facet | None":
        """Where it meets a plane."""

    @property
    def dimension(self) -> int:
        return len(self.coordinates) - 1

    @property
    def label(self) -> str:
        return self.name or ", ".join(f"{axis} in ({low:g}, {high:g})" for axis, (low, high) in self.ranges.items())


@dataclass(frozen=True)
class Plane(Facet):
    name: str | None
    coordinates: tuple[str]
    outward: int
    extent: tuple[tuple[str, Interval], ...]

    @property
    def ranges(self) -> Ranges:
        return dict(self.extent)

    @property
    def value(self) -> float:
        return self.ranges[self.coordinates[0]][0]

    @property
    def measure(self) -> float:
        return 1.0

    @property
    def label(self) -> str:
        return f"{self.coordinates[0]} = {self.value:g}" + (f" of {self.name}" if self.name else "")

    def sample(self, unit: np.ndarray) -> np.ndarray:
        return np.full(unit.shape, self.value)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return points - self.value, np.full(points.shape, float(self.outward))

    def cut(self, coordinate: str, value: float) -> "Plane":
        """Its ranges have already met the plane."""
        return self


@dataclass(frozen=True)
class Sphere(Facet):
    name: str | None
    coordinates: tuple[str, ...]
    centre: tuple[float, ...]
    radius: float
    planes: tuple[tuple[str, float], ...] = ()  # that it has been cut by

    @property
    def ranges(self) -> Ranges:
        return {axis: (at - self.radius, at + self.radius) for axis, at in zip(self.coordinates, self.centre)}

    @property
    def dimension(self) -> int:
        return len(self.coordinates) - len(self.planes) - 1

    @property
    def measure(self) -> float:
        half = (self.dimension + 1) / 2
        return 2 * math.pi**half / math.gamma(half) * self._squared_radius() ** (self.dimension / 2)

    @property
    def label(self) -> str:
        centre = ", ".join(f"{axis} = {at:g}" for axis, at in zip(self.coordinates, self.centre))
        return self.name or f"the ball around {centre}"

    def sample(self, unit: np.ndarray) -> np.ndarray:
        points = np.array([np.full(unit.shape[1], (self._centres | dict(self.planes))[axis]) for axis in self._centres])
        is_open = [axis not in dict(self.planes) for axis in self.coordinates]
        points[is_open] += math.sqrt(self._squared_radius()) * directions(unit[is_open])
        return points

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = points - np.array(self.centre)[:, None]
        normals = offsets / (np.linalg.norm(offsets, axis=0) + 1e-300)
        return offsets - self.radius * np.where(normals.any(0), normals, 1), normals

    def cut(self, coordinate: str, value: float) -> "Sphere | None":
        section = replace(self, planes=tuple((dict(self.planes) | {coordinate: value}).items()))
        return section if section.dimension >= 0 and section._squared_radius() > 0 else None

    @property
    def _centres(self) -> dict[str, float]:
        return dict(zip(self.coordinates, self.centre))

    def _squared_radius(self) -> float:
        return self.radius**2 - sum((value - self._centres[axis]) ** 2 for axis, value in self.planes)


@dataclass(frozen=True)
class Edges(Facet):
    """Straight ones, in two coordinates. Those that a plane has cut are single points."""

    name: str | None
    coordinates: tuple[str, ...]
    edges: tuple[tuple[tuple[float, ...], ...], ...]  # for each: its start, its end and its normal

    @property
    def ranges(self) -> Ranges:
        corners = np.array(self.edges)[:, :2].reshape(-1, 2)
        return dict(zip(self.coordinates, zip(corners.min(0).tolist(), corners.max(0).tolist())))

    @property
    def dimension(self) -> int:
        return int(any(start != end for start, end, _ in self.edges))

    @property
    def measure(self) -> float:
        return float(self._lengths().sum())

    @property
    def label(self) -> str:
        return self.name or "the polygon's edges"

    def sample(self, unit: np.ndarray) -> np.ndarray:
        chosen, shares = picks(self._lengths(), unit[0])
        starts, ends, _ = np.array(self.edges)[chosen].transpose(1, 2, 0)
        return starts + shares * (ends - starts)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ways, normals = np.full(points.shape, np.inf), np.zeros(points.shape)
        for start, end, normal in self.edges:
            way = np.array(way_from_edge(points[0], points[1], start, end))
            is_nearer = np.hypot(*way) < np.hypot(*ways)
            ways[:, is_nearer], normals[:, is_nearer] = way[:, is_nearer], np.array(normal)[:, None]
        return ways, normals

    def cut(self, coordinate: str, value: float) -> "Edges | None":
        axis, lying, crossing = self.coordinates.index(coordinate), [], []
        slack = 1e-9 * max(high - low for low, high in self.ranges.values())
        for start, end, normal in self.edges:
            before, after = start[axis] - value, end[axis] - value
            if max(abs(before), abs(after)) <= slack:
                lying.append((start, end, normal))
            elif before * after <= 0:
                point = tuple(one + before / (before - after) * (other - one) for one, other in zip(start, end))
                crossing.append((point, point, normal))
        return replace(self, edges=tuple(lying or crossing)) if lying or crossing else None

    def _lengths(self) -> np.ndarray:
        return np.array([math.dist(start, end) or 1.0 for start, end, _ in self.edges])


def way_from_edge(x: Any, y: Any, start: tuple[float, ...], end: tuple[float, ...]) -> tuple[Any, Any]:
    """In NumPy or in torch."""
    run, rise, x, y = end[0] - start[0], end[1] - start[1], x - start[0], y - start[1]
    share = ((x * run + y * rise) / (run**2 + rise**2 or 1.0)).clip(0, 1)
    return x - share * run, y - share * rise


def directions(unit: np.ndarray) -> np.ndarray:
    """Uniform on the unit sphere, with as many rows."""
    if len(unit) == 2:
        return np.array([np.cos(2 * np.pi * unit[0]), np.sin(2 * np.pi * unit[0])])
    if len(unit) == 3:  # by Archimedes' theorem, the height is uniform
        return np.array([*(2 * np.sqrt(unit[0] * (1 - unit[0])) * directions(unit[1:])), 2 * unit[0] - 1])
    from scipy.special import ndtri

    normal = ndtri(unit.clip(1e-16, 1 - 1e-16)) + 1e-100
    return normal / np.linalg.norm(normal, axis=0)


def picks(weights: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight that each uniform number falls on, and how far into it."""
    ends = np.cumsum(weights)
    chosen = np.searchsorted(ends, unit * ends[-1]).clip(max=len(ends) - 1)
    return chosen, (1 - (ends[chosen] - unit * ends[-1]) / weights[chosen]).clip(0, 1)
