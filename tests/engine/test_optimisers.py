"""What every optimiser must do."""

import itertools

import numpy as np
import pytest
from engine_cases import make_case

from pinnsweep.executors.base import State
from pinnsweep.executors.choice import build_executor
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.models.mlp import Mlp
from pinnsweep.optimisers import soap
from pinnsweep.optimisers.base import Workload
from pinnsweep.parts import FINISHES, OPTIMISERS, load_part

NETWORK = Mlp(1, 1, 1, 6)


def fit(inputs):
    return [inputs.outputs[0][0][(0,)] - 0.1 * inputs.values["g"] - inputs.values["c"]]


@pytest.mark.parametrize("address", [*OPTIMISERS.values(), *FINISHES.values()])
def test_it_knows_its_cost(address):
    kind, small, large = load_part(address), Workload(100, 50, 1e5), Workload(1000, 500, 1e7)
    assert small.gradient_flops <= kind.flops(small) < kind.flops(large)
    assert 0 <= kind.numbers(small) <= kind.numbers(large)
    assert kind.most_parameters > small.size and not kind.refusal(small)


@pytest.mark.parametrize("name", OPTIMISERS)
@pytest.mark.parametrize("executor", ["numba", "torch"])
def test_a_first_order_one_lowers_the_loss_and_resumes_from_its_named_state(name, executor):
    batch, weights = make_case(NETWORK, [], 20, head=fit, residuals=1)
    configs = [{"epochs": 60, "lr": rate, "lr_decay": 0.5} for rate in (2e-2, 0.0)]

    def trained(state, first, last):
        optimiser = load_part(OPTIMISERS[name])(configs, NETWORK)
        held = build_executor(NETWORK, [batch], 1, optimiser.share(state or optimiser.start(weights)), "cpu", executor)
        optimiser.advance(held, first, last - first, np.ones(2, bool))
        return State(held.state().weights, held.state().named | optimiser.kept()), held.norms(0)[0][:, 0]

    (early, before), (whole, after) = trained(None, 0, 2), trained(None, 0, 60)
    assert after[0] < before[0] / 4
    np.testing.assert_array_equal(whole.weights[1], weights[1])  # each run has its own rate
    np.testing.assert_array_equal(trained(early, 2, 60)[0].weights, whole.weights)


def plain_soap(matrix, gradient_at, rate, steps):
    """Algorithms 3 and 4 of its paper, for one matrix."""
    first = gradient_at(matrix)
    statistics = [(1 - soap.BETA2) * each for each in (first @ first.T, first.T @ first)]
    bases = [np.linalg.eigh(each)[1][:, ::-1] for each in statistics]
    mean = variance = np.zeros_like(matrix)
    for step in range(1, steps):
        gradient, (left, right) = gradient_at(matrix), bases
        mean = soap.BETA1 * mean + (1 - soap.BETA1) * gradient
        variance = soap.BETA2 * variance + (1 - soap.BETA2) * (left.T @ gradient @ right) ** 2
        size = rate * np.sqrt(1 - soap.BETA2**step) / (1 - soap.BETA1**step)
        matrix = matrix - size * left @ (left.T @ mean @ right / (np.sqrt(variance) + soap.EPSILON)) @ right.T
        for side, product in enumerate((gradient @ gradient.T, gradient.T @ gradient)):
            statistics[side] = soap.BETA2 * statistics[side] + (1 - soap.BETA2) * product
            if step % soap.TURN_EVERY == 0:
                order = np.argsort(-np.diag(bases[side].T @ statistics[side] @ bases[side]))
                bases[side] = np.linalg.qr(statistics[side] @ bases[side][:, order]).Q
                variance = variance.take(order, side)
    return matrix


def test_soap_is_its_plain_statement():
    network, random = Mlp(3, 3, 3, 4, regions=2, unshared=frozenset([1]), unknowns=1), np.random.default_rng(0)
    start, pushes = random.normal(size=(2, network.size)), random.normal(size=(35, 2, network.size))

    class Noisy:
        weights, turns = start, iter(pushes)

        def state(self):
            return State(self.weights.copy())

        def load(self, weights):
            self.weights = weights.copy()

        def gradient(self):
            return np.sin(self.weights) + next(self.turns)

    rates, executor = (0.01, 0.03), Noisy()
    optimiser = soap.Soap([{"epochs": 35, "lr": rate, "lr_decay": 1} for rate in rates], network)
    optimiser.share(optimiser.start(start))
    optimiser.advance(executor, 0, 35, np.ones(2, bool))
    blocks = [*network.blocks, np.array([[network.parameters]])]
    assert sorted(np.concatenate(blocks, axis=None)) == list(range(network.size))
    for (run, rate), block in itertools.product(enumerate(rates), blocks):
        turns = iter(pushes[:, run, block])
        expected = plain_soap(start[run, block], lambda matrix, turns=turns: np.sin(matrix) + next(turns), rate, 35)
        np.testing.assert_allclose(executor.weights[run, block], expected, atol=1e-9)


@pytest.mark.parametrize("name", FINISHES)
def test_a_finish_reports_the_loss_of_its_weights_and_goes_on_after_a_redraw(name):
    first, second = (make_case(NETWORK, [], 5, runs=1, seed=seed, head=fit, residuals=1) for seed in (0, 1))
    loss, finish, weights = LeastSquares(NETWORK, [first[0]]), load_part(FINISHES[name])(), first[1][0]
    for batch, _ in (first, second):
        loss.update([batch])
        start = loss.value(weights)
        *_, (weights, value) = itertools.islice(finish.iterate(loss, weights), 20)
        assert value == pytest.approx(loss.value(weights), abs=1e-15)
        assert value < start / 10
