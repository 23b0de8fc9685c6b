"""What every network must do."""

import itertools

import numpy as np
import pytest
import torch
from engine_cases import assert_close

from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.domain import Domain
from pinnsweep.models.streams import close_streams
from pinnsweep.parts import NETWORKS, load_part
from pinnsweep.problems.outline import Outline
from pinnsweep.settings import SETTINGS
from pinnsweep.symbolic.program import numpy_operation, torch_operation

CONFIG = {setting.name: setting.default for setting in SETTINGS if "<" not in setting.name} | {"layers": 2, "width": 5}
HALVES = {"lower": Cuboid(((0, 1), (0, 0.5))), "upper": Cuboid(((0, 1), (0.5, 1)))}
OUTLINE = Outline(Domain({"x": (0, 1), "y": (0, 1)}, HALVES, None), [*"uvw"], {}, {"k": None}, {}, {}, ["x"])
STREAMS = close_streams([(2, 1), (0, 4)], 2)
POINTS = np.random.default_rng(0).uniform(-1, 1, (2, 7))


@pytest.fixture(params=itertools.product(NETWORKS, ["none", "periodic"]), ids="-".join)
def build(request):
    name, embed = request.param
    return lambda: load_part(NETWORKS[name]).of(OUTLINE, CONFIG | {"embed": embed, "network": name})


@pytest.fixture
def network(build):
    return build()


def moved_weights(network, seed=0):
    return network.initial_weights(seed) + 0.1 * np.random.default_rng(seed).normal(size=network.size)


def test_its_start_depends_on_the_seed_alone(network, build):
    first, again, other = map(network.initial_weights, (0, 0, 1))
    assert (first.shape, first[network.parameters :].tolist()) == ((network.size,), [0])
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert {network, build()} == {network}
    assert network.flops >= network.neurons > 0


def test_each_stream_is_autograds_derivative(network):
    points = torch.tensor(POINTS, requires_grad=True)
    streams = dict(
        zip(STREAMS, network.streams(torch.tensor(moved_weights(network)), points, STREAMS, 1, torch_operation))
    )
    for stream in STREAMS[1:]:
        axis = next(axis for axis, order in enumerate(stream) if order)
        lower = streams[tuple(order - (each == axis) for each, order in enumerate(stream))]
        expected = [torch.autograd.grad(field.sum(), points, retain_graph=True)[0][axis] for field in lower]
        assert_close(streams[stream].detach().numpy(), torch.stack(expected).numpy(), 1e-10)


def test_a_pack_in_torch_is_each_run_in_numpy(network):
    weights = np.array([moved_weights(network, seed) for seed in (0, 1)])
    packed = network.streams(torch.tensor(weights), torch.tensor(np.array([POINTS] * 2)), STREAMS, 0, torch_operation)
    for run, row in enumerate(weights):
        alone = network.streams(row, POINTS, STREAMS, 0, numpy_operation)
        assert_close(np.array([each[run] for each in packed]), np.array(alone), 1e-12)


@pytest.mark.parametrize("region", [0, 1])
def test_a_region_depends_only_on_the_parameters_that_it_names(network, region):
    weights = torch.tensor(moved_weights(network), requires_grad=True)
    (values,) = network.streams(weights, torch.tensor(POINTS), STREAMS[:1], region, torch_operation)
    (gradient,) = torch.autograd.grad(values.square().sum(), weights)
    assert set(np.flatnonzero(gradient)) <= set(network.parameters_of(region))
