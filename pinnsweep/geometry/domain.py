"""A problem's named coordinates, which of them is time, and the regions that they span."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pinnsweep.errors import InputError, located, unknown_name
from pinnsweep.geometry.base import Bounds, Geometry, Interval, shape_from_record
from pinnsweep.geometry.box import SLACK, Box
from pinnsweep.geometry.place import Place
from pinnsweep.settings import parse_number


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
    def box(self) -> Box:
        return Box(tuple(self.values()))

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
        """For regions that are boxes, and that last the whole time."""
        axis = self.time_axis
        regions = {name: Box(Box(own.bounds).with_interval(axis, (start, end))) for name, own in self.regions.items()}
        return Domain(dict(zip(self, self.box.with_interval(axis, (start, end)))), regions, self.time)

    def claims(self, points: Any) -> Iterator[tuple[str, Any]]:
        """Each region, with a mask of the points that it holds.

        Let each overwrite those before it: on an interface, the region that was named first comes last, and wins.
        A lone box claims any point, so that a model can be asked beyond it.
        """
        for name, shape in reversed(self.regions.items()):
            is_unbounded = not name and isinstance(shape, Box)
            yield name, points[0] == points[0] if is_unbounded else shape.contains(points)

    def record(self) -> dict[str, Any]:
        regions = {name: shape.record() for name, shape in self.regions.items()}
        declared = {} if self.time == default_time(self) else {"time": self.time}
        return {"domain": dict(self), "regions": regions, **declared}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Domain":
        ranges = {name: tuple(extent) for name, extent in record["domain"].items()}
        regions = {name: shape_from_record(shape) for name, shape in record["regions"].items()}
        return cls(ranges, regions, record.get("time", default_time(ranges)))


def default_time(ranges: Mapping[str, Interval]) -> str | None:
    return "t" if "t" in ranges else None


def parse_interval(value: Any) -> Interval:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise InputError(f"expected a range (low, high), got {value!r}")
    low, high = map(parse_number, value)
    if not low < high:
        raise InputError(f"the range {value!r} is empty")
    return low, high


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
