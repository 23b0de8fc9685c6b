"""What every shape can do."""

import abc
import dataclasses
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.parts import SHAPES, load_part
from pinnsweep.symbolic.program import as_tuples

Interval = tuple[float, float]  # along an axis on which a face is flat, the ends are equal
Bounds = tuple[Interval, ...]

SLACK_OF_POINTS = 1e-6  # of an extent: what rounding may do to a point in a file, where 3.141593 stands for pi


class Sample(NamedTuple):
    points: np.ndarray  # [coordinates, count]
    normals: np.ndarray | None = None  # the same shape; outward and of unit length, on a boundary


class Geometry(abc.ABC):
    """A set of points: a volume, a face, an edge or a single point. Each is a frozen dataclass of plain values."""

    @property
    @abc.abstractmethod
    def bounds(self) -> Bounds:
        """The smallest box around it."""

    @property
    @abc.abstractmethod
    def measure(self) -> float:
        """Its volume, area or length. That of a single point is 1."""

    @abc.abstractmethod
    def contains(self, points: Any) -> Any:
        """For each of the points [coordinates, count], to within rounding. They may be in NumPy or in torch."""

    @abc.abstractmethod
    def sample(self, unit: np.ndarray) -> Sample:
        """Maps points of the unit cube [count, coordinates] onto it, so that uniform ones are uniform by measure."""

    def boundary(self) -> list["Geometry"]:
        """The faces of a volume. Their samples have normals."""
        return []

    def within(self, bounds: Bounds) -> "Geometry | None":
        """The part of it on a plane or in a box; None if that is empty, or only an edge of the box."""
        if all(low <= start and end <= high for (low, high), (start, end) in zip(bounds, self.bounds)):
            return self
        raise InputError(f"a {type(self).__name__} cannot be cut by planes or ranges")

    @property
    def is_volume(self) -> bool:
        return all(low < high for low, high in self.bounds)

    @property
    def is_discrete(self) -> bool:
        return all(low == high for low, high in self.bounds)

    @property
    def extents(self) -> np.ndarray:
        return np.ptp(self.bounds, axis=1)

    def record(self) -> Any:
        """As the store keeps it."""
        name = next(name for name, address in SHAPES.items() if load_part(address) is type(self))
        return {"shape": name, **dataclasses.asdict(self)}  # type: ignore[call-overload]


def shape_from_record(record: Any) -> Geometry:
    values = dict(record) if isinstance(record, dict) else {"shape": "box", "intervals": record}
    return load_part(SHAPES[values.pop("shape")])(**{name: as_tuples(value) for name, value in values.items()})
