"""The multilayer perceptron, whose layers regions may share (a TPINN) or own."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.models.base import Network
from pinnsweep.models.embedding import Periods, periods_of
from pinnsweep.models.steps import Formula, Product, Step
from pinnsweep.problems.outline import Outline
from pinnsweep.settings import AUTO, Config


@dataclass(frozen=True)
class Mlp(Network):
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
    fourier: tuple[float, ...] = ()  # if any, the first layer is sines; by input, the deviation of their frequencies
    tf32: bool = False  # whether a GPU may round the operands of its products to 11 bits
    periods: Periods = ()

    @classmethod
    def of(cls, outline: Outline, config: Config) -> "Mlp":
        domain = outline.domain
        own = [config.get(f"fourier.{name}", AUTO) for name in domain]
        fourier = tuple(config["fourier"] if each == AUTO else each for each in own)
        return cls(
            len(domain),
            len(outline.fields),
            config["layers"],
            config["width"],
            config["activation"],
            regions=len(outline.regions),
            unshared=_unshared_layers(config),
            unknowns=len(outline.trained),
            fourier=fourier if any(fourier) else (),
            tf32=config["dtype"] == "tf32",
            periods=periods_of(outline, config),
        )

    @functools.cached_property
    def shapes(self) -> list[tuple[int, int]]:
        sizes = [self.features, *[self.width] * self.layers, self.outputs]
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
    def neurons(self) -> int:
        return self.layers * self.width

    @property
    def flops(self) -> float:
        return sum(2 * rows * columns + 40 * rows for rows, columns in self.shapes)  # products, then activations

    @property
    def scales_inputs_by_region(self) -> bool:
        return 0 in self.unshared

    def parameters_of(self, region: int) -> np.ndarray:
        starts = self.offsets[region].tolist()
        return np.concatenate([np.arange(at, at + rows * columns) for at, (rows, columns) in zip(starts, self.shapes)])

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
                first[:, :-1] = generator.normal(0, self._frequencies(), first[:, :-1].shape)
                first[:, -1] = generator.uniform(0, 2 * np.pi, len(first))
        return weights

    def taking_over(self, other: Network, weights: np.ndarray, seed: int) -> np.ndarray:
        """New neurons start with no say, so a wider network is the same function."""
        assert isinstance(other, Mlp)
        taken = self.initial_weights(seed)
        for region in range(self.regions):
            for new, old in zip(self.matrices(taken, region), other.matrices(weights, region)):
                rows, columns = np.minimum(new.shape, old.shape)
                new[:rows] = 0
                new[:rows, : columns - 1], new[:rows, -1] = old[:rows, : columns - 1], old[:rows, -1]
        return taken

    @property
    def blocks(self) -> list[np.ndarray]:
        everywhere = (each for region in range(self.regions) for each in self.matrices(np.arange(self.size), region))
        return list({int(each[0, 0]): each for each in everywhere}.values())

    def steps(self, region: int) -> Sequence[Step]:
        return _steps(self, region)

    def _frequencies(self) -> np.ndarray:
        """By feature, in radians. Along a circle, a sine and a cosine move at 2 pi / period."""
        by_feature = 2 * np.pi * np.array([*self.fourier, *(self.fourier[axis] for axis, _ in self.periods)])
        for position, (axis, period) in enumerate(self.periods, self.inputs):
            by_feature[[axis, position]] *= period / (2 * np.pi)
        return by_feature


@functools.lru_cache(1024)
def _steps(network: Mlp, region: int) -> Sequence[Step]:
    steps: list[Step] = []
    for layer, (start, (rows, columns)) in enumerate(zip(network.offsets[region].tolist(), network.shapes)):
        steps.append(Product(len(steps), rows, columns - 1, True, start, (columns, 1)))
        steps.append(Formula((len(steps),), rows, network.activation_of(layer)))
    return steps[:-1]


def _unshared_layers(config: Config) -> frozenset[int]:
    """Counted from 0, where the setting counts from 1."""
    choice, count = config.get("unshared", "none"), config["layers"] + 1
    if choice in ("none", "all"):
        return frozenset(range(count) if choice == "all" else ())
    owned = frozenset(int(layer) - 1 for layer in choice.split(","))
    if max(owned) >= count:
        raise InputError(f"unshared: there is no layer {max(owned) + 1}; the output layer is number {count}")
    return owned
