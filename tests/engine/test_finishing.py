import numpy as np
import pytest
import torch
from engine_cases import assert_close, autograd_loss, cases
from hypothesis import given, settings
from pilots import quick_pilot

from pinnsweep.executors.base import State
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.optimisers.broyden import Broyden, _InverseHessian
from pinnsweep.optimisers.scipy_methods import Lbfgs
from pinnsweep.parts import FINISHES
from pinnsweep.problems.bundled import biot
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.settings import Run
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer

BIOT = Formulation(biot.problem)


def pack(start=0, state=None, **settings):
    small = {"layers": 2, "width": 8, "epochs": 100, "points_momentum": 100, "points_mass": 100}
    config = BIOT.catalog.defaults() | small | settings
    return Pack(
        (Run("", config, 0),), start, last_epoch(config), state, {Case.of(config): quick_pilot(BIOT, Case.of(config))}
    )


@pytest.mark.parametrize("executor", ["numba", "torch"])
@settings(max_examples=12)
@given(case=cases(most_points=70, most_width=5))
def test_the_jacobian_is_autograds(executor, case):
    network, batch, weights = case
    roots = np.sqrt(batch.weights[0] / batch.points)[:, None]
    direction = np.random.default_rng(0).normal(size=(batch.components, batch.points))
    leaf = torch.tensor(weights[0], requires_grad=True)
    residuals, _ = autograd_loss(network, batch, 0, leaf)
    (expected,) = torch.autograd.grad((torch.tensor(roots * direction) * residuals).sum(), leaf)
    assert_close(
        direction.ravel() @ LeastSquares(network, [batch], (), executor).jacobian(weights[0]), expected.numpy(), 1e-11
    )


def test_the_broyden_update_satisfies_the_secant_equation():
    random, inverse = np.random.default_rng(0), _InverseHessian(6)
    hessian = np.diag(np.geomspace(1, 1e3, 6))
    for _ in range(30):  # more than wait to be written in together
        gradient = random.normal(size=6)
        step = -inverse.times(gradient)
        onward = inverse.update(step, gradient, -step, after := gradient + hessian @ step, -step @ gradient)
        np.testing.assert_allclose(inverse.times(hessian @ step), step, atol=1e-9 * abs(step).max())
        np.testing.assert_allclose(inverse.times(after), onward, atol=1e-9 * abs(step).max())


@pytest.mark.parametrize("finish", FINISHES)
def test_each_finish_gains_on_adam_in_float64(finish):
    steps = 30 if finish == "gauss-newton" else 300
    (segment,) = Trainer(BIOT).segments(pack(finish=finish, finish_steps=steps))
    assert segment.epochs == [0, 100, *range(100 + steps // 10, 101 + steps, steps // 10)]
    assert (segment.outcome, segment.reason, segment.weights.dtype) == ("finished", "", np.float64)
    assert segment.history["l2"][-1] < segment.history["l2"][1] / 8


def worsening(self, loss, weights):
    yield weights + 1, loss.value(weights + 1)


def failing(self, loss, weights):
    yield next(Broyden().iterate(loss, weights))
    raise np.linalg.LinAlgError("singular")


@pytest.mark.parametrize(
    ("optimiser", "reason"),
    [(worsening, "did not lower the loss; the earlier"), (failing, "failed (singular); its best")],
)
def test_a_bad_finish_keeps_the_better_weights_and_says_so(monkeypatch, optimiser, reason):
    monkeypatch.setattr(Lbfgs, "iterate", optimiser)
    (adam,), (finished,) = (Trainer(BIOT).segments(pack(finish=finish)) for finish in ("none", "lbfgs"))
    assert reason in finished.reason
    assert np.array_equal(finished.weights, adam.weights) == (optimiser is worsening)
    assert finished.history["loss"][-1] <= adam.history["loss"][-1] * (1 + 1e-5)


def test_a_finish_checkpoints_and_resumes():
    options = {"finish": "gauss-newton", "finish_steps": 20}
    pieces = Trainer(BIOT, report_seconds=0, checkpoint_seconds=0).segments(pack(**options))
    middle = next(piece for piece in pieces if piece.stop == 111)
    (rest,) = Trainer(BIOT).segments(pack(111, State(middle.weights[None]), **options))
    assert (rest.start, rest.epochs, rest.outcome) == (111, [112, 114, 116, 118, 120], "finished")
    assert rest.history["l2"][-1] < 2 * pieces[-1].history["l2"][-1]
