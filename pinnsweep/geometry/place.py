"""Where a loss term holds, and the ways to spread points over it."""

import functools
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.geometry.base import Geometry, lattice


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
        return self._mapped(self._drawn_unit(count, seed, sampling, draws))

    def graded_points(self, count: int, seed: int, draw: int) -> tuple[np.ndarray, np.ndarray]:
        """[coordinates, count], and the share of the place that each stands for."""
        unit = self._drawn_unit(count, seed, "graded", [draw])
        spreads = np.sqrt((unit[0] * (1 - unit[0])).clip(1e-16))
        shares = spreads.prod(1, where=np.ptp(self._bounds, axis=2)[np.arange(count) % len(self)] > 0)
        return self._mapped(unit)[0], shares / shares.sum()

    def _drawn_unit(self, count: int, seed: int, sampling: str, draws: Sequence[int]) -> np.ndarray:
        salt, dimensions = zlib.crc32(self._bounds.astype("<f8").tobytes()), self._bounds.shape[1]
        generators = [np.random.default_rng([seed, 1, salt, draw]) for draw in draws]
        if sampling == "random":
            return np.array([generator.random((count, dimensions)) for generator in generators])
        unit = self._lattice(count, np.array([generator.random((1, dimensions)) for generator in generators]))
        return np.sin(np.pi / 2 * unit) ** 2 if sampling == "graded" else unit

    @functools.cached_property
    def _bounds(self) -> np.ndarray:
        """[parts, coordinates, 2]."""
        return np.array([part.bounds for part in self.parts], float)

    def _lattice(self, count: int, shift: Any) -> np.ndarray:
        return lattice(np.arange(count) // len(self), self._bounds.shape[1], shift)

    def _mapped(self, unit: np.ndarray) -> np.ndarray:
        """[draws, count, coordinates] in the unit cube -> [draws, coordinates, count]."""
        draws, count, dimensions = unit.shape
        points = np.empty((draws, dimensions, count))
        for turn, part in enumerate(self.parts[:count]):
            own = part.sample(unit[:, turn :: len(self)].reshape(-1, dimensions))
            points[..., turn :: len(self)] = own.reshape(dimensions, draws, -1).swapaxes(0, 1)
        return points


NOWHERE = Place(())
