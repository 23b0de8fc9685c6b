"""The inside of a shape, or its section by planes.

Points are drawn along the chords that many parallel lines make with it. Chords are exact, so a thin shell costs no
more than a full ball, where drawing by rejection would waste nearly every point.
"""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.geometry.base import SLACK_OF_POINTS, Bounds, Geometry, lattice
from pinnsweep.geometry.cuboid import SLACK, Cuboid
from pinnsweep.geometry.facets import picks
from pinnsweep.geometry.primitives import Ball, Box
from pinnsweep.geometry.shape import Shape
from pinnsweep.geometry.trimmed import Section, Trimmed

_LINES = {1: 1, 2: 2**14, 3: 2**16}  # by the number of axes that are not free; the last also for more
_PROBES = 8


@dataclass(frozen=True)
class Solid(Trimmed):
    def contains(self, points: Any) -> Any:
        """A point counts if the inside comes near it. Where a hole ends flush with an outer face, it does not."""
        rows = 2 * lattice(np.arange(_PROBES), len(self.bounds)).T - 1
        offsets = 2 * SLACK_OF_POINTS * self._sizes() * np.hstack([rows, -rows])
        is_inside = self.shape.inside(self._at(points), SLACK_OF_POINTS)
        if isinstance(points, np.ndarray):
            for offset in offsets.T:
                is_inside[~is_inside] = self.shape.inside(self._at(points[:, ~is_inside] + offset[:, None]))
        else:
            is_inside = is_inside | self.shape.inside(
                self._at(points[..., None] + points.new_tensor(offsets)[:, None])
            ).any(-1)
        return is_inside & Cuboid(self.bounds).contains(points)

    def sample(self, unit: np.ndarray) -> np.ndarray:
        points, (first, *others), (_, starts, steps, weights) = (
            Cuboid(self.bounds).sample(unit),
            self.bound_axes,
            self.section,
        )
        assert steps is not None and weights is not None
        chosen, shares = picks(weights, unit[:, first])
        points[self.bound_axes] = starts[:, chosen] + steps[:, chosen] * (unit[:, others[0]] if others else shares)
        return points

    def within(self, bounds: Bounds) -> Geometry | None:
        box = Cuboid(self.bounds).within(bounds)
        if box is None or box.bounds == self.bounds:
            return box and self
        return solid_of(self.coordinates, self.shape, box.bounds)

    def record(self) -> dict[str, Any]:
        return {"shape": self.shape.record(), "coordinates": self.coordinates, "bounds": self.bounds}

    def gauss_points(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """So many on each chord, with weights that sum to 1. Along the free axes they lie in the middle."""
        (nodes, shares), (_, starts, steps, weights) = np.polynomial.legendre.leggauss(count), self.section
        assert steps is not None and weights is not None
        points = self._in_the_middle(count * len(weights))
        points[self.bound_axes] = (starts[..., None] + steps[..., None] * (1 + nodes) / 2).reshape(len(starts), -1)
        return points, np.outer(weights / weights.sum(), shares / 2).ravel()

    def holds(self, points: np.ndarray) -> np.ndarray:
        """With no allowance for rounding."""
        return np.any([self.shape.inside(self._at(each)) for each in self._off_planes(points)], axis=0)

    def _varying(self) -> set[str]:
        return {name for name in self.shape.varies_along(self.ranges) if self.ranges[name][0] < self.ranges[name][1]}

    def _find_section(self) -> Section:
        axes, step = self.bound_axes, np.zeros((len(self.bounds), 1))
        step[axes, 0] = self.extents[axes] * (0.5 + lattice(np.arange(1), len(axes) + 1)[0, 1:])  # along no face
        anchors, shares = self._evenly_spaced(step) if len(axes) <= 2 else self._through_hull(step)
        box = Box(**{self.coordinates[axis]: self.bounds[axis] for axis in axes})  # type: ignore[arg-type]
        lines, entries, lengths = self._chords(
            self.shape & box, anchors, step, lambda points: self.holds(points) & box.inside(self._at(points))
        )
        starts, weights = anchors[:, lines] + step * entries, shares[lines] * lengths
        return Section(float(weights.sum()), starts[axes], (step * lengths)[axes], weights)

    def _evenly_spaced(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A point of each line, and the measure that a step along it stands for. They cross the box's diagonal."""
        axes = self.bound_axes
        unit = np.full((count := _LINES[len(axes)], len(self.bounds)), 0.5)
        unit[:, axes[0]] = (np.arange(count) + 0.5) / count
        unit[:, axes[1:]] = 1 - unit[:, axes[:1]]
        swept = self.extents[axes].prod() * (step[axes, 0] / self.extents[axes]).sum()
        return Cuboid(self.bounds).sample(unit), np.full(count, swept / count)

    def _through_hull(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, through uniform points of a hull. A line with a long chord there is drawn more often."""
        (hull, anchors, volume), (first, second, *_) = self._hull(), self.bound_axes
        # Neighbours in the unit cube then stay neighbours.
        anchors = anchors[:, np.argsort(anchors[first] / step[first] - anchors[second] / step[second])]
        lines, _, lengths = self._chords(hull, anchors, step, lambda points: hull.inside(self._at(points)))
        spans = np.bincount(lines, lengths, _LINES[3])
        return anchors, volume / _LINES[3] / np.where(spans > 0, spans, np.inf)

    def _hull(self) -> tuple[Shape, np.ndarray, float]:
        """A product of balls and intervals around it; uniform points of that; and its volume.

        In many dimensions, nearly all of a box lies outside its ball.
        """
        ranges = {self.coordinates[axis]: self.bounds[axis] for axis in self.bound_axes}
        count, parts, volume = _LINES[3], list[Shape](), 1.0
        unit = lattice(np.arange(count), len(self.bounds) + 1)
        spare, at = unit[:, -1], self._at(self._in_the_middle(count))
        own = dict(zip(ranges, unit.T))
        balls = (each for each in self.shape.enclosing() if isinstance(each, Ball) and len(each.centre) > 1)
        for position, ball in enumerate(sorted(balls, key=lambda each: each.radius)):
            if (
                ball.centre.keys() <= ranges.keys()
                and ball.volume < np.ptp([ranges[at] for at in ball.centre], 1).prod()
            ):
                at |= ball.filling(np.array([spare * (position + 1) % 1, *map(own.get, ball.centre)]))
                ranges = {name: ends for name, ends in ranges.items() if name not in ball.centre}
                parts, volume = [*parts, ball], volume * ball.volume
        for name, (low, high) in ranges.items():
            at[name] = low + (high - low) * own[name]
            parts, volume = [*parts, Box(**{name: (low, high)})], volume * (high - low)  # type: ignore[arg-type]
        return functools.reduce(operator.and_, parts), np.array(list(at.values())), volume

    def _chords(self, shape: Shape, anchors: np.ndarray, step: np.ndarray, is_inside: Any) -> tuple[np.ndarray, ...]:
        """For each: its line, and in steps, where it starts and how long it is."""
        lines, places = [], []
        for primitive, _ in shape.primitives():
            crossings = primitive.crossings(self._at(anchors), dict(zip(self.coordinates, step[:, 0].tolist())))
            lines.append(np.isfinite(crossings).nonzero()[1])
            places.append(crossings[np.isfinite(crossings)])
        line, place = np.concatenate(lines), np.concatenate(places)
        line, place = line[order := np.lexsort((place, line))], place[order]
        is_between = (np.diff(line) == 0) & (np.diff(place) > SLACK)
        line, entry, length = line[:-1][is_between], place[:-1][is_between], np.diff(place)[is_between]
        kept = is_inside(anchors[:, line] + step * (entry + length / 2))
        return line[kept], entry[kept], length[kept]


def solid_of(coordinates: tuple[str, ...], shape: Shape, bounds: Bounds) -> Geometry | None:
    """The part of a shape within some bounds, which is a plain box if it fills them."""
    solid = Solid(coordinates, shape, bounds)
    if not solid.bound_axes:
        return Cuboid(bounds) if solid.holds(Cuboid(bounds).sample(np.full((1, len(bounds)), 0.5)))[0] else None
    if not solid.is_volume and solid.measure > (1 - SLACK) * Cuboid(bounds).measure:
        return Cuboid(bounds)
    return solid if solid.measure else None
