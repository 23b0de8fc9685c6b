"""How numbers lie in memory, so that a warp reads the tensor cores' operands with no two lanes on one bank.

Features come in blocks of 8. The tensor cores see a warp as 8 groups of 4 lanes, and a lane's *quad* of a block is two
features, 2 * member and the next, each at two of the warp's 16 points: group and group + 8.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.executors.ptx.assembly import Pointer, Whole

FEATURES, POINTS = 8, 16
VALUES, WEIGHTS = FEATURES * POINTS, FEATURES * FEATURES  # in a block of each


def blocks_of(features: int) -> int:
    return math.ceil(features / FEATURES)


def value_position(point: Any, feature: Any) -> Any:
    """In a block of values. Quads stay whole, and change places so that they can also be read across the points."""
    return point % 8 * 16 + ((feature // 2) ^ (point & 2)) * 4 + feature % 2 * 2 + point // 8


def weight_position(row: Any, column: Any) -> Any:
    """In a block of weights. Rows change places, so that it reads as well by rows as by columns."""
    return ((row // 2 + row % 2 * 2) % 4 + row % 2 * 4) * FEATURES + column


@dataclass(frozen=True)
class LayerBlocks:
    """A layer's matrix, block by block, and then its biases."""

    rows: int
    columns: int

    @classmethod
    def of(cls, rows: int, columns: int) -> "LayerBlocks":
        return cls(blocks_of(rows), blocks_of(columns))

    @property
    def biases(self) -> int:
        return self.rows * self.columns * WEIGHTS

    @property
    def size(self) -> int:
        return self.biases + self.rows * FEATURES

    def block(self, row: Any, column: Any) -> Any:
        return (row * self.columns + column) * WEIGHTS


def blocked(rows: int, columns: int) -> tuple[np.ndarray, int]:
    """Where each weight of a layer lies, with the biases as the last column; and the layer's size."""
    layer, (row, column) = LayerBlocks.of(rows, columns), np.indices((rows, columns))
    matrix = layer.block(row // FEATURES, column // FEATURES) + weight_position(row % FEATURES, column % FEATURES)
    return np.column_stack([matrix, layer.biases + np.arange(rows)]), layer.size


@dataclass(frozen=True)
class Tile:
    """A warp's values at one layer: for each stream, some blocks."""

    start: Pointer
    blocks: int  # set aside for each stream

    def __add__(self, numbers: Whole) -> "Tile":
        return Tile(self.start + numbers, self.blocks)

    def block(self, stream: Whole, block: Whole) -> Pointer:
        return self.start + stream * (self.blocks * VALUES) + block * VALUES
