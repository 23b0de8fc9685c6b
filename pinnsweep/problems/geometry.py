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

_SLACK = 1e-9  # of an extent: what rounding may do to a number that a user computed
SLACK_OF_POINTS = 1e-6  # and what it may do to one in a file, where 3.141593 stands for pi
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
    slack = _SLACK * (extent[1] - extent[0])
    if low < extent[0] - slack or high > extent[1] + slack:
        raise InputError(f"{value!r} lies outside the domain, which runs from {extent[0]:g} to {extent[1]:g}")
    return low, high


def is_volume(place: Place) -> bool:
    return all(low < high for box in place for low, high in box)


def is_discrete(place: Place) -> bool:
    return all(low == high for box in place for low, high in box)


def clip(box: Box, region: Box) -> Box | None:
    """The part of a box or face that lies in a region, unless that is only an edge of it."""
    parts = []
    for (low, high), (start, end) in zip(box, region):
        slack = _SLACK * (end - start)
        if not (start - slack <= low <= end + slack if low == high else min(high, end) - max(low, start) > slack):
            return None
        parts.append((low, high) if low == high else (max(low, start), min(high, end)))
    return tuple(parts)


def overlap(first: Box, second: Box) -> bool:
    return clip(first, second) is not None


def face_of(box: Box, axis: int, end: int) -> Box:
    return (*box[:axis], (box[axis][end],) * 2, *box[axis + 1 :])


def shared_face(first: Box, second: Box) -> Box | None:
    faces = (clip(face_of(first, axis, end), second) for axis in range(len(first)) for end in (0, 1))
    return next(filter(None, faces), None) if first != second else None


def inside(box: Box, points: np.ndarray) -> np.ndarray:
    low, high = np.array(box).T[..., None]
    slack = SLACK_OF_POINTS * (high - low)
    return ((points >= low - slack) & (points <= high + slack)).all(0)


def drawn_points(place: Place, count: int, seed: int, sampling: str = "random", draw: int = 0) -> np.ndarray:
    """[coordinates, count]. A run's points depend on nothing but these arguments."""
    generator = np.random.default_rng([seed, 1, zlib.crc32(np.array(place, "<f8").tobytes()), draw])
    if sampling == "random":
        return _onto(place, generator.random((count, len(place[0]))))
    unit = _lattice(place, count, generator.random(len(place[0])))
    return _onto(place, np.sin(np.pi / 2 * unit) ** 2 if sampling == "graded" else unit)


def graded_shares(place: Place, points: np.ndarray) -> np.ndarray:
    """The share of the place that each of its graded points stands for."""
    low, high = np.array(place)[np.arange(points.shape[1]) % len(place)].T
    with np.errstate(invalid="ignore"):
        unit = np.clip((points - low) / (high - low), 1e-16, 1 - 1e-16)
    shares = np.nanprod(np.sqrt(unit * (1 - unit)), axis=0)
    return shares / shares.sum()


def even_points(place: Place, count: int) -> np.ndarray:
    return _onto(place, _lattice(place, count, 0.5))


def _lattice(place: Place, count: int, shift: Any) -> np.ndarray:
    """A low-discrepancy set: multiples of the square roots of primes, modulo 1."""
    steps = np.sqrt([2, 3, 5, 7][: len(place[0])])
    return (shift + (np.arange(count)[:, None] // len(place) + 1) * steps) % 1


def _onto(place: Place, unit: np.ndarray) -> np.ndarray:
    boxes = np.array(place)[np.arange(len(unit)) % len(place)]  # the boxes take turns
    return (boxes[..., 0] + unit * (boxes[..., 1] - boxes[..., 0])).T


def scoring_grid(box: Box) -> np.ndarray:
    """[coordinates, points], ends included."""
    axes = [np.linspace(low, high, _GRID_POINTS_PER_AXIS[len(box)]) for low, high in box]
    return np.array(list(itertools.product(*axes))).T
