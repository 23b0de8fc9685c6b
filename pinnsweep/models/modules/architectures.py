"""Two networks by Wang and others, written as a user's module would be."""

import math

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


class Modified(nn.Module):
    """The modified MLP (Wang, Teng and Perdikaris 2021): each layer chooses between two encodings of the input."""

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
        self.activation, features = _ACTIVATIONS[activation], width if fourier else inputs
        self.embedding = Sines(inputs, width, fourier) if fourier else nn.Identity()
        self.first, self.second = _layer(features, width), _layer(features, width)
        self.hidden = nn.ModuleList(_layer(width if layer else features, width) for layer in range(layers))
        self.last = _layer(width, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = self.embedding(x)
        first = self.activation(self.first(h))
        difference = self.activation(self.second(h)) - first
        for layer in self.hidden:
            h = first + self.activation(layer(h)) * difference
        return self.last(h)


class Pirate(nn.Module):
    """PirateNet (Wang, Li, Chen and Perdikaris 2024): blocks of three gated layers, each at first passed by.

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
        self.embedding = Sines(inputs, width, fourier or 1 / math.pi)
        self.first, self.second = _layer(width, width), _layer(width, width)
        self.blocks = nn.ModuleList(nn.ModuleList(_layer(width, width) for _ in range(3)) for _ in range(count))
        self.shares = nn.Parameter(torch.zeros(count))
        self.last = _layer(width, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = self.embedding(x)
        first = self.activation(self.first(h))
        difference = self.activation(self.second(h)) - first
        for number, (*gated, final) in enumerate(self.blocks):
            inner = h
            for layer in gated:
                inner = first + self.activation(layer(inner)) * difference
            h = h + self.shares[number] * (self.activation(final(inner)) - h)
        return self.last(h)
