"""Integrals, sums of second derivatives, `d` and unknown functions, in every executor, against nested autograd."""

import dataclasses
import importlib.util

import numpy as np
import pytest
import torch
from engine_cases import assert_close, fresh_state

from pinnsweep import Ball, Box, Problem, Unknown, d
from pinnsweep.executors.choice import executor_class
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.losses.second_sums import summed_axes
from pinnsweep.models.base import network_for
from pinnsweep.models.scaling import Scaling
from pinnsweep.models.streams import SecondSum
from pinnsweep.optimisers.adam import Adam
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Run

EXECUTORS = [("torch", "float64", 1e-10), ("numba", "float64", 1e-10), ("numba", "float32", 2e-4)]
EXECUTORS += [("triton", "float32", 2e-4)] * bool(importlib.util.find_spec("triton"))


def set_up(problem, **settings):
    """Two runs, in which inputs are scaled and all else has a scale of 1."""
    formulation = Formulation(problem)
    outline, terms = formulation.outline, [*formulation.terms, *formulation.priors]
    fields = {f"{name}.{region}": (1.0, 0.0) for name in outline.fields for region in outline.regions}
    scales = {term.label: [1.0] * len(term.needs.components) for term in terms}
    scaling = Scaling(
        fields, fields, scales, dict.fromkeys(outline.trained, 0.0), paces=dict.fromkeys(outline.trained, 1.0)
    )
    config = formulation.catalog.defaults() | {"layers": 2, "width": 5} | settings
    points = TrainingPoints(BatchMaker(formulation, lambda _: scaling), [Run("", config, seed) for seed in range(2)])
    network = network_for(outline, config)
    return network, points, np.random.default_rng(0).normal(0, 0.5, (2, network.size))


def field_of(network, weights, region, inputs):
    *hidden, last = network.matrices(weights, region)
    for matrix in hidden:
        inputs = getattr(torch.nn.functional, network.activation)(matrix[:, :-1] @ inputs + matrix[:, -1:])
    return (last[:, :-1] @ inputs + last[:, -1:])[0]


def slope(values, points):
    return torch.autograd.grad(values.sum(), points, create_graph=True)[0]


def build(name, dtype, network, batches, weights):
    device = "cuda" if torch.cuda.is_available() and name != "numba" else "cpu"
    return executor_class(name)(network, batches, len(batches), fresh_state(weights, dtype), device)


def assert_gradients(executor, weights, loss_of, tolerance):
    for run, gradient in enumerate(executor.gradient()):
        leaf = torch.tensor(weights[run], requires_grad=True)
        assert_close(gradient, torch.autograd.grad(loss_of(run, leaf), leaf)[0].numpy(), tolerance)


@pytest.mark.parametrize(("name", "dtype", "tolerance"), EXECUTORS)
@pytest.mark.parametrize("activation", ["tanh", "silu"])
def test_a_laplacian_in_six_coordinates_is_one_stream(name, dtype, tolerance, activation):
    axes, halves = ["x1", "x2", "x3", "nu", "x5", "t"], torch.tensor([[1], [2], [0.5], [1], [3], [1]])
    problem = Problem({axis: (-half, half) for axis, (half,) in zip(axes, halves.tolist())}, ["u"], time=None)

    @problem.equation
    def diffusion(u, u_t, u_x5x5, x1):
        return u_t - sum(d((1 + u * u + x1) * d(u, axis), axis) for axis in axes[:4]) - 2 * u_x5x5

    network, points, weights = set_up(problem, points_diffusion=20, activation=activation)
    (batch,) = points.drawn()
    assert [each for each in batch.streams if sum(each) > 1] == [(0, 0, 0, 0, 2, 0), SecondSum([1, 0.25, 4, 1, 0, 0])]

    def loss_of(run, leaf):
        at = (torch.tensor(batch.inputs[batch.draw[run], 0]) * halves).requires_grad_()
        first = slope(u := field_of(network, leaf, 0, at / halves), at)
        spread = sum(slope((1 + u * u + at[0]) * first[axis], at)[axis] for axis in range(4))
        return (first[5] - spread - 2 * slope(first[4], at)[4]).square().mean()

    assert_gradients(build(name, dtype, network, [batch], weights), weights, loss_of, tolerance)


@pytest.mark.parametrize(
    ("residual", "sets"),
    [
        (lambda u_xx, u_yy, u_zz, k: k * u_xx + k * u_yy + u_zz, [(0, 1)]),
        (lambda u_xx, u_yy, u_zz, u: u * (u_xx + u_yy + u_zz) ** 2, [(0, 1, 2)]),
        (lambda u_xx, u_yy: u_xx * u_yy, []),
        (lambda u_xx, u_yy: u_xx - u_yy, []),
        (lambda u_xx, u_yy: (u_xx + u_yy, u_xx), []),
        (lambda u_xx, u_yy, u_xxy: u_xx + u_yy + u_xxy, []),
        (lambda u_xx, u_yy: torch.where(u_xx > 0, 1.0, 2.0) * (u_xx + u_yy), []),
        (lambda u_xx, u_yy, x: u_xx + torch.where(x > 1e9, 0.0, u_yy), []),
        (lambda u_xx, u_yy: u_xx.detach() * (u_xx + u_yy), []),
    ],
)
def test_second_derivatives_are_summed_only_where_nothing_tells_them_apart(residual, sets):
    problem, residual.__name__ = Problem(dict.fromkeys("xyz", (0, 1)), ["u"], {"k": 2}), "balance"
    problem.equation(residual)
    assert summed_axes(problem, Formulation(problem).terms) == sets


@pytest.fixture(scope="module")
def two_regions():
    """An integral at every time, over a curved region and a box, whose integrand and target hold unknowns."""
    whole, core = Box(x=(-1, 1), y=(-1, 1), t=(0, 2)), Ball(x=0, y=0, radius=0.5)
    unknowns = {"mass": Unknown(0), "k": Unknown(0, of="x")}
    problem = Problem(whole, ["u"], unknowns=unknowns, regions={"core": core, "rest": whole - core})

    @problem.equation
    def heat(u_t, u_xx, u_yy):
        return u_t - u_xx - u_yy

    @problem.integral(equals="mass")
    def held(u, u_x, k_x):
        return u * u + k_x * u_x

    network, points, weights = set_up(problem, points_held=32 * 5, unshared="2", weight_held=3.0)
    batches = [batch for batch in points.drawn() if batch.pooling]
    function = problem.functions["k"]

    def totals(leaf):
        found = -leaf[network.parameters]
        for batch in batches:
            at = torch.tensor(batch.inputs[0, 0], requires_grad=True)
            values = dict(zip(function.coefficients, leaf[network.parameters + 1 :])) | {"x": at[0]}
            u, k = field_of(network, leaf, batch.regions[0], at), function.value(values.__getitem__)
            integrand = u * u + slope(k, at)[0] * slope(u, at)[0]
            found = found + 4 * (integrand * torch.tensor(batch.pooling.weights)).reshape(32, -1).sum(1)
        return found

    return network, batches, weights, totals


@pytest.mark.parametrize(("name", "dtype", "tolerance"), EXECUTORS)
def test_an_integral_over_two_regions_has_autograds_value_gradient_and_steps(name, dtype, tolerance, two_regions):
    network, batches, weights, totals = two_regions
    tolerance = max(tolerance, 1e-5)  # the disc's measure is not exact
    executor = build(name, dtype, network, batches, weights)
    assert sum(batch.pooling.weights.sum() for batch in batches) == pytest.approx(32)
    assert_close(executor.residuals(1)[1, 0], totals(torch.tensor(weights[1])).detach().numpy(), tolerance)
    assert_gradients(executor, weights, lambda _, leaf: 2 * 3 * totals(leaf).square().mean(), tolerance)
    Adam([{"epochs": 3, "lr": 1e-3, "lr_decay": 1}] * 2, network).advance(executor, 0, 3, np.ones(2, bool))
    adam = torch.optim.Adam([leaf := torch.tensor(weights[1], requires_grad=True)], 1e-3)
    for _ in range(3):
        adam.zero_grad()
        (6 * totals(leaf).square().mean()).backward()
        adam.step()
    assert_close(executor.state().weights[1] - weights[1], leaf.detach().numpy() - weights[1], 1e-2)


@pytest.mark.parametrize("name", ["torch", "numba"])
def test_an_integrals_jacobian_is_autograds(name, two_regions):
    network, batches, weights, totals = two_regions
    first = [
        dataclasses.replace(
            each,
            draw=each.draw[:1],
            weights=each.weights[:1],
            scalars={key: own[:1] for key, own in each.scalars.items()},
        )
        for each in batches
    ]
    expected = torch.autograd.functional.jacobian(totals, torch.tensor(weights[0])).numpy() * (3 / 32) ** 0.5
    assert_close(LeastSquares(network, first, (), name).jacobian(weights[0]), np.vstack([expected] * 2), 1e-5)
