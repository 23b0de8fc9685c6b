"""A user's module, against itself under nested autograd."""

import copy
import dataclasses
import random
from pathlib import Path

import numpy as np
import pytest
import torch
import unlike_modules
from engine_cases import assert_close, assert_matches_autograd, fresh_state, make_case
from torch import nn

from pinnsweep.errors import InputError
from pinnsweep.executors.choice import build_executor
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.domain import Domain
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.models.base import network_for
from pinnsweep.models.modules.architectures import Modified, Pirate
from pinnsweep.models.modules.smoothness import require_smooth
from pinnsweep.models.modules.tracing import build
from pinnsweep.models.streams import SecondSum, close_streams, with_sums
from pinnsweep.problems.outline import Outline
from pinnsweep.search.modules import find_modules
from pinnsweep.symbolic.program import numpy_operation

HALVES = {"lower": Cuboid(((0, 1), (0, 0.5))), "upper": Cuboid(((0, 1), (0.5, 1)))}
OUTLINE = Outline(Domain({"x": (0, 1), "y": (0, 1)}, HALVES, None), [*"uv"], {}, {"k": None}, {}, {}, ["x"])
STEPWISE = [
    Modified,
    Pirate,
    *(getattr(unlike_modules, name) for name in ("Siren", "Fourier", "Tied", "Separable", "Chebyshev")),
]
GENERAL = [unlike_modules.Attention, unlike_modules.Radial, unlike_modules.Monomials]


def network_of(kind, **settings):
    outline = dataclasses.replace(OUTLINE, modules=find_modules({"network": kind}, Path.cwd()))
    return network_for(outline, {"network": kind.__name__, "scaling": "auto", **settings})


def as_written(network, kind):
    module = build(kind, (network.features, 2), {}, 0).double()

    def forward(weights, features, region):
        own = weights[network.parameters_of(region)]
        tensors = dict(zip(network.graph.tensors, network.graph.tensors_in(own)))
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return torch.func.functional_call(module, tensors, features.T).T

    # torch's fused layer norm has wrong third derivatives in reverse mode too.
    for part in (each for each in module.modules() if isinstance(each, nn.LayerNorm)):
        part.forward = lambda h, own=part: (
            (h - h.mean(1, True)) * (h.var(1, False, True) + own.eps) ** -0.5 * own.weight + own.bias
        )
    return forward


@pytest.mark.parametrize("kind", [*STEPWISE, *GENERAL])
def test_residuals_gradients_and_jacobians_are_autograds(kind):
    network = network_of(kind, embed="periodic" if kind in (Pirate, unlike_modules.Attention) else "none")
    batch, weights = make_case(network, [(2, 1)] if kind in STEPWISE else [(2, 0), (0, 1)], 53, (1, 0))
    is_trained = np.isin(np.arange(network.size), np.concatenate([*network.blocks, [network.parameters]], axis=None))
    weights = np.where(is_trained, weights, network.initial_weights(0))
    for name in ("auto", "torch"):
        executor = build_executor(network, [batch], 1, fresh_state(weights, float), "cpu", name)
        assert executor.name == ("numba" if name == "auto" and kind in STEPWISE else "torch")
        assert_matches_autograd(executor, network, batch, weights, 1e-10, as_written(network, kind))
    loss = LeastSquares(network, [batch.of_runs([0])])
    assert_close(2 * loss.residuals(weights[0]) @ loss.jacobian(weights[0]), executor.gradient()[0], 1e-10)
    for axis in range(2):
        require_smooth(network, axis, 2, "x")


def test_a_laplacian_goes_through_a_formula_as_one_stream():
    network, apart = network_of(unlike_modules.Separable), close_streams([(2, 0), (0, 2)], 2)
    weights, points = network.initial_weights(0), np.random.default_rng(0).uniform(-1, 1, (2, 9))
    parts = dict(zip(apart, network.streams(weights, points, apart, 0, numpy_operation)))
    *_, total = network.streams(weights, points, with_sums(apart, [SecondSum([1, 0.3])]), 0, numpy_operation)
    assert_close(total, parts[2, 0] + 0.3 * parts[0, 2], 1e-12)


def test_a_seed_gives_one_start_and_leaves_the_callers_generators_alone():
    network = network_of(unlike_modules.Fourier)
    states = copy.deepcopy((random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()))
    first, other = network.initial_weights(0), network.initial_weights(1)
    assert states == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    frequencies = network.graph.tensors["frequencies"].positions
    assert not np.isin(first[frequencies], other[frequencies]).any()
    torch.set_default_dtype(torch.float64)
    try:
        assert np.array_equal(network.initial_weights(0), first)
    finally:
        torch.set_default_dtype(torch.float32)


def around(middle, after=None):
    class Net(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.first, self.middle, self.last = nn.Linear(inputs, 8), middle, nn.Linear(8, outputs)
            self.factor = random.random()

        def forward(self, x):
            y = self.last(self.middle(self.first(x)))
            return after(self, y) if after else y

    return Net


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (around(nn.ReLU()), "second derivative in x, which is zero everywhere, as with ReLU"),
        (around(lambda h: h.sin().relu()), "its first derivative jumps"),
        (around(lambda h: h.tanh() * h.detach()), "is not the true one"),
        (around(nn.BatchNorm1d(8)), "mixes points"),
        (around(lambda h: h.cumsum(0).tanh()), "mixes points"),
        (around(lambda h: h.tanh() / len(h)), "mixes points"),
        (around(nn.Dropout()), "random"),
        (around(torch.tanh, lambda net, y: net.factor * y), "any random number in a buffer"),
        (around(lambda h: h.tanh() if h.abs().max() < 99 else h), "use torch.where"),
        (around(lambda h: torch.tensor(np.tanh(h.numpy()))), "calling Net failed|more than its tensors"),
        (around(torch.tanh, lambda _, y: y[:, 0]), r"must return \[12, 2\], but gives \[12\]"),
        (around(lambda h: h.nonsense()), r"(?s)calling Net failed.*test_modules.py, line \d+"),
    ],
)
def test_a_module_without_the_derivatives_is_refused_with_the_cause(kind, cause):
    with pytest.raises(InputError, match=cause):
        require_smooth(network_of(kind), 0, 2, "x")


@pytest.mark.parametrize(
    ("middle", "order"), [(nn.ReLU(), 1), (nn.ELU(), 2), (lambda h: h.relu() ** 3, 3), (lambda h: (40 * h).sin(), 4)]
)
def test_a_module_needs_only_the_derivatives_that_are_asked_for(middle, order):
    require_smooth(network := network_of(around(middle)), 0, order, "x")
    assert network.steps(0)
