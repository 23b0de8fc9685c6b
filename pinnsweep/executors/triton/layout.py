"""How a run's parameters lie on a GPU: padded, so that a kernel can load and add them in vectors."""

import numpy as np

from pinnsweep.models.mlp import Mlp

ALIGNMENT = 4  # numbers


def aligned(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT


def _by_rows(rows: int, columns: int) -> tuple[np.ndarray, int]:
    """A layer is its matrix, with each row padded, and then its biases. Returns their positions, and its size."""
    stride, (row, column) = aligned(columns), np.indices((rows, columns))
    return np.column_stack([stride * row + column, stride * rows + np.arange(rows)]), stride * rows + aligned(rows)


class Layout:
    """The layers, and then the unknowns. Padding is zero and stays so."""

    def __init__(self, network: Mlp) -> None:
        self.offsets = np.zeros_like(network.offsets, np.int32)
        self.positions = np.zeros(network.size, np.int64)  # of the parameters, in their usual order
        start = 0
        for layer, (rows, columns) in enumerate(network.shapes):
            positions, size = _by_rows(rows, columns - 1)
            for offset in np.unique(network.offsets[:, layer]):
                self.offsets[network.offsets[:, layer] == offset, layer] = start
                self.positions[offset : offset + rows * columns] = start + positions.ravel()
                start += size
        self.positions[network.parameters :] = start + np.arange(network.unknowns)
        self.size = start + aligned(network.unknowns)

    def spread(self, values: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(values), self.size), values.dtype)
        padded[:, self.positions] = values
        return padded
