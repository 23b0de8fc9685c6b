"""What the inside of a shape and the pieces of its boundary have in common."""

import abc
import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pinnsweep.geometry.base import Bounds, Geometry, Interval, with_interval
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.facets import Ranges
from pinnsweep.geometry.shape import Shape

NUDGE = 1e-7  # of an extent: how far from a boundary its two sides are told apart


class Section(NamedTuple):
    """The part of a geometry in the axes that are not free, as points or short lines to draw from."""

    measure: float
    starts: np.ndarray  # [those axes, count]
    steps: np.ndarray | None = None  # to the lines' ends
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Trimmed(Geometry):
    """A cross-section that takes some work to find, times an interval along each free axis."""

    coordinates: tuple[str, ...]
    shape: Shape
    bounds: Bounds

    @functools.cached_property
    def section(self) -> Section:
        return self._find_section()

    @property
    def ranges(self) -> Ranges:
        return dict(zip(self.coordinates, self.bounds))

    @functools.cached_property
    def bound_axes(self) -> list[int]:
        varying = self._varying()
        return [axis for axis, name in enumerate(self.coordinates) if name in varying]

    @property
    def free_axes(self) -> list[int]:
        return [axis for axis in range(len(self.bounds)) if axis not in self.bound_axes]

    @property
    def measure(self) -> float:
        return self.section.measure * math.prod(each for each in self.extents[self.free_axes].tolist() if each)

    def along(self, axis: int, interval: Interval) -> Self:
        other = dataclasses.replace(self, bounds=with_interval(self.bounds, axis, interval))
        vars(other).update(section=self.section, bound_axes=self.bound_axes)
        return other

    def _at(self, points: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.coordinates, points))

    def _sizes(self) -> np.ndarray:
        """[coordinates, 1]: the whole shape's extents."""
        ranges = self.shape.ranges
        return np.array([[ranges[name][1] - ranges[name][0]] for name in self.coordinates])

    def _in_the_middle(self, count: int) -> np.ndarray:
        return Cuboid(self.bounds).sample(np.full((count, len(self.bounds)), 0.5))

    def _off_planes(self, points: np.ndarray) -> list[np.ndarray]:
        """On a plane a shape may end, so there the points are nudged to either side."""
        if self.extents.all():
            return [points]
        centre = np.mean([self.shape.ranges[name] for name in self.coordinates], axis=1)
        inward = np.where(np.array(self.bounds)[:, 0] < centre, 1, -1) * (self.extents == 0)
        return [points + side * NUDGE / 8 * inward[:, None] * self._sizes() for side in (1, -1)]

    @abc.abstractmethod
    def _varying(self) -> set[str]:
        """The coordinates that are not free."""

    @abc.abstractmethod
    def _find_section(self) -> Section: ...
