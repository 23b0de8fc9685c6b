import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from engine_cases import autograd_streams
from pilots import quick_pilot

from pinnsweep.executors.base import State
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.models.base import network_for
from pinnsweep.models.scaling import Scaling
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.problems.bundled import biot
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.problem import Problem
from pinnsweep.settings import Run
from pinnsweep.training.descent import Descent
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer

BIOT = Formulation(biot.problem)
SMALL = {"scaling": "none", "layers": 2, "width": 9, "epochs": 50, "log_every": 20} | {
    f"points_{term.name}": 21 for term in BIOT.terms
}
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def run(seed=0, formulation=BIOT, **settings):
    small = {name: value for name, value in SMALL.items() if name in formulation.catalog}
    return Run("", formulation.catalog.defaults() | small | settings, seed)


def pack(runs, start, stop, state=None, formulation=BIOT):
    cases = {Case.of(each.config) for each in runs}
    return Pack(runs, start, stop, state, {case: quick_pilot(formulation, case) for case in cases})


def train(*runs, formulation=BIOT, device="cpu"):
    return Trainer(formulation, device).segments(pack(runs, 0, last_epoch(runs[0].config), None, formulation))


def last(segment):
    return {name: values[-1] for name, values in segment.history.items()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("executor", ["auto", "torch"])
def test_a_run_is_the_same_alone_and_beside_others_even_one_that_diverges(executor, device):
    own = run(3, executor=executor, w_u=0.1, lr=3e-3, weight_top=2.0)
    others = [run(3, executor=executor, **{"const.a": 0.5}), run(1, executor=executor, w_p=1e38)]
    (alone,), (_, wild, packed) = train(own, device=device), train(*others, own, device=device)
    tolerance = 0 if (executor, device) == ("auto", "cpu") else 1e-4
    np.testing.assert_allclose(packed.weights, alone.weights, rtol=0, atol=tolerance)
    np.testing.assert_allclose(packed.history["l2"], alone.history["l2"], rtol=10 * tolerance)
    assert (alone.outcome, alone.epochs) == ("finished", [0, 20, 40, 50])
    assert wild.outcome == "diverged"
    assert f"not finite at epoch {wild.stop}" in wild.reason
    assert wild.epochs[-1] == wild.stop


@pytest.mark.parametrize("device", DEVICES)
def test_the_compiled_executor_trains_like_the_reference(device):
    (compiled,), (reference,) = train(run(), device=device), train(run(executor="torch", dtype="float64"))
    assert compiled.executor == {"cpu": "numba", "cuda": "triton"}[device]
    for name, values in reference.history.items():
        np.testing.assert_allclose(compiled.history[name], values, rtol=2e-3)


@pytest.mark.parametrize(
    "options",
    [{}, {"lr_decay": 0.1, "resample": "periodic", "resample_every": 7}, {"resample": "residual", "resample_every": 1}],
)
def test_pauses_and_checkpoints_change_nothing(options):
    (whole,) = train(run(**options))
    pieces = Trainer(BIOT, report_seconds=0, checkpoint_seconds=0).segments(pack((run(**options),), 0, 30))
    assert [piece.stop for piece in pieces] == list(range(1, 31))
    state = State(pieces[-1].weights[None], {name: array[None] for name, array in pieces[-1].state.items()})
    (rest,) = Trainer(BIOT).segments(pack((run(**options),), 30, 50, state))
    np.testing.assert_array_equal(rest.weights, whole.weights)
    assert [epoch for piece in (*pieces, rest) for epoch in piece.epochs] == [0, 20, 30, 40, 50]


def test_points_drawn_ahead_are_those_drawn_one_by_one():
    runs = [run(seed, **{"const.a": a}) for seed, a in ((0, 1.0), (1, 1.0), (0, 2.0))]
    points = TrainingPoints(BatchMaker(BIOT, lambda _: Scaling()), runs)
    for draw in (0, 5, 31, 32):
        for ahead, alone in zip(points.drawn_ahead(draw), points.drawn(draw), strict=True):
            np.testing.assert_array_equal(ahead.inputs[ahead.draw], alone.inputs[alone.draw])
            for key, column in alone.columns.items():
                np.testing.assert_array_equal(ahead.columns[key][ahead.draw], column[alone.draw])


def test_errors_of_a_constant_network_are_the_published_ones():
    """u = p = 100 gives 3760.91 stacked, and 3801.43 as the mean over the fields."""
    metrics = last(train(run(epochs=0, w_u=0.0, w_p=0.0, b_u=100.0, b_p=100.0, dtype="float64"))[0])
    assert metrics["l2_stacked"] == pytest.approx(3760.91, abs=0.01)
    assert (metrics["l2_u"] + metrics["l2_p"]) / 2 == pytest.approx(3801.43, abs=0.01)
    assert metrics["l2"] == pytest.approx(np.hypot(metrics["l2_u"], metrics["l2_p"]) / 2**0.5)
    assert metrics["max_err_u"] == pytest.approx(100)
    assert (metrics["loss_momentum"], metrics["loss_bottom"], metrics["loss_initial"]) == (0, 1e4, 2e4)


def test_the_loss_is_the_weighted_sum_of_mean_squares_through_the_affine_layer():
    settings = {"w_u": 0.3, "b_u": 0.2, "w_p": 2.0, "weight_mass": 3.0, "weight_top": 0.5, "const.beta": 4.0}
    own = run(5, epochs=0, dtype="float64", **settings)
    (segment,), network = train(own), network_for(BIOT.outline, own.config)
    (points,) = biot.problem.domain.everywhere.drawn_points(21, 5)
    streams = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1)]
    u, p = autograd_streams(network, torch.tensor(segment.weights), points, streams, 0)
    metrics = last(segment)
    assert metrics["loss_mass"] == pytest.approx((0.3 * u[1, 1] - 4 * 2 * p[2, 0]).square().mean().item())
    weights = {"momentum": 1, "mass": 3, "top": 0.5, "bottom": 1, "initial": 1}
    assert metrics["loss"] == pytest.approx(sum(weight * metrics[f"loss_{name}"] for name, weight in weights.items()))


def test_val_loss_sees_the_field_but_no_weight_or_points():
    flat = {"epochs": 0, "w_u": 0.0, "w_p": 0.0, "b_u": 0.01}
    variants = run(0, **flat), run(1, weight_top=100.0, points_top=5, **flat), run(0, **flat | {"b_u": 0.5})
    same, reweighted, other = (last(train(each)[0])["val_loss"] for each in variants)
    assert same == reweighted
    assert other > 10 * same


def test_val_loss_does_not_depend_on_the_units():
    units = {"const.alpha": 1e7, "const.beta": 1e-7, "const.a": 1e4, "w_u": 1e-4, "w_p": 1e3}
    plain, si = (last(train(run(epochs=0, **each))[0]) for each in ({"w_u": 1e-2, "w_p": 1e-2}, units))
    assert si["val_loss"] == pytest.approx(plain["val_loss"], rel=0.3)  # the scales are rounded
    assert si["l2"] == pytest.approx(plain["l2"], rel=1e-4)


def decay(exact):
    problem = Problem({"t": (0, 1)}, ["y"])

    @problem.equation
    def ode(y, y_t):
        return y_t + y

    @problem.condition(t=0)
    def start(y, y_t):
        return {"value": y - 1, "slope": y_t + 1}

    problem.exact(exact)
    return Formulation(problem)


def test_an_ode_is_solved_and_its_exact_solution_only_scores():
    right, wrong = decay(lambda t: {"y": np.exp(-t)}), decay(lambda t: {"y": np.where(t < 0.5, np.nan, 7.0)})
    good, bad = (train(run(0, each, epochs=1500, lr=1e-2), formulation=each)[0] for each in (right, wrong))
    assert last(good)["l2"] < 3e-3
    np.testing.assert_array_equal(good.weights, bad.weights)
    assert last(bad)["max_err_y"] == pytest.approx(7 - np.exp(-1), abs=0.01)


def test_components_are_weighted_by_name():
    formulation = decay(lambda t: {"y": np.exp(-t)})
    settings = {"epochs": 0, "w_y": 0.0, "b_y": 3.0, "weight_ode": 0.0, "weight_start": 2.0, "weight_start.slope": 5.0}
    assert last(train(run(0, formulation, **settings), formulation=formulation)[0])["loss"] == 2 * (4 + 5)


def test_the_engine_needs_no_tracking_library():
    code = """
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "pydantic", "pandas", "pyarrow", "ruamel", "click", "numba"]))
import pinnsweep, pinnsweep.training.trainer, pinnsweep.executors.torch_executor
print(pinnsweep.Problem.__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Problem\n"


def descent_on_biot(**settings):
    config = BIOT.catalog.resolved(
        BIOT.catalog.defaults() | {"scaling": "none", "dtype": "float64", "width": 5} | settings
    )
    trainer, pack = Trainer(BIOT), Pack((Run("", config, 0), Run("", config, 1)), 0, 10)
    return Descent(trainer.maker, pack, "cpu", trainer.journal(pack))


def test_gradient_norm_weights_even_out_the_terms_before_the_users_own():
    plain, balanced = descent_on_biot(), descent_on_biot(balance="gradient", weight_mass=7, lr=0)
    balanced.train_until(1)
    batches, lengths, terms = plain.executor.batches[: plain.executor.trained], [], np.repeat(range(5), [1, 1, 2, 2, 2])
    for term in range(5):
        own = np.split(terms == term, np.cumsum([batch.components for batch in batches]))
        plain.executor.update_all([replace(batch, weights=batch.weights * each) for batch, each in zip(batches, own)])
        lengths.append(np.linalg.norm(plain.executor.gradient(), axis=1))
    mean = np.mean(lengths, axis=0)
    expected = 0.9 + 0.1 * mean / (np.array(lengths) + 1e-5 * mean)
    expected[1] *= 7
    np.testing.assert_allclose(
        np.hstack([each.weights for each in balanced.executor.batches[: len(batches)]]), expected[terms].T
    )


def test_causal_weights_fall_with_the_loss_before_them_and_leave_the_logged_loss_alone():
    plain, causal = descent_on_biot(lr=0), descent_on_biot(causal=0.3, lr=0)
    for descent in (plain, causal):
        descent.advance(1)
        descent.measure()
    assert np.array_equal(*(each._journal.latest["loss"] for each in (plain, causal)))
    batch, squares = causal.executor.batches[0], np.square(plain.executor.residuals(0)).sum(1)
    for run, stretches in enumerate((32 * batch.inputs[:, 0, 1]).astype(int)):
        losses = [squares[run, stretches == each].mean() for each in range(32)]
        np.testing.assert_allclose(batch.point_weights[run], [np.exp(-0.3 * sum(losses[:each])) for each in stretches])
    assert all(each.point_weights is None for each in causal.executor.batches[1:])
