"""Two networks by Wang and others, written as a user's module would be."""

import math
from collections.abc import Callable

import torch
from torch import nn

_ACTIVATIONS = {"tanh": torch.tanh, "sin": torch.sin, "silu": nn.functional.silu}


def _layer(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Sines(nn.Module):
    """Random Fourier features. The frequencies have this deviation, in cycles per unit, and are not trained."""

    def __init__(self, inputs: int, width: int, deviation: float) -> None:
        super().__init__()
        self.phases = nn.Linear(inputs, width).requires_grad_(False)
        nn.init.normal_(self.phases.weight, std=2 * math.pi * deviation)
        nn.init.uniform_(self.phases.bias, 0, 2 * math.pi)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.sin(self.phases(x))


class Gate(nn.Module):
    """Chooses, feature by feature, between two encodings of the input."""

    def __init__(self, features: int, width: int, activation: Callable) -> None:
        super().__init__()
        self.first, self.second, self.activation = _layer(features, width), _layer(features, width), activation

    def forward(self, x: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        first = self.activation(self.first(x))
        difference = self.activation(self.second(x)) - first
        return lambda z: first + self.activation(z) * difference


class Modified(nn.Module):
    """The modified MLP (Wang, Teng and Perdikaris 2021): every layer goes through one gate."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        layers: int = 3,
        width: int = 24,
        activation: str = "tanh",
        fourier: float = 0.0,
    ) -> None:
        super().__init__()
        features = width if fourier else inputs
        self.embedding = Sines(inputs, width, fourier) if fourier else nn.Identity()
        self.gate = Gate(features, width, _ACTIVATIONS[activation])
        self.hidden = nn.ModuleList(_layer(width if layer else features, width) for layer in range(layers))
        self.last = _layer(width, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gated = self.gate(h := self.embedding(x))
        for layer in self.hidden:
            h = gated(layer(h))
        return self.last(h)


class Pirate(nn.Module):
    """PirateNet (Wang, Li, Chen and Perdikaris 2024): blocks of three layers, each block at first passed by.

    `layers` is rounded up to whole blocks.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        layers: int = 3,
        width: int = 24,
        activation: str = "tanh",
        fourier: float = 0.0,
    ) -> None:
        super().__init__()
        self.activation, count = _ACTIVATIONS[activation], math.ceil(layers / 3)
        self.embedding, self.gate = Sines(inputs, width, fourier or 1 / math.pi), Gate(width, width, self.activation)
        self.blocks = nn.ModuleList(nn.ModuleList(_layer(width, width) for _ in range(3)) for _ in range(count))
        self.shares = nn.Parameter(torch.zeros(count))
        self.last = _layer(width, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gated = self.gate(h := self.embedding(x))
        for number, (first, second, third) in enumerate(self.blocks):
            h = h + self.shares[number] * (self.activation(third(gated(second(gated(first(h)))))) - h)
        return self.last(h)
