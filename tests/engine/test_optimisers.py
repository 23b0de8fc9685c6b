"""What every optimiser must do."""

import itertools

import numpy as np
import pytest
from engine_cases import make_case

from pinnsweep.executors.choice import build_executor
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.models.mlp import Mlp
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
        optimiser = load_part(OPTIMISERS[name])(configs)
        held = build_executor(NETWORK, [batch], 1, state or optimiser.start(weights), "cpu", executor)
        optimiser.advance(held, first, last - first, np.ones(2, bool))
        return held.state(), held.norms(0)[0][:, 0]

    (early, before), (whole, after) = trained(None, 0, 2), trained(None, 0, 60)
    assert after[0] < before[0] / 4
    np.testing.assert_array_equal(whole.weights[1], weights[1])  # each run has its own rate
    np.testing.assert_array_equal(trained(early, 2, 60)[0].weights, whole.weights)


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
