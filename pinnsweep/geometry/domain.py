"""A problem's named coordinates, which of them is time, and the regions that they span."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, located, unknown_name
from pinnsweep.geometry.base import Bounds, Geometry, Interval, parse_interval, with_interval
from pinnsweep.geometry.cuboid import SLACK, Cuboid
from pinnsweep.geometry.place import Place
from pinnsweep.geometry.shape import shape_from_record
from pinnsweep.geometry.solid import Solid
from pinnsweep.settings import parse_number
from pinnsweep.symbolic.program import as_tuples

_GRID_POINTS_PER_AXIS = {1: 1001, 2: 101, 3: 25, 4: 11}
_SCORED_POINTS = 10_000


class Domain(Mapping[str, Interval]):
    """As a mapping, each coordinate's range. Without regions, its whole shape is the one region, named ""."""

    def __init__(self, ranges: Mapping[str, Interval], regions: Mapping[str, Geometry], time: str | None) -> None:
        self._ranges, self.regions, self.time = dict(ranges), dict(regions), time

    def __getitem__(self, name: str) -> Interval:
        return self._ranges[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ranges)

    def __len__(self) -> int:
        return len(self._ranges)

    @property
    def box(self) -> Cuboid:
        return Cuboid(tuple(self.values()))

    @property
    def everywhere(self) -> Place:
        return Place.of(self.regions.values())

    def axis(self, name: str) -> int:
        return list(self).index(name)

    @property
    def time_axis(self) -> int:
        assert self.time
        return self.axis(self.time)

    @property
    def times(self) -> Interval:
        return self.box.bounds[self.time_axis]

    def during(self, start: float, end: float) -> "Domain":
        """For regions that last the whole time, and keep their shape."""
        axis = self.time_axis
        regions = {name: own.along(axis, (start, end)) for name, own in self.regions.items()}
        return Domain(dict(zip(self, with_interval(self.box.bounds, axis, (start, end)))), regions, self.time)

    @property
    def has_grid(self) -> bool:
        return len(self) in _GRID_POINTS_PER_AXIS and all(isinstance(own, Cuboid) for own in self.regions.values())

    def scoring_points(self) -> np.ndarray:
        """[coordinates, points]: a grid, ends included; or where none would do, points that are even by measure."""
        if not self.has_grid:
            shares = np.array([own.measure for own in self.regions.values()])
            counts = np.ceil(_SCORED_POINTS * shares / shares.sum()).astype(int)
            return np.hstack([Place((own,)).even_points(count) for own, count in zip(self.regions.values(), counts)])
        axes = [np.linspace(low, high, _GRID_POINTS_PER_AXIS[len(self)]) for low, high in self.values()]
        return np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1))

    def claims(self, points: Any) -> Iterator[tuple[str, Any]]:
        """Each region, with a mask of the points that it holds.

        Let each overwrite those before it: on an interface, the region that was named first comes last, and wins.
        A lone box claims any point, so that a model can be asked beyond it.
        """
        for name, shape in reversed(self.regions.items()):
            is_unbounded = not name and isinstance(shape, Cuboid)
            yield name, points[0] == points[0] if is_unbounded else shape.contains(points)

    def record(self) -> dict[str, Any]:
        regions = {name: shape.record() for name, shape in self.regions.items()}
        declared = {} if self.time == default_time(self) else {"time": self.time}
        return {"domain": dict(self), "regions": regions, **declared}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Domain":
        ranges = {name: tuple(extent) for name, extent in record["domain"].items()}
        regions = {name: _region_from_record(shape) for name, shape in record["regions"].items()}
        return cls(ranges, regions, record.get("time", default_time(ranges)))


def _region_from_record(record: Any) -> Geometry:
    if not isinstance(record, Mapping):
        return Cuboid(as_tuples(record))
    return Solid(tuple(record["coordinates"]), shape_from_record(record["shape"]), as_tuples(record["bounds"]))


def default_time(ranges: Mapping[str, Interval]) -> str | None:
    return "t" if "t" in ranges else None


def parse_place(ranges: Mapping[str, Interval], where: Mapping[str, Any]) -> tuple[Bounds, ...]:
    """Lists add faces together; numbers and ranges narrow all of them down."""
    base: dict[str, Interval] = dict(ranges)
    faces: list[dict[str, Interval]] = []
    for name, value in where.items():
        if name not in ranges:
            raise unknown_name("coordinate", name, ranges)
        with located(name):
            if not isinstance(value, list):
                base[name] = _inside(ranges[name], value)
            elif value:
                faces += [{name: _inside(ranges[name], face)} for face in value]
            else:
                raise InputError("the list of faces is empty")
    return tuple(dict.fromkeys(tuple((base | face).values()) for face in faces or [{}]))


def _inside(extent: Interval, value: Any) -> Interval:
    low, high = parse_interval(value) if isinstance(value, tuple) else (parse_number(value),) * 2
    slack = SLACK * (extent[1] - extent[0])
    if low < extent[0] - slack or high > extent[1] + slack:
        raise InputError(f"{value!r} lies outside the domain, which runs from {extent[0]:g} to {extent[1]:g}")
    return low, high


def describe_point(coordinates: Iterable[str], point: Iterable[float]) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in zip(coordinates, point))
