"""Boxes and their faces, and points on them."""

import itertools
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, located, unknown_name
from pinnsweep.settings import parse_number

Interval = tuple[float, float]  # a face has equal ends
Box = tuple[Interval, ...]
Place = tuple[Box, ...]  # a union

_GRID_POINTS_PER_AXIS = {1: 1001, 2: 101, 3: 25, 4: 11}


def parse_interval(value: Any) -> Interval:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise InputError(f"expected a range (low, high), got {value!r}")
    low, high = map(parse_number, value)
    if not low < high:
        raise InputError(f"the range {value!r} is empty")
    return low, high


def parse_place(domain: Mapping[str, Interval], where: Mapping[str, Any]) -> Place:
    """Lists add faces together; numbers and ranges narrow all of them down."""
    base: dict[str, Interval] = dict(domain)
    faces: list[dict[str, Interval]] = []
    for name, value in where.items():
        if name not in domain:
            raise unknown_name("coordinate", name, domain)
        with located(name):
            if not isinstance(value, list):
                base[name] = _inside(domain[name], value)
            elif value:
                faces += [{name: _inside(domain[name], face)} for face in value]
            else:
                raise InputError("the list of faces is empty")
    return tuple(dict.fromkeys(tuple((base | face).values()) for face in faces or [{}]))


def _inside(extent: Interval, value: Any) -> Interval:
    low, high = parse_interval(value) if isinstance(value, tuple) else (parse_number(value),) * 2
    slack = 1e-9 * (extent[1] - extent[0])
    if low < extent[0] - slack or high > extent[1] + slack:
        raise InputError(f"{value!r} lies outside the domain, which runs from {extent[0]:g} to {extent[1]:g}")
    return low, high


def is_volume(place: Place) -> bool:
    return all(low < high for box in place for low, high in box)


def is_discrete(place: Place) -> bool:
    return all(low == high for box in place for low, high in box)


def random_points(place: Place, count: int, seed: int) -> np.ndarray:
    """[coordinates, count], uniform on each box. A run's points depend on nothing but these arguments."""
    generator = np.random.default_rng([seed, 1, zlib.crc32(np.array(place, "<f8").tobytes())])
    return _onto(place, generator.random((count, len(place[0]))))


def even_points(place: Place, count: int) -> np.ndarray:
    """A low-discrepancy set: multiples of the square roots of primes, modulo 1."""
    steps = np.sqrt([2, 3, 5, 7][: len(place[0])])
    turns = np.arange(count)[:, None] // len(place) + 1
    return _onto(place, (0.5 + turns * steps) % 1)


def _onto(place: Place, unit: np.ndarray) -> np.ndarray:
    boxes = np.array(place)[np.arange(len(unit)) % len(place)]  # the boxes take turns
    return (boxes[..., 0] + unit * (boxes[..., 1] - boxes[..., 0])).T


def scoring_grid(box: Box) -> np.ndarray:
    """[coordinates, points], ends included."""
    axes = [np.linspace(low, high, _GRID_POINTS_PER_AXIS[len(box)]) for low, high in box]
    return np.array(list(itertools.product(*axes))).T
