"""The shape of a network, and where each of its parameters lies in a run's flat vector."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Network:
    """Layer 0 is the first hidden one and layer `layers` the output.

    A layer is stored as an [outputs, inputs + 1] matrix whose last column is the bias. An unshared layer is
    stored once per region. The problem's unknowns come last.
    """

    inputs: int
    outputs: int
    layers: int
    width: int
    activation: str = "tanh"
    regions: int = 1
    unshared: frozenset[int] = frozenset()
    unknowns: int = 0
    fourier: float = 0.0  # above 0, the first layer is sines with frequencies of this deviation
    tf32: bool = False  # whether a GPU may round the operands of its products to 11 bits

    @functools.cached_property
    def shapes(self) -> list[tuple[int, int]]:
        sizes = [self.inputs, *[self.width] * self.layers, self.outputs]
        return [(after, before + 1) for before, after in itertools.pairwise(sizes)]

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        """[regions, layers + 1]: where the matrix that a region uses for a layer starts."""
        offsets = np.zeros((self.regions, self.layers + 1), np.int64)
        start = 0
        for layer, (rows, columns) in enumerate(self.shapes):
            copies = self.regions if layer in self.unshared else 1
            offsets[:, layer] = start + rows * columns * np.arange(copies)
            start += rows * columns * copies
        return offsets

    @property
    def parameters(self) -> int:
        return int(self.offsets.max()) + self.outputs * (self.width + 1)

    @property
    def size(self) -> int:
        return self.parameters + self.unknowns

    def activation_of(self, layer: int) -> str:
        return "sin" if layer == 0 and self.fourier else self.activation

    def matrices(self, weights: Any, region: int = 0) -> list[Any]:
        """Views of a region's layers in `weights`, a NumPy array or tensor of shape [..., size]."""
        return [
            weights[..., start : start + rows * columns].reshape(*weights.shape[:-1], rows, columns)
            for start, (rows, columns) in zip(self.offsets[region].tolist(), self.shapes)
        ]

    def initial_weights(self, seed: int) -> np.ndarray:
        """Glorot normal weights and zero biases. Every region starts from the same network."""
        weights = np.zeros(self.size)
        for region in range(self.regions):
            generator = np.random.default_rng([seed, 0])
            for matrix in self.matrices(weights, region):
                rows, columns = matrix[:, :-1].shape
                matrix[:, :-1] = generator.normal(0, (2 / (rows + columns)) ** 0.5, (rows, columns))
            if self.fourier:
                first = self.matrices(weights, region)[0]
                first[:, :-1] = generator.normal(0, 2 * np.pi * self.fourier, first[:, :-1].shape)
                first[:, -1] = generator.uniform(0, 2 * np.pi, len(first))
        return weights
