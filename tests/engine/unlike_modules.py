"""Modules as researchers write them."""

import math

import numpy as np
import torch
from torch import nn


class Siren(nn.Module):
    def __init__(self, inputs, outputs, hidden=(7, 5), omega=3):
        super().__init__()
        self.omega, sizes = omega, [inputs, *hidden]
        self.layers = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))
        self.head = nn.Linear(sizes[-1], outputs, bias=False)

    def forward(self, x):
        for layer in self.layers:
            x = torch.sin(self.omega * layer(x))
        return self.head(x)


class Fourier(nn.Module):
    """Random frequencies from NumPy in a plain attribute, a skip connection, and an adaptive activation."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.frequencies = torch.tensor(np.random.normal(0, 0.3, (inputs, 4)))
        self.slope, self.first, self.last = (
            nn.Parameter(torch.tensor(0.7)),
            nn.Linear(8, 6),
            nn.Linear(6 + inputs, outputs),
        )

    def forward(self, x):
        phases = x @ (2 * math.pi * self.frequencies)
        h = torch.tanh(self.slope * self.first(torch.cat([phases.sin(), phases.cos()], dim=-1)))
        return self.last(torch.cat([h, x], 1))


class Tied(nn.Module):
    """One layer used three times, a normalisation, work in place, and matrices stored by columns."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.matrix, self.offset = nn.Parameter(torch.randn(inputs, 6)), nn.Parameter(torch.zeros(1, 6))
        self.again, self.norm = nn.Linear(6, 6), nn.LayerNorm(6)
        self.last = nn.Sequential(nn.Softplus(), nn.Linear(6, outputs), nn.SiLU())

    def forward(self, x):
        h = x @ self.matrix + self.offset
        for activation in (nn.GELU(), nn.Mish(), nn.Sigmoid()):
            step = self.again(h)
            step *= 0.5
            h = self.norm(h + activation(step))
        return self.last(h)


class Separable(nn.Module):
    """A network for each coordinate, their product, a sum over features, and a hard constraint."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.outputs = outputs
        self.factors = nn.ModuleList(
            nn.Sequential(nn.Linear(1, 5), nn.Tanh(), nn.Linear(5, 3 * outputs)) for _ in range(inputs)
        )

    def forward(self, x):
        product = math.prod(net(column) for net, column in zip(self.factors, x.split(1, dim=1)))
        bubble = (1 - x[:, :1].squeeze() ** 2)[:, None]
        return bubble * product.view(len(x), self.outputs, 3).sum(-1) + torch.arange(self.outputs)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, slope):
        return 3 * context.saved_tensors[0] ** 2 * slope


class Chebyshev(nn.Module):
    """A recurrence that assigns to slices, and a custom function."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.last = nn.Linear(4 * inputs, outputs)

    def forward(self, x):
        terms = torch.ones(*x.shape, 4, dtype=x.dtype)
        terms[:, :, 1] = x
        for degree in (2, 3):
            terms[:, :, degree] = 2 * x * terms[:, :, degree - 1].clone() - terms[:, :, degree - 2].clone()
        return Cube.apply(self.last(terms.flatten(1)))


class Monomials(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.last = nn.Linear(3 * inputs, outputs)

    def forward(self, x):
        return self.last((x[..., None] ** torch.arange(3, 6)).flatten(1))


class Attention(nn.Module):
    """Each coordinate is a token. This is not made of linear and pointwise steps."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.embed, self.attention = nn.Linear(1, 4), nn.MultiheadAttention(4, 2, batch_first=True)
        self.last = nn.utils.parametrizations.weight_norm(nn.Linear(4 * inputs, outputs))

    def forward(self, x):
        tokens = self.embed(x[..., None]).tanh()
        return self.last(self.attention(tokens, tokens, tokens, need_weights=False)[0].flatten(1))


class Radial(nn.Module):
    """Nor is this, since it turns its points sideways."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.centres, self.sizes = nn.Parameter(torch.rand(5, inputs, 1)), nn.Parameter(torch.randn(outputs, 5))
        self.register_buffer("order", torch.randperm(5))

    def forward(self, x):
        bumps = torch.exp(-((x.T - self.centres) ** 2).sum(1))
        return (self.sizes @ bumps[self.order]).T * torch.tensor([1.5]) + torch.zeros(len(x), 1)
