"""Random networks and batches, and their residuals and gradients by nested autograd in float64."""

import functools
import itertools

import numpy as np
import torch
from hypothesis import strategies as st

from pinnsweep.executors.base import State
from pinnsweep.executors.batch import Batch
from pinnsweep.models.fields import PointValues
from pinnsweep.models.mlp import Mlp
from pinnsweep.models.streams import close_streams

ACTIVATIONS = {"tanh": torch.tanh, "sin": torch.sin, "silu": torch.nn.functional.silu}


def every_stream(inputs):
    """Returns each output stream as it is, and one residual that mixes everything."""
    streams = [value for side in inputs.outputs for field in side for value in field.values()]
    values = inputs.values
    mixed = values["w"] * streams[0] * streams[-1] - values["c"] * torch.sin(values["g"])
    return [*streams, sum((torch.exp(unknown) * streams[0] for unknown in inputs.unknowns), mixed)]


def functions_of_the_field(inputs):
    u, g, c = inputs.outputs[0][0][(0,)], inputs.values["g"], inputs.values["c"]
    positive = 1 + u * u
    return [
        torch.exp(u) + torch.log(positive) + torch.sqrt(positive) + torch.erf(u) + torch.cos(3 * u),
        torch.sigmoid(u) + torch.tanh(u) + torch.sinh(u) + u.cosh() + torch.tan(u / 9) + torch.log10(positive),
        positive**c + 2**u + u**3 + positive**-2 + positive**0.5 + (u - 9) ** torch.floor(c) + 1 / positive,
        torch.where((g > 0) & (u < 0.1), u, 2 * u) + abs(u) + torch.relu(u) + u.clamp(min=-0.1, max=0.1),
        torch.maximum(u, g) + torch.sign(g) * u + u * u.detach() + (g <= 0).to(u.dtype) * u - np.float64(2) * u,
        torch.atan2(g, c) * u + torch.erfc(g) + torch.ones_like(u) + torch.tensor(2.0) * u + u.where(g > 0, 3 * u),
    ]


def make_case(network, wanted, points, regions=(0,), runs=2, seed=0, head=every_stream, residuals=None):
    random = np.random.default_rng(seed)
    streams = close_streams(wanted, network.inputs)
    residuals = residuals or len(regions) * network.outputs * len(streams) + 1
    batch = Batch(
        residuals_at=head,
        streams=streams,
        regions=regions,
        inputs=random.uniform(-1, 1, (2, len(regions), network.inputs, points)),
        columns={"g": random.normal(size=(2, points))},
        constants={"c": random.uniform(1, 2, 2)},
        draw=np.arange(runs) % 2,
        scalars={"w": random.uniform(1, 2, runs)},
        weights=random.uniform(0.5, 2, (runs, residuals)),
    )
    weights = np.stack([network.initial_weights(run) for run in range(runs)])
    return batch, weights + 0.1 * random.normal(size=weights.shape)


def fresh_state(weights, dtype):
    weights = weights.astype(dtype)
    return State(weights, {"mean": np.zeros_like(weights), "variance": np.zeros_like(weights)})


@st.composite
def cases(draw, most_points=130, most_width=37, periodic=True):
    dimensions, regions = draw(st.integers(1, 4)), draw(st.integers(1, 2))
    layers = draw(st.integers(1, 3))
    network = Mlp(
        inputs=dimensions,
        outputs=draw(st.integers(1, 3)),
        layers=layers,
        width=draw(st.integers(1, most_width)),
        activation=draw(st.sampled_from(sorted(ACTIVATIONS))),
        regions=regions,
        unshared=draw(st.frozensets(st.integers(0, layers))),
        unknowns=draw(st.integers(0, 2)),
        fourier=draw(st.sampled_from([(), (), (0.2,) * dimensions])),
        periods=draw(st.sampled_from([(), (), ((0, 2.0),), ((dimensions - 1, 3.0),)])) if periodic else (),
    )
    possible = [s for s in itertools.product(range(5), repeat=dimensions) if sum(s) <= 4]
    wanted = draw(st.lists(st.sampled_from(possible), min_size=1, max_size=2))
    sides = tuple(draw(st.lists(st.integers(0, regions - 1), min_size=1, max_size=2)))
    points = draw(st.integers(1, most_points))
    return network, *make_case(network, wanted, points, sides, seed=draw(st.integers(0, 99)))


def mlp_outputs(network, weights, h, region):
    for layer, matrix in enumerate(network.matrices(weights, region)):
        h = matrix[:, :-1] @ (ACTIVATIONS[network.activation_of(layer - 1)](h) if layer else h) + matrix[:, -1:]
    return h


def autograd_streams(network, weights, points, streams, region, forward=None):
    coordinates = [torch.tensor(row, requires_grad=True) for row in points]
    angles = {axis: 2 * torch.pi * coordinates[axis] / period for axis, period in network.periods}
    features = [angles[axis].sin() if axis in angles else row for axis, row in enumerate(coordinates)]
    h = torch.stack([*features, *map(torch.cos, angles.values())])
    fields = [{streams[0]: field} for field in (forward or functools.partial(mlp_outputs, network))(weights, h, region)]
    for field, stream in itertools.product(fields, streams[1:]):
        axis = next(axis for axis, order in enumerate(stream) if order)
        lower = field[tuple(order - (index == axis) for index, order in enumerate(stream))]
        (field[stream],) = torch.autograd.grad(lower.sum(), coordinates[axis], create_graph=True)
    return fields


def point_weights(batch, run):
    return np.ones(batch.points) if batch.point_weights is None else batch.point_weights[batch.draw[run]]


def autograd_loss(network, batch, run, weights, forward=None):
    draw = batch.draw[run]
    outputs = [
        autograd_streams(network, weights, batch.inputs[draw, side], batch.streams, region, forward)
        for side, region in enumerate(batch.regions)
    ]
    values = {name: torch.tensor(value[draw]) for name, value in {**batch.columns, **batch.constants}.items()}
    values |= {name: torch.tensor(value[run]) for name, value in batch.scalars.items()}
    residuals = torch.stack(batch.residuals_at(PointValues(outputs, weights[network.parameters :], values)))
    return residuals, (
        torch.tensor(batch.weights[run]) * (torch.tensor(point_weights(batch, run)) * residuals.square()).mean(1)
    ).sum()


def assert_matches_autograd(executor, network, batch, weights, tolerance, forward=None):
    residuals, gradient, (squares, largest) = executor.residuals(0), executor.gradient(), executor.norms(0)
    for run, row in enumerate(weights):
        leaf = torch.tensor(row, requires_grad=True)
        expected, loss = autograd_loss(network, batch, run, leaf, forward)
        expected = expected.detach().numpy()
        assert_close(residuals[run], expected, tolerance)
        assert_close(gradient[run], torch.autograd.grad(loss, leaf)[0].numpy(), tolerance)
        assert_close(squares[run], (point_weights(batch, run) * expected**2).mean(1), tolerance)
        assert_close(largest[run], abs(expected).max(1), tolerance)


def assert_close(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert abs(actual - expected).max() <= tolerance * abs(expected).max()
