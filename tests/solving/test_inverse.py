import numpy as np
import pytest
import torch
from helpers import run_inline, slab_sweep
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from synthetic import run_synthetic

import pinnsweep
from pinnsweep import Problem, Unknown
from pinnsweep.diagnosis.pilot import find_scaling
from pinnsweep.problems.evidence import Evidence, Samples
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.numpy_scope import exact_values
from pinnsweep.reports.agreement import warnings_about
from pinnsweep.reports.selection import Selection
from pinnsweep.search.sweep import load_sweep
from pinnsweep.store.folder import Store

QUICK = {"layers": 2, "width": 8, "epochs": 200, "finish": "gauss-newton", "finish_steps": 30, "resample": "none"}


@given(
    st.sampled_from([(None, None), (1.0, None), (None, 9.0), (1.0, 9.0), (0.0, 9.0)]),
    st.booleans(),
    st.floats(1.01, 8.99),
)
def test_an_unknown_starts_at_its_guess_and_stays_inside_its_bounds(bounds, log, guess):
    unknown = Unknown(guess, bounds, log)
    start, low, high = unknown.from_free(unknown.to_free(guess) + torch.tensor([0, -20, 20], dtype=torch.float64))
    assert start.item() == pytest.approx(guess)
    assert unknown.limits[0] < low < guess < high < unknown.limits[1]


def test_the_slabs_exponents_are_found_from_clean_data(tmp_path):
    run_inline(slab_sweep(seeds=2, settings=QUICK | {"points_conduction": 23}), tmp_path)
    estimates = pinnsweep.table("tiny", "estimates", store=tmp_path)
    assert list(estimates.unknown) == ["a.left", "a.right"]
    assert estimates.max_rel_error.max() < 5e-3
    assert estimates.mse_k.max() < 1e-5
    assert pinnsweep.model("tiny", store=tmp_path).unknowns["a.right"] == pytest.approx(1.2, rel=5e-3)
    assert "Unknowns" in pinnsweep.report("tiny", tmp_path / "out", store=tmp_path).read_text()


@pytest.mark.parametrize("settings", [{"scaling": "none"}, {"guess.a.left": 2.5}])
def test_training_starts_from_the_guess(tmp_path, settings):
    run_inline(slab_sweep(settings={"epochs": 0, "finish": "none"} | settings), tmp_path)
    assert pinnsweep.table("tiny", "runs", store=tmp_path)["a.left"][0] == settings.get("guess.a.left", 3)


@pytest.mark.parametrize("log", [False, True])
def test_a_guess_that_is_far_too_large(tmp_path, log):
    problem = Problem({"t": (0, 1e5)}, ["y"], unknowns={"k": Unknown(1.0, log=log)})
    problem.exact(lambda t, k: {"y": 50 * np.exp(-k * t)})

    @problem.equation
    def decay(y, y_t, k):
        return y_t + k * y

    @problem.condition(t=0)
    def start(y):
        return y - 50

    data = {"truth": {"k": 1e-5}, "observations": {"measured": "y", "points": 12}}
    run_inline({"problem": problem, "settings": QUICK | {"points_decay": 50}, **data}, tmp_path)
    assert pinnsweep.model("problem", store=tmp_path).unknowns["k"] == pytest.approx(1e-5, rel=1e-3)


@pytest.mark.parametrize("data_seed", [3, 12])
def test_the_pilot_does_not_run_off_to_a_conductivity_of_zero(data_seed):
    estimates = find_scaling(load_sweep(slab_sweep()).formulation, Case((), 0.05, data_seed)).unknowns
    assert list(estimates.values()) == pytest.approx([0.28, 1.2], abs=0.4)


def test_a_noisy_quantity_counts_for_less_than_a_precise_one():
    formulation = load_sweep(slab_sweep()).formulation
    clean = formulation.evidence.observations
    exact = exact_values(formulation.problem, clean.points, {}, formulation.evidence.truth)

    def scale_of_q_over_T(noisy):
        values = {name: exact[name] + (name == noisy) * 0.05 * (-1) ** np.arange(6) for name in ("T", "q")}
        terms = find_scaling(Formulation(formulation.problem, Evidence(Samples(clean.points, values))), Case(())).terms
        return terms["data_q (left)"][0] / terms["data_T (left)"][0]

    assert scale_of_q_over_T("q") > 5 * scale_of_q_over_T("T")


def test_seeds_that_see_different_noise_are_not_said_to_disagree(tmp_path):
    run_inline(slab_sweep(seeds=2, settings={"epochs": 0, "finish": "none", "noise": 0.05}), tmp_path)
    assert list(warnings_about(Selection(Store(tmp_path).read("tiny")))) == []


def test_the_interval_from_measured_data_is_that_of_a_regression(tmp_path):
    line = Problem({"x": (0, 1)}, ["u"], unknowns={"slope": Unknown(1.0), "start": Unknown(1.0)})

    @line.equation
    def rise(u_x, slope):
        return u_x - slope

    @line.condition(x=0)
    def origin(u, start):
        return u - start

    x = np.linspace(0, 1, 15)
    u = 2 + 3 * x + np.random.default_rng(0).normal(0, 0.05, 15)
    (tmp_path / "data.csv").write_text(
        "X;u\n" + "".join(f"{a:.17f};{b:.17f}\n".replace(".", ",") for a, b in zip(x, u))
    )
    settings = QUICK | {"weight_data_u": 0.01, "points_rise": 100}
    run_inline(
        {"name": "line", "problem": line, "observations": tmp_path / "data.csv", "seeds": 2, "settings": settings},
        tmp_path,
    )
    slope, start = pinnsweep.table("line", "estimates", store=tmp_path).to_dict("records")
    fit, quantile = stats.linregress(x, u), stats.t.ppf(0.975, 13)
    assert (slope["mean"], start["mean"]) == pytest.approx((fit.slope, fit.intercept), rel=1e-3)
    assert slope["noise_ci_high"] - slope["mean"] == pytest.approx(quantile * fit.stderr, rel=0.02)
    assert start["noise_ci_high"] - start["mean"] == pytest.approx(quantile * fit.intercept_stderr, rel=0.02)
    assert slope["ci_covers"] == "seeds only"
    assert slope["ci_high"] - slope["mean"] < 0.1 * quantile * fit.stderr


def cooling(*names):
    problem = Problem({"t": (0, 1)}, ["T"], unknowns=dict.fromkeys(names, Unknown(1.0)))

    @problem.equation
    def newton(T, T_t, h, A):
        return T_t + h * A * T

    @problem.condition(t=0)
    def start(T, T_0):
        return T - T_0

    observations = {"t": [0.1, 0.3, 0.5, 0.7, 0.9], "T": [1.64, 1.09, 0.74, 0.49, 0.33]}
    return {"problem": problem, "observations": observations, "settings": QUICK | {"points_newton": 50}}


def test_unknowns_that_the_data_cannot_separate_get_no_interval(tmp_path):
    run_inline(cooling("h", "A", "T_0"), tmp_path)
    estimates = pinnsweep.table("problem", "estimates", store=tmp_path)
    assert list(estimates.noise_ci_high) == [np.inf, np.inf, pytest.approx(2, abs=0.05)]
    assert "do not determine h, A:" in pinnsweep.report("problem", tmp_path / "out", store=tmp_path).read_text()


def test_an_unknown_that_nothing_uses_is_refused():
    with pytest.raises(pinnsweep.InputError, match="depends on the unknown 'spare'"):
        load_sweep(cooling("h", "A", "T_0", "spare"))


def test_synthetic_noise_has_the_stated_size_and_follows_the_seed():
    sweep = load_sweep(slab_sweep(observations={"measured": ["T", "q"], "points": 4000}))
    formulation, config = sweep.formulation, sweep.context.settings

    def measured(name, seed, **settings):
        term = next(term for term in formulation.terms if term.name == name)
        (values,) = formulation.columns(
            term, formulation.fixed_points(term, 0), Case.of(config | settings, seed)
        ).values()
        return values

    assert (measured("data_T", 1, noise=0.01) - measured("data_T", 1)).std() == pytest.approx(0.01, rel=0.05)
    assert measured("data_q", 1, noise=0.05).std() == pytest.approx(0.05 * 1.589877, rel=0.05)
    assert not np.array_equal(measured("data_T", 1, noise=0.01), measured("data_T", 2, noise=0.01))
    np.testing.assert_array_equal(measured("data_T", 1, noise=0.01, data_seed=2), measured("data_T", 2, noise=0.01))


def test_the_tables_arithmetic(tmp_path):
    values = [0.26, 0.27, 0.34]
    run_synthetic(
        slab_sweep({"method": "grid", "space": {"noise": [0, 0.01]}}, seeds=3),
        tmp_path,
        lambda _, seed, __: values[seed],
    )
    table = pinnsweep.table("tiny", "estimates", store=tmp_path)
    row = table[table.unknown == "a.left"].iloc[1]
    low, high = stats.t.interval(0.95, 2, np.mean(values), stats.sem(values))
    assert list(table.ci_covers[::2]) == ["seeds only", "seeds and noise"]
    expected = [0.01, 0.29, np.std(values, ddof=1), low, high, 0.01 / 0.28, 0.06 / 0.28, 0.29]
    assert list(
        row[["noise", "mean", "std", "ci_low", "ci_high", "rel_error", "max_rel_error", "mse_T"]]
    ) == pytest.approx(expected)
