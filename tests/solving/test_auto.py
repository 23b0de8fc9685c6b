"""The search that goes on until the answer is right, or says that it is not."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import InlinePool, cli, mlflow_runs, run_inline
from wrong_models import poisson, spring, trained, true_error

import pinnsweep
from pinnsweep import InputError, NotSolved, Problem, Unknown
from pinnsweep.diagnosis.easing import easing
from pinnsweep.errors import NotSolvedWarning
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.bundled import burgers
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.search.sweep import load_sweep
from pinnsweep.store.folder import Store

SMALL = {"layers": 2, "epochs": 0, "points_motion": 100}
WEAK = SMALL | {"fourier.t": "auto", "width": 8, "finish": "gauss-newton", "finish_steps": 20}


def auto(problem, settings, **keys):
    return {"name": "own", "problem": problem, "stages": [{"method": "auto", "settings": settings}], **keys}


@pytest.mark.parametrize(
    ("settings", "method"),
    [({}, "auto"), ({"const.k": 2, "log_every": 7}, "auto"), ({"width": 24}, "grid"), ({"finish": "none"}, "grid")],
)
def test_it_is_the_default_unless_training_is_fixed(settings, method):
    assert [stage.method for stage in load_sweep({"problem": spring(), "settings": settings}).stages] == [method]


def test_it_goes_on_until_solved_keeps_what_is_fixed_and_resumes_for_free(tmp_path):
    sweep = auto(spring(40), WEAK, tolerance=1e-3)
    run_inline(sweep, tmp_path)
    runs, model = pinnsweep.table("own", "runs", store=tmp_path), pinnsweep.model("own", store=tmp_path)
    assert runs.variant.iloc[0] != "first" and runs.error_estimate.max() > 0.1
    assert model.solved and true_error(spring(40), model) < 1.3e-3
    assert all(run.config.items() >= WEAK.items() for run in Store(tmp_path).read("own").plan.runs().values())
    assert run_inline(sweep, tmp_path).jobs == []
    pd.testing.assert_frame_equal(pinnsweep.table("own", "runs", store=tmp_path), runs)


def test_a_round_has_an_attempt_for_each_worker_and_ends_with_the_first_success(tmp_path):
    class OneAtATime(InlinePool):
        def __init__(self, formulation):
            super().__init__(formulation, workers=1)

    sweep = auto(spring(30), WEAK, tolerance=0.05)
    trained_runs = run_inline(sweep, tmp_path, pool_class=OneAtATime, workers=4).jobs
    runs = pinnsweep.table("own", "runs", store=tmp_path)
    assert len(runs) == len(trained_runs) < 5 and set(runs.status) == {"finished"}
    assert run_inline(sweep, tmp_path, workers=2).jobs == []


@pytest.mark.parametrize(("estimate", "rounds"), [(0.005, 1), (0.009, 2)])
def test_a_narrow_success_gets_one_more_round(estimate, rounds):
    search = load_sweep({"problem": spring()}).stages[0].attempts({})
    attempts, made = [search.first], 0
    while attempts:
        search.tell([(attempts[0], ErrorEstimate({"u": estimate}, {"t": 10}))])
        attempts, made = search.propose(1, Scaling()), made + 1
    assert made == rounds


def test_windows_inherit_neither_the_whole_times_frequency_nor_lighter_equations():
    search = load_sweep({"problem": spring()}).stages[0].attempts({})
    sines = search.first._replace(config={**search.first.config, "fourier.t": 8.0, "weight_motion": 0.1})
    search.tell([(sines, ErrorEstimate({"u": 0.5}, {"t": 10}))])
    config = next(each.config for each in search.propose(3, Scaling()) if each.remedy == "windows")
    assert (config["fourier.t"], config["weight_motion"]) == ("auto", 1)


def test_the_printed_settings_give_the_same_run(tmp_path):
    summary = pinnsweep.run(auto(spring(30), WEAK), store=tmp_path, cpus=1, progress=False)
    (tmp_path / "problem.py").write_text("from wrong_models import spring\nproblem = spring(30)\n")
    (tmp_path / "pasted.yaml").write_text(f"problem: problem.py\n{summary.settings[0]}\n")
    assert summary.solved and load_sweep(tmp_path / "pasted.yaml").stages[0].config({}, {}) == summary.model.config
    logged = [run.data.metrics["error_estimate"] for run in mlflow_runs(tmp_path, "own")[1]]
    assert min(logged) == summary.error_estimate


def test_an_unsolved_search_exits_with_3_and_every_verb_says_so(tmp_path):
    fixed = {"width": 2, "epochs": 0, "finish": "none", "windows": 1, "points_momentum": 20, "weight_momentum": 1}
    fixed |= {"points_start": 9, "points_walls": 9, "finish_steps": 1}
    (tmp_path / "own.yaml").write_text(json.dumps(auto("burgers", fixed)))
    done = cli("run", "own.yaml", cwd=tmp_path)
    verdict, store = done.stdout.splitlines()[-1], tmp_path / "mlruns"
    assert done.returncode == 3 and verdict.startswith("Not solved: the estimated error is") and "near x = " in verdict
    with pytest.warns(NotSolvedWarning, match="Not solved"):
        assert pinnsweep.predict("own", {"x": [0.1], "t": [0.1]}, store=store).attrs["verdict"] == verdict
    assert verdict in (store / "sweeps/own/summary/report.html").read_text()


def test_solve_returns_a_right_model_or_raises():
    model, x = pinnsweep.solve(poisson(2), tolerance=1e-5, set={"epochs": 0, "width": 10}), np.linspace(0, 1, 9)
    assert model.solved and model.error_estimate < 1e-5
    np.testing.assert_allclose(model("u_x", x=x)["u_x"], 2 * np.pi * np.cos(2 * np.pi * x), atol=1e-2)
    with pytest.raises(NotSolved, match="estimated error") as raised:
        pinnsweep.solve(spring(40), time_limit=3, set=WEAK | {"windows": 1, "width": 2})
    assert not raised.value.model.solved and raised.value.model.error_estimate > 0.1


def test_without_a_reference_the_estimate_picks_the_winner(tmp_path):
    problem = poisson(2)
    problem.exact_solution = None
    space = {"weight_held": [1e-3, 1, 1e3], "lr": [1e-3, 1e-2]}
    settings = {"layers": 2, "width": 10, "epochs": 20_000, "points_loaded": 300, "log_every": 20_000}
    sweep = {"name": "own", "problem": problem, "settings": settings, "stages": [{"method": "grid", "space": space}]}
    summary = pinnsweep.run(sweep, store=tmp_path, cpus=1, progress=False)
    runs = pinnsweep.table("own", "runs", store=tmp_path).dropna(subset="error_estimate")
    true = [true_error(poisson(2), pinnsweep.model("own", run=key, store=tmp_path)) for key in runs.run]
    assert len(runs) > 1 and summary.best.error_estimate[0] == runs.error_estimate.min()
    np.testing.assert_allclose(runs.error_estimate, true, rtol=0.05)


@pytest.mark.parametrize(("wobble", "is_solved"), [(0.0, True), (0.1, False)])
def test_a_fit_that_misses_its_data_is_not_solved_and_has_no_interval(tmp_path, wobble, is_solved):
    problem, t = Problem({"t": (0, 2)}, ["u"], unknowns={"rate": Unknown(3.0)}), np.linspace(0, 2, 60)

    @problem.equation
    def motion(u, u_t, rate):
        return u_t + rate * u

    u = np.exp(-t) + wobble * np.sin(9 * t) + 0.005 * np.random.default_rng(0).normal(size=len(t))
    sweep = {
        "name": "own",
        "problem": problem,
        "observations": {"t": t, "u": u},
        "settings": WEAK | {"finish_steps": 60},
    }
    summary = pinnsweep.run(sweep, store=tmp_path, progress=False)
    assert summary.solved == is_solved == np.isfinite(pinnsweep.table("own", "runs", store=tmp_path).ci_rate[0])
    assert ("misses the observations of u" in summary.verdict) != is_solved


def test_a_continuation_ends_on_the_true_constant():
    assert easing(Formulation(burgers.problem), Case((("nu", 0.003),))) == {"ease.nu": 10}
    assert easing(Formulation(spring()), Case((("k", 1e-4),))) == {}
    eased = {"ease.k": 0.1, "epochs": 50, "finish": "gauss-newton"}
    assert true_error(spring(6), trained(spring(6), **eased, finish_steps=100)) < 1e-3
    with pytest.raises(InputError, match="continuation needs a finish"):
        load_sweep({"problem": spring(), "settings": eased | {"finish": "none"}})
