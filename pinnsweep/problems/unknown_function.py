"""An unknown function, as a sum of cosines whose coefficients are trained like any other unknowns."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.geometry.base import Interval
from pinnsweep.problems.unknown import Unknown
from pinnsweep.symbolic.program import apply_to_arrays

_COUNTS = {1: 32, 2: 90}  # of coefficients, by the number of coordinates
_MOST = 120
_MARGIN = 0.25  # of an extent, at each end: a cosine is flat at its own ends, and the function need not be


class Coefficient(Unknown):
    def unit(self, value: float) -> float:
        return 1.0


@dataclass(frozen=True, eq=False)
class UnknownFunction:
    """The cosines add up on the unknown's unbounded scale, so it keeps to its bounds everywhere."""

    name: str
    unknown: Unknown
    ranges: Mapping[str, Interval]  # of the coordinates that it depends on

    @functools.cached_property
    def degrees(self) -> np.ndarray:
        """[coefficients, coordinates]: half-waves, the fewest first."""
        count, axes = _COUNTS.get(len(self.ranges), _MOST), len(self.ranges)
        most = next(each for each in itertools.count() if math.comb(axes + each, axes) >= 2 * count)
        chosen = itertools.combinations_with_replacement(range(axes + 1), most)  # the last stands for none
        degrees = sorted(
            (tuple(map(each.count, range(axes))) for each in chosen), key=lambda own: (np.dot(own, own), own)
        )
        return np.array(degrees[:count])

    @functools.cached_property
    def coefficients(self) -> dict[str, Unknown]:
        """No user can spell their names."""
        return {f"{self.name}#{index}": Coefficient(0.0) for index in range(len(self.degrees))}

    def value(self, read: Callable[[str], Any]) -> Any:
        """`read` gives a coordinate or a coefficient, as a tensor or a symbol."""
        waves = self._waves(read, lambda angle: angle.cos())
        return self._of_sum(sum(read(name) * wave for name, wave in zip(self.coefficients, waves)))

    def waves_at(self, coordinates: Mapping[str, np.ndarray]) -> np.ndarray:
        """[coefficients, points]."""
        return np.array(np.broadcast_arrays(*self._waves(coordinates.__getitem__, np.cos)))

    def of_sums(self, sums: np.ndarray) -> np.ndarray:
        """Its values, from those of the sum of its waves."""
        return apply_to_arrays(lambda wrap: [self._of_sum(wrap(sums))])[0]

    def _of_sum(self, total: Any) -> Any:
        start = self.unknown.to_free(self.unknown.guess)
        return self.unknown.from_free(start + self.unknown.unit(start) * total)

    def _waves(self, read: Callable[[str], Any], cos: Callable[[Any], Any]) -> list[Any]:
        @functools.cache
        def along(name: str, degree: int) -> Any:
            low, high = self.ranges[name]
            return cos(
                (read(name) + (_MARGIN * (high - low) - low)) * (degree * math.pi / (1 + 2 * _MARGIN) / (high - low))
            )

        return [
            math.prod(along(name, degree) for name, degree in zip(self.ranges, own) if degree)
            for own in self.degrees.tolist()
        ]
