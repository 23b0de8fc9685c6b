"""The estimate against the true error, which it never sees."""

import dataclasses
import functools

import numpy as np
import pytest
from helpers import biot_sweep, run_inline
from hypothesis import given, settings
from hypothesis import strategies as st
from wrong_models import estimate, poisson, spring, trained, travelling, true_error

import pinnsweep
from pinnsweep import InputError, Problem
from pinnsweep.diagnosis.pilot import find_scaling
from pinnsweep.diagnosis.spline.space import Blocks, LocalBasis, Splines
from pinnsweep.problems.bundled import biot, conduction, slab
from pinnsweep.problems.formulation import Case, Formulation


@settings(max_examples=20)
@given(seed=st.integers(0, 999), dimensions=st.integers(1, 3))
def test_splines_hold_polynomials_and_keep_them_on_finer_cells(seed, dimensions):
    random = np.random.default_rng(seed)
    breaks = [np.cumsum(random.uniform(0.1, 1, 4)) for _ in range(dimensions)]
    coarse = Splines(breaks, random.integers(2, 6, dimensions).tolist())
    fine = Splines([np.union1d(each, random.uniform(each[0], each[-1], 2)) for each in breaks], coarse.degrees)
    product = functools.reduce(np.multiply.outer, map(coarse.centres, range(dimensions)))  # of the coordinates
    (coefficients,), blocks = fine.taking_over(coarse, product.reshape(1, -1)), Blocks.gauss(fine.breaks)
    basis, orders = LocalBasis(fine, blocks), tuple(random.integers(0, 2, dimensions))
    expected = (blocks.points ** (1 - np.array(orders))[:, None]).prod(0)
    np.testing.assert_allclose(basis.values(coefficients, orders), expected, rtol=1e-7)
    rows = np.zeros((len(blocks.shares), 1, blocks.shares.shape[1], basis.indices.shape[1]))
    basis.add_to(rows, np.ones((1, *blocks.shares.shape)), orders)
    np.testing.assert_allclose((rows[:, 0] @ coefficients[basis.indices, None]).ravel(), expected, rtol=1e-7)
    assert blocks.shares.ravel() @ blocks.points[0] ** 2 == pytest.approx(
        np.ptp(breaks[0] ** 3) / 3 / np.ptp(breaks[0])
    )


@pytest.mark.parametrize(
    "problem",
    [poisson(8), poisson(1, 1e-9, 1e4), spring(), travelling(), biot.problem, slab.problem, conduction.problem],
    ids=["waves", "odd units", "second order in time", "periodic", "two fields", "nonlinear", "regions"],
)
@pytest.mark.parametrize("training", [{}, {"finish": "broyden", "finish_steps": 150}], ids=["untrained", "trained"])
def test_it_is_close_to_the_true_error(problem, training):
    model = trained(problem, **training)
    assert estimate(problem, model).worst == pytest.approx(true_error(problem, model), rel=0.25)


def test_it_reads_neither_the_exact_solution_nor_the_scales_of_the_terms():
    problem = poisson(2)
    model = trained(problem, finish="broyden", finish_steps=20)
    before = estimate(problem, model).by_field
    problem.exact(lambda x: {"u": 1e9 * x})
    scaling = dataclasses.replace(model.scaling, terms={"loaded": [1e-30], "held": [1e30]})
    changed = dataclasses.replace(model, scaling=scaling, config=model.config | {"weight_held": 0.0})
    assert estimate(problem, changed).by_field == before


def test_it_says_where_the_error_is():
    problem = poisson()
    model, x = trained(problem, epochs=200), np.linspace(0, 1, 1001)
    found = estimate(problem, model)
    assert found.peak["x"] == pytest.approx(x[abs(model(x=x)["u"] - np.sin(np.pi * x)).argmax()], abs=0.02)
    assert found.verdict(1e-9).startswith("Not solved: the estimated error is")
    assert found.verdict(10).startswith("Solved")


def test_a_hard_constraint_stands_in_for_its_condition():
    problem = poisson()
    del problem.statements["held"]

    @problem.transform
    def u(u, x):
        return x * (1 - x) * u

    model = trained(problem, epochs=100)
    assert estimate(problem, model).worst == pytest.approx(true_error(problem, model), rel=0.05)


def test_a_level_that_nothing_fixes_is_no_error_and_a_flat_field_is_judged_by_its_size():
    problem = Problem({"x": (0, 1)}, ["u", "p"])

    @problem.equation
    def flow(u_x, p_x, u):
        return u_x, p_x + u

    @problem.condition(x=0)
    def inlet(u):
        return u - 2

    assert estimate(problem, trained(problem, finish="broyden", finish_steps=200)).worst < 1e-3


def test_a_small_swing_on_a_large_level_is_not_taken_for_flat():
    problem = Problem({"x": (0, 1)}, ["p"])
    problem.exact(lambda x: {"p": 1e5 + 5 * x})

    @problem.equation
    def rising(p_x):
        return p_x - 5

    @problem.condition(x=0)
    def level(p):
        return p - 1e5

    model = trained(problem, w_p=500.0)
    assert estimate(problem, model).worst == pytest.approx(true_error(problem, model), rel=0.05)


@pytest.mark.parametrize("problem", [poisson(8), poisson(2, 1e6), travelling(30)])
def test_the_trivial_field_scores_one_on_val_loss(problem, tmp_path):
    settings = {"epochs": 0, "finish": "none", "w_u": 0, "b_u": 0}
    run_inline({"name": "flat", "problem": problem, "settings": settings}, tmp_path)
    assert pinnsweep.table("flat", "runs", store=tmp_path).val_loss[0] == pytest.approx(1, rel=0.1)


def test_the_pilot_finds_a_field_that_has_no_source_of_its_own():
    problem = Problem({"x": (0, 1)}, ["a", "b"])

    @problem.equation
    def sound(a, b, a_xx, b_xx):
        return a_xx + 900 * a, b_xx + 900 * b

    @problem.condition(x=0)
    def piston(a_x, b_x):
        return a_x, b_x + 30

    @problem.condition(x=1)
    def absorbing(a, b, a_x, b_x):
        return a_x - 30 * b, b_x + 30 * a

    assert find_scaling(Formulation(problem), Case(())).spreads == pytest.approx({"a": 0.7, "b": 0.7}, rel=0.1)


def test_a_pilot_that_fails_takes_its_scale_from_the_start():
    problem = Problem({"x": (0, 1), "y": (0, 1), "t": (0, 100)}, ["u"])

    @problem.equation
    def reacting(u, u_t, u_xx, u_yy, x):
        return u_t - 1e-3 * (u_xx + u_yy) - 9 * (u**2).sin() * (4 * np.pi * x).sin()

    @problem.condition(t=0)
    def chequered(u, x, y):
        return u - (3 * np.pi * x).sin() * (2 * np.pi * y).sin()

    assert 0.45 < find_scaling(Formulation(problem), Case(())).spreads["u"] < 2


def test_a_problem_that_zero_solves_is_refused_or_called_unsolved(tmp_path):
    problem = poisson(size=0.0)
    for verb in (pinnsweep.check, functools.partial(pinnsweep.run, store=tmp_path)):
        with pytest.raises(InputError, match=r"zero solves every equation.*Add a source"):
            verb({"problem": problem})
    assert not estimate(problem, trained(problem, finish="broyden", finish_steps=50)).meets(1)


@pytest.mark.parametrize("stages", [[], [{"method": "halving", "min_epochs": 5, "space": {"lr": [1e-4, 1e-3, 1e-2]}}]])
def test_as_the_objective_it_is_made_for_every_run_even_afterwards(tmp_path, stages):
    run_inline(biot_sweep(*stages), tmp_path)
    run_inline(biot_sweep(*stages, objective="error_estimate_p"), tmp_path)
    runs = pinnsweep.table("tiny", "runs", store=tmp_path)
    assert runs.error_estimate.notna().all() and (runs.error_estimate >= runs.error_estimate_p).all()
    assert pinnsweep.table("tiny", store=tmp_path).error_estimate_p_mean[0] == runs.error_estimate_p[0]
    assert run_inline(biot_sweep(*stages, objective="error_estimate_p"), tmp_path).jobs == []
    assert pinnsweep.report("tiny", tmp_path / "report", store=tmp_path).exists()


def test_a_network_on_an_unstable_path_is_not_solved_by_its_tiny_residuals():
    """Van der Pol's oscillator. The network creeps along the branch that repels, to the rest point."""
    problem = Problem({"t": (0, 20)}, ["u"])

    @problem.equation
    def relaxing(u, u_t, u_tt):
        return u_tt - 3 * (1 - u**2) * u_t + u

    @problem.condition(t=0)
    def let_go(u, u_t):
        return u - 2, u_t

    model = trained(problem, epochs=1000, finish="broyden", finish_steps=300)
    assert abs(model(t=np.linspace(12, 20, 50))["u"]).max() < 0.5  # the true swings reach 2
    assert estimate(problem, model).worst > 0.3
