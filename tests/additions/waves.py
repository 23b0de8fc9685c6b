import math
from dataclasses import dataclass

import numpy as np

from pinnsweep.models.base import Network


@dataclass(frozen=True)
class Waves(Network):
    """A sum of plane waves."""

    inputs: int
    outputs: int
    regions: int
    unknowns: int
    neurons: int = 1

    @classmethod
    def of(cls, outline, config):
        return cls(*map(len, (outline.domain, outline.fields, outline.regions, outline.unknowns)), config["width"])

    @property
    def parameters(self):
        return self.neurons * (self.inputs + 1 + self.outputs)

    def initial_weights(self, seed):
        return np.pad(np.random.default_rng(seed).normal(0, 0.5, self.parameters), (0, self.unknowns))

    def streams(self, weights, inputs, streams, region, ops):
        table = weights[..., : self.parameters].reshape(*weights.shape[:-1], self.neurons, -1)
        phase, sizes = table[..., : self.inputs] @ inputs + table[..., self.inputs, None], table[..., self.inputs + 1 :]

        def derivative(orders):
            factor = math.prod(table[..., axis, None] ** order for axis, order in enumerate(orders))
            return sizes.swapaxes(-1, -2) @ (factor * ops("sin")(phase + sum(orders) * math.pi / 2))

        return list(map(derivative, streams))
