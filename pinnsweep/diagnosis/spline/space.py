"""Products of B-splines on a box, and the points at which they are evaluated."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.models.streams import Stream

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


@dataclass(frozen=True, eq=False)
class Blocks:
    """Points in blocks. A block lies within one cell, and is the product of a few positions along each axis."""

    positions: Sequence[np.ndarray]  # by axis: [blocks, positions]
    shares: np.ndarray  # [blocks, points]: the part of the place that each stands for

    @classmethod
    def scattered(cls, points: np.ndarray) -> "Blocks":
        return cls(list(points[:, :, None]), np.full((points.shape[1], 1), 1 / max(1, points.shape[1])))

    @classmethod
    def gauss(cls, breaks: Sequence[np.ndarray]) -> "Blocks":
        """An axis with a single break is flat."""
        cells = np.indices([max(1, len(each) - 1) for each in breaks]).reshape(len(breaks), -1)
        positions, shares = [], []
        for ends, cell in zip(breaks, cells):
            if len(ends) == 1:
                positions.append(np.full((len(cell), 1), ends[0]))
            else:
                halves = np.diff(ends)[cell, None] / 2
                positions.append(ends[cell, None] + halves * (1 + _NODES))
                shares.append(halves * _WEIGHTS / np.ptp(ends))
        return cls(positions, functools.reduce(_outer, shares, np.ones((cells.shape[1], 1))))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.shares), *(each.shape[1] for each in self.positions)

    @functools.cached_property
    def points(self) -> np.ndarray:
        """[coordinates, blocks * points]."""
        axes = range(len(self.positions))
        spread = (
            np.expand_dims(each, tuple(1 + other for other in axes if other != axis))
            for axis, each in enumerate(self.positions)
        )
        return np.array([np.broadcast_to(each, self.shape).ravel() for each in spread])

    def only(self, kept: np.ndarray) -> "Blocks":
        return Blocks([each[kept] for each in self.positions], self.shares[kept] / self.shares[kept].sum())

    def shifted(self, shift: Sequence[float]) -> "Blocks":
        return Blocks([each + step for each, step in zip(self.positions, shift)], self.shares) if shift else self


@dataclass(frozen=True, eq=False)
class Splines:
    breaks: Sequence[np.ndarray]  # by axis: the ends of the cells
    degrees: Sequence[int]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(ends) - 1 + degree for ends, degree in zip(self.breaks, self.degrees))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cells(self) -> int:
        return math.prod(len(ends) - 1 for ends in self.breaks)

    @property
    def constant(self) -> np.ndarray:
        """The coefficients of 1."""
        return np.ones(self.size)

    @property
    def wavenumbers(self) -> np.ndarray:
        """Of a single spline, along each axis."""
        return np.array([2 * len(ends) / np.ptp(ends) for ends in self.breaks])

    def basis(self, blocks: Blocks) -> "LocalBasis":
        return LocalBasis(self, blocks)

    def cell_of(self, axis: int, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.breaks[axis][1:-1], positions)

    def centres(self, axis: int) -> np.ndarray:
        """Where each spline along the axis has its weight: Greville's points."""
        degree = self.degrees[axis]
        return np.convolve(self._knots(axis)[1:-1], np.full(degree, 1 / degree), "valid")

    def along(self, axis: int, coefficients: np.ndarray) -> Any:
        from scipy.interpolate import BSpline

        return BSpline.construct_fast(self._knots(axis), coefficients, self.degrees[axis])

    def taking_over(self, coarser: "Splines", coefficients: np.ndarray) -> np.ndarray:
        """The same functions [fields, size], in these splines."""
        values = coefficients.reshape(-1, *coarser.shape)
        for axis, (new, old) in enumerate(zip(self.shape, coarser.shape)):
            at = self.centres(axis)
            change = np.linalg.solve(self.along(axis, np.eye(new))(at), coarser.along(axis, np.eye(old))(at))
            values = np.tensordot(values, change, (1, 1))  # the axis goes last, so that all end up in order
        return values.reshape(len(coefficients), -1)

    def _knots(self, axis: int) -> np.ndarray:
        return np.pad(self.breaks[axis], self.degrees[axis], "edge")


class LocalBasis:
    """The few splines that are not zero in each block."""

    def __init__(self, splines: Splines, blocks: Blocks) -> None:
        self._splines, self._blocks, self._factors = splines, blocks, dict[tuple[int, int], np.ndarray]()
        self.indices = np.zeros((len(blocks.shares), 1), int)  # [blocks, splines]
        for axis, (count, degree) in enumerate(zip(splines.shape, splines.degrees)):
            first = splines.cell_of(axis, blocks.positions[axis][:, :1])
            own = first + (np.arange(degree + 1) - first) % (degree + 1)
            self.indices = (self.indices[:, :, None] * count + own[:, None]).reshape(len(own), -1)

    def add_to(self, rows: np.ndarray, factors: np.ndarray, orders: Stream) -> None:
        """To rows [blocks, components, points, splines]: each spline's derivative, times each point's factor."""
        table, *others = (self._factor(*each) for each in enumerate(orders))
        for factor in others:
            table = table[:, :, None, :, None] * factor[:, None, :, None]
            table = table.reshape(len(table), math.prod(table.shape[1:3]), -1)
        for component in np.flatnonzero(factors.any((1, 2))):
            rows[:, component] += factors[component, ..., None] * table

    def values(self, coefficients: np.ndarray, orders: Stream) -> np.ndarray:
        """The derivative of one function, at every point."""
        values = coefficients[self.indices]
        for axis, order in enumerate(orders):
            factor = self._factor(axis, order)
            values = values.reshape(len(factor), factor.shape[2], -1).swapaxes(1, 2) @ factor.swapaxes(1, 2)
        return values.ravel()

    def _factor(self, axis: int, order: int) -> np.ndarray:
        """[blocks, positions, degree + 1]. Splines that far apart never overlap, so they can share a column."""
        if (axis, order) not in self._factors:
            count, columns = self._splines.shape[axis], self._splines.degrees[axis] + 1
            spline = self._splines.along(axis, np.eye(columns)[np.arange(count) % columns])
            self._factors[axis, order] = spline(self._blocks.positions[axis], order)
        return self._factors[axis, order]


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)
