"""What stands in for splines beyond four coordinates, where a grid of cells is out of reach."""

import functools
import heapq
import math
from dataclasses import dataclass, replace

import numpy as np

from pinnsweep.diagnosis.spline.space import Blocks
from pinnsweep.geometry.base import Bounds
from pinnsweep.models.streams import Stream

_HALF_WAVES = 2  # of a typical one, along each axis


@dataclass(frozen=True, eq=False)
class Polynomials:
    """The simplest products of Legendre's polynomials: those of low degree, and in few coordinates at once."""

    bounds: Bounds
    size: int

    @functools.cached_property
    def degrees(self) -> np.ndarray:
        """[size, coordinates]. A larger set begins with the same ones."""
        waiting, found = [(1.0, (0,) * len(self.bounds))], dict[tuple[int, ...], None]()
        while len(found) < self.size:
            if (own := heapq.heappop(waiting)[1]) not in found:
                found[own] = None
                for axis in range(len(own)):
                    higher = (*own[:axis], own[axis] + 1, *own[axis + 1 :])
                    heapq.heappush(waiting, (math.prod(1 + each for each in higher) * 1.2 ** sum(higher), higher))
        return np.array(list(found))

    @property
    def cells(self) -> int:
        return self.size

    @property
    def constant(self) -> np.ndarray:
        return np.eye(1, self.size)[0]

    @property
    def wavenumbers(self) -> np.ndarray:
        return _HALF_WAVES * np.pi / np.ptp(self.bounds, axis=1)

    def basis(self, blocks: Blocks) -> "PolynomialBasis":
        return PolynomialBasis(self, blocks.points)

    def grown(self, factor: float) -> "Polynomials":
        return replace(self, size=max(self.size, int(factor * self.size)))

    def taking_over(self, coarser: "Polynomials", coefficients: np.ndarray) -> np.ndarray:
        return np.pad(coefficients, [(0, 0), (0, self.size - coarser.size)])


class PolynomialBasis:
    """As a `LocalBasis`, with all the points in one block."""

    def __init__(self, space: Polynomials, points: np.ndarray) -> None:
        self._degrees, self._halves = space.degrees, np.ptp(space.bounds, axis=1) / 2
        self._unit = (points - np.mean(space.bounds, axis=1)[:, None]) / self._halves[:, None]
        self._tables: dict[Stream, tuple[np.ndarray, np.ndarray]] = {}
        self.indices = np.arange(space.size)[None]

    def add_to(self, rows: np.ndarray, factors: np.ndarray, orders: Stream) -> None:
        chosen, table = self._table(orders)
        for component in np.flatnonzero(factors.any((1, 2))):
            rows[0, component][:, chosen] += (table * factors[component]).T

    def values(self, coefficients: np.ndarray, orders: Stream) -> np.ndarray:
        chosen, table = self._table(orders)
        return coefficients[chosen] @ table

    def _table(self, orders: Stream) -> tuple[np.ndarray, np.ndarray]:
        """The polynomials whose derivative is not zero, and that derivative: [those, points]."""
        if orders not in self._tables:
            chosen = np.flatnonzero((self._degrees >= orders).all(1))
            table = np.ones((len(chosen), self._unit.shape[1]))
            for axis, degrees in enumerate(self._degrees[chosen].T):
                table[degrees > 0] *= self._factors(axis, orders[axis])[degrees[degrees > 0]]
            self._tables[orders] = chosen, table
        return self._tables[orders]

    def _factors(self, axis: int, order: int) -> np.ndarray:
        series = np.polynomial.legendre.legder(np.eye(1 + self._degrees.max()), order, 1 / self._halves[axis])
        return series.T @ np.polynomial.legendre.legvander(self._unit[axis], len(series) - 1).T
