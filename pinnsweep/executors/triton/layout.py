"""How a run's parameters lie on the device: padded, so that the kernel can load and add them in vectors."""

import numpy as np

from pinnsweep.models.mlp import Mlp

ALIGNMENT = 4  # numbers


def aligned(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT


class Layout:
    """A layer is its matrix, with each row padded, and then its biases. Padding is zero and stays so."""

    def __init__(self, network: Mlp) -> None:
        self.offsets = np.zeros_like(network.offsets, np.int32)
        self.positions = np.zeros(network.size, np.int64)  # of the parameters, in their usual order
        start = 0
        for layer, (rows, columns) in enumerate(network.shapes):
            stride = aligned(columns - 1)
            for offset in np.unique(network.offsets[:, layer]):
                self.offsets[network.offsets[:, layer] == offset, layer] = start
                matrix = self.positions[offset : offset + rows * columns].reshape(rows, columns)
                matrix[:, :-1] = start + stride * np.arange(rows)[:, None] + np.arange(columns - 1)
                matrix[:, -1] = start + stride * rows + np.arange(rows)
                start += stride * rows + aligned(rows)
        self.size = aligned(start + network.unknowns)
        self.positions[network.parameters :] = np.arange(self.size - network.unknowns, self.size)

    def spread(self, values: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(values), self.size), values.dtype)
        padded[:, self.positions] = values
        return padded
