"""A piece of a shape's boundary: what the set operations leave of one facet."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.geometry.base import SLACK_OF_POINTS, Bounds, Geometry, lattice
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.facets import Facet, Plane
from pinnsweep.geometry.shape import Shape
from pinnsweep.geometry.trimmed import NUDGE, Section, Trimmed

_TRIALS, _MOST_TRIALS, _ENOUGH = 2**14, 2**18, 2**10


@dataclass(frozen=True)
class Surface(Trimmed):
    facet: Facet
    sign: int  # -1 on a hole
    beyond: tuple[Shape, ...] = ()
    is_interface: bool = False  # whether one of those shapes must lie on its other side, or none may
    taken: tuple[Facet, ...] = ()  # where one of these coincides with it, another piece has the points

    @property
    def dimension(self) -> int:
        return self.facet.dimension + int(np.count_nonzero(np.delete(self.extents, self._own_axes)))

    @property
    def is_whole(self) -> bool:
        return bool(self.section.measure) and not self.section.starts.size

    def sample(self, unit: np.ndarray) -> np.ndarray:
        points, pool = self._on_facet(unit), self.section.starts
        if pool.size:
            leading = next((axis for axis in self._trial_axes() if self.extents[axis]), 0)
            points[self.bound_axes] = pool[
                :, (unit[:, leading] * pool.shape[1]).astype(int).clip(max=pool.shape[1] - 1)
            ]
        return points

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self.gaps(points) <= SLACK_OF_POINTS

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """From its facet and its bounds to each point, in the shape's extents."""
        return np.maximum(self._gaps(self.facet, points), self._beyond_bounds(points))

    def normals(self, points: np.ndarray) -> np.ndarray:
        """Of unit length, out of the shape."""
        normals = np.zeros(points.shape)
        normals[self._own_axes] = self.sign * self.facet.nearest(points[self._own_axes])[1]
        return normals

    def within(self, bounds: Bounds) -> Geometry | None:
        piece = self.narrowed(bounds)
        return piece and piece.plain()

    def narrowed(self, bounds: Bounds) -> "Surface | None":
        box, facet = Cuboid(self.bounds).within(bounds), self.facet
        for axis, name in zip(self._own_axes, facet.coordinates):
            if box and not box.extents[axis]:
                if (section := facet.cut(name, box.bounds[axis][0])) is None:
                    return None
                facet = section
        is_same = box is None or (box.bounds, facet) == (self.bounds, self.facet)
        piece = self if is_same else dataclasses.replace(self, bounds=box.bounds, facet=facet)  # type: ignore[union-attr]
        return piece if box and piece.measure else None

    def plain(self) -> Geometry:
        """As a box's face, if it is one."""
        return Cuboid(self.bounds) if isinstance(self.facet, Plane) and self.is_whole else self

    def record(self) -> dict[str, Any]:
        shapes = [each.record() for each in (self.shape, *self.beyond)]
        facet = dataclasses.astuple(self.facet)  # type: ignore[call-overload]
        return {"shapes": shapes, "facet": facet, "bounds": self.bounds, "is_interface": self.is_interface}

    @property
    def _own_axes(self) -> list[int]:
        return list(map(self.coordinates.index, self.facet.coordinates))

    def _trial_axes(self) -> list[int]:
        """Those whose uniform numbers place a point of the section."""
        others = [axis for axis in self.bound_axes if axis not in self._own_axes and self.extents[axis]]
        return others if isinstance(self.facet, Plane) else [*self._own_axes, *others]

    def _varying(self) -> set[str]:
        ranges = {
            name: (low - NUDGE * size, high + NUDGE * size) if name in self.facet.coordinates else (low, high)
            for (name, (low, high)), (size,) in zip(self.ranges.items(), self._sizes())
        }
        return set(self.facet.coordinates).union(*(each.varies_along(ranges) for each in (self.shape, *self.beyond)))

    def _on_facet(self, unit: np.ndarray) -> np.ndarray:
        points = Cuboid(self.bounds).sample(unit)
        points[self._own_axes] = self.facet.sample(unit[:, self._own_axes].T)
        return points

    def _find_section(self) -> Section:
        """By trial. A facet that loses no point is drawn from directly, and any other from the points that it keeps."""
        axes = self._trial_axes()
        kept = self._kept_of(count := _TRIALS if axes else 1)
        if axes and 0 < kept.shape[1] < _ENOUGH:
            kept = self._kept_of(count := min(_MOST_TRIALS, count * 2 * _ENOUGH // kept.shape[1]))
        whole = self.facet.measure * math.prod(self.extents[axis] for axis in axes if axis not in self._own_axes)
        return Section(whole * kept.shape[1] / count, kept[:, : 0 if kept.shape[1] == count else None])

    def _kept_of(self, count: int) -> np.ndarray:
        axes = self._trial_axes()
        unit, trials = np.full((count, len(self.bounds)), 0.5), lattice(np.arange(count), len(axes))
        unit[:, axes] = trials[np.argsort(trials[:, 0])] if axes else trials
        points = self._on_facet(unit)
        points = points[:, self._beyond_bounds(points) <= NUDGE]
        return points[:, self._keeps(points)][self.bound_axes]

    def _beyond_bounds(self, points: np.ndarray) -> np.ndarray:
        low, high = np.array(self.bounds).T[..., None]
        return (abs(points - points.clip(low, high)) / self._sizes()).max(0)

    def _keeps(self, points: np.ndarray) -> np.ndarray:
        step, is_kept = NUDGE * self._sizes() * self.normals(points), np.full(points.shape[1], False)
        for near in self._off_planes(points):
            inner, outer = self._at(near - step), self._at(near + step)
            is_met = np.any([each.inside(outer) for each in self.beyond], axis=0)
            is_kept |= self.shape.inside(inner) & ~self.shape.inside(outer) & (is_met == self.is_interface)
        for facet in self.taken:
            own = [self.coordinates.index(name) for name in facet.ranges]
            is_near = is_kept & Cuboid(tuple(facet.ranges.values())).contains(points[own])
            is_kept[is_near] = self._gaps(facet, points[:, is_near]) > NUDGE
        return is_kept

    def _gaps(self, facet: Facet, points: np.ndarray) -> np.ndarray:
        axes = list(map(self.coordinates.index, facet.coordinates))
        return (abs(facet.nearest(points[axes])[0]) / self._sizes()[axes]).max(0)


def surfaces_of(
    coordinates: tuple[str, ...],
    shape: Shape,
    bounds: Bounds,
    facets: Sequence[tuple[Facet, int]],
    beyond: Sequence[Shape] = (),
    is_interface: bool = False,
) -> Iterator[Surface]:
    """What is left of each facet, with its sign, on the shape's boundary."""
    found: list[Facet] = []
    for facet, sign in facets:
        if box := Cuboid(bounds).within(tuple(map(facet.ranges.get, coordinates, bounds))):
            taken = tuple(each for each in found if _may_coincide(each, facet))
            piece = Surface(coordinates, shape, box.bounds, facet, sign, tuple(beyond), is_interface, taken)
            if piece.measure:
                found.append(facet)
                yield piece


def facets_of(shape: Shape) -> list[tuple[Facet, int]]:
    return list(dict.fromkeys((facet, sign) for each, sign in shape.primitives() for facet in each.facets()))


def _may_coincide(first: Facet, second: Facet) -> bool:
    shared = [name for name in first.ranges if name in second.ranges]
    boxes = [tuple(each.ranges[name] for name in shared) for each in (first, second)]
    return bool(set(first.coordinates) & set(second.coordinates)) and Cuboid(boxes[0]).within(boxes[1]) is not None
