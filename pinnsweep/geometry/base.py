"""What every set of points can do, be it a region, a face or a single point."""

import abc
from typing import Any

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.settings import parse_number

Interval = tuple[float, float]  # along an axis on which a face is flat, the ends are equal
Bounds = tuple[Interval, ...]

MOST_COORDINATES = 12
SLACK_OF_POINTS = 1e-6  # of an extent: what rounding may do to a point in a file, where 3.141593 stands for pi

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41)


class Geometry(abc.ABC):
    """Each is a frozen dataclass. Its points are [coordinates, count], in the order of the problem's coordinates."""

    bounds: Bounds  # a box around it

    @property
    @abc.abstractmethod
    def measure(self) -> float:
        """Its volume, area or length. That of a single point is 1."""

    @abc.abstractmethod
    def contains(self, points: Any) -> Any:
        """For each point, to within rounding. Those of a region may be in NumPy or in torch."""

    @abc.abstractmethod
    def sample(self, unit: np.ndarray) -> np.ndarray:
        """Maps points of the unit cube [count, coordinates] onto it, so that uniform ones are uniform by measure."""

    @abc.abstractmethod
    def within(self, bounds: Bounds) -> "Geometry | None":
        """The part of it on a plane or in a box; None if that is empty, or only an edge of the box."""

    @abc.abstractmethod
    def along(self, axis: int, interval: Interval) -> "Geometry":
        """The same cross-section, over another interval of one of its `free_axes`."""

    @abc.abstractmethod
    def record(self) -> Any:
        """As the store keeps it."""

    @property
    @abc.abstractmethod
    def free_axes(self) -> list[int]:
        """Those along which its cross-section stays the same."""

    @property
    def dimension(self) -> int:
        return int(np.count_nonzero(self.extents))

    @property
    def is_volume(self) -> bool:
        return self.dimension == len(self.bounds)

    @property
    def is_discrete(self) -> bool:
        return all(low == high for low, high in self.bounds)

    @property
    def extents(self) -> np.ndarray:
        return np.ptp(self.bounds, axis=1)


def with_interval(bounds: Bounds, axis: int, interval: Interval) -> Bounds:
    return (*bounds[:axis], interval, *bounds[axis + 1 :])


def lattice(numbers: np.ndarray, dimensions: int, shift: Any = 0.5) -> np.ndarray:
    """Those points [numbers, dimensions] of a low-discrepancy set: multiples of the roots of primes, modulo 1."""
    return (shift + (numbers[:, None] + 1) * np.sqrt(_PRIMES[:dimensions])) % 1


def parse_interval(value: Any) -> Interval:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise InputError(f"expected a range (low, high), got {value!r}")
    low, high = map(parse_number, value)
    if not low < high:
        raise InputError(f"the range {value!r} is empty")
    return low, high
