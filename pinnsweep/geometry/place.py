"""Where a loss term holds, and the ways to spread points over it."""

import functools
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.geometry.base import Bounds, Geometry

_GRID_POINTS_PER_AXIS = {1: 1001, 2: 101, 3: 25, 4: 11}


@dataclass(frozen=True)
class Place:
    """Shapes that take turns at points, so that each gets an equal share whatever its measure."""

    parts: tuple[Geometry, ...]

    @classmethod
    def of(cls, parts: Iterable[Geometry | None]) -> "Place":
        return cls(tuple(dict.fromkeys(filter(None, parts))))

    def __len__(self) -> int:
        return len(self.parts)

    @property
    def is_volume(self) -> bool:
        return all(part.is_volume for part in self.parts)

    @functools.cached_property
    def is_discrete(self) -> bool:
        return all(part.is_discrete for part in self.parts)

    def record(self) -> tuple[Any, ...]:
        return tuple(part.record() for part in self.parts)

    def even_points(self, count: int) -> np.ndarray:
        """[coordinates, count]."""
        return self._mapped(self._lattice(count, 0.5)[None])[0]

    def drawn_points(self, count: int, seed: int, sampling: str = "random", draws: Sequence[int] = (0,)) -> np.ndarray:
        """[draws, coordinates, count]. A run's points depend on nothing but these arguments."""
        salt, dimensions = zlib.crc32(self._bounds.astype("<f8").tobytes()), self._bounds.shape[1]
        generators = [np.random.default_rng([seed, 1, salt, draw]) for draw in draws]
        if sampling == "random":
            return self._mapped(np.array([generator.random((count, dimensions)) for generator in generators]))
        unit = self._lattice(count, np.array([generator.random((1, dimensions)) for generator in generators]))
        return self._mapped(np.sin(np.pi / 2 * unit) ** 2 if sampling == "graded" else unit)

    def graded_shares(self, points: np.ndarray) -> np.ndarray:
        """The share of the place that each of its graded points stands for."""
        low, high = self._bounds[np.arange(points.shape[1]) % len(self)].T
        with np.errstate(invalid="ignore"):
            unit = np.clip((points - low) / (high - low), 1e-16, 1 - 1e-16)
        shares = np.nanprod(np.sqrt(unit * (1 - unit)), axis=0)
        return shares / shares.sum()

    @functools.cached_property
    def _bounds(self) -> np.ndarray:
        """[parts, coordinates, 2]."""
        return np.array([part.bounds for part in self.parts], float)

    def _lattice(self, count: int, shift: Any) -> np.ndarray:
        """A low-discrepancy set: multiples of the square roots of primes, modulo 1."""
        steps = np.sqrt([2, 3, 5, 7][: self._bounds.shape[1]])
        return (shift + (np.arange(count)[:, None] // len(self) + 1) * steps) % 1

    def _mapped(self, unit: np.ndarray) -> np.ndarray:
        """[draws, count, coordinates] in the unit cube -> [draws, coordinates, count]."""
        draws, count, dimensions = unit.shape
        points = np.empty((draws, dimensions, count))
        for turn, part in enumerate(self.parts[:count]):
            own = part.sample(unit[:, turn :: len(self)].reshape(-1, dimensions)).points
            points[..., turn :: len(self)] = own.reshape(dimensions, draws, -1).swapaxes(0, 1)
        return points


NOWHERE = Place(())


def scoring_grid(bounds: Bounds) -> np.ndarray:
    """[coordinates, points], ends included."""
    axes = [np.linspace(low, high, _GRID_POINTS_PER_AXIS[len(bounds)]) for low, high in bounds]
    return np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1))
