"""Problems as users state them, with no scale set by hand."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, biot_sweep, run_inline

import pinnsweep
from pinnsweep import InputError, Problem
from pinnsweep.diagnosis.pilot import find_scaling
from pinnsweep.problems.formulation import Case
from pinnsweep.reports.selection import Selection
from pinnsweep.reports.verdicts import verdict
from pinnsweep.search.sweep import load_sweep
from pinnsweep.store.folder import Store

CASES = Path(__file__).parents[2] / "benchmarks/cases.py"
QUICK = {"layers": 2, "width": 12, "epochs": 300, "finish_steps": 400}


def solve(problem, store, *stages, settings=None, **keys):
    run_inline(
        {"name": "own", "problem": problem, "settings": QUICK | (settings or {}), "stages": stages, **keys}, store
    )
    return pinnsweep.table("own", "runs", store=store).iloc[0]


@pytest.mark.parametrize(
    ("name", "metric", "tolerance"),
    [("long_domain", "l2", 1e-4), ("clamped_beam", "l2", 1e-3), ("two_materials", "max_err_T", 0.1)],
)
def test_awkward_units(tmp_path, name, metric, tolerance):
    assert solve(f"{CASES}:{name}", tmp_path)[metric] < tolerance


def test_a_finish_hides_no_jump_between_its_points(tmp_path):
    run_inline({"name": "own", "problem": f"{CASES}:thin_layer", "settings": {"epochs": 2000}}, tmp_path)
    assert pinnsweep.table("own", store=tmp_path).l2_mean[0] < 1e-2


def test_a_thin_boundary_layer(tmp_path):
    assert solve(f"{CASES}:boundary_layer", tmp_path, settings={"finish_steps": 800}).l2 < 1e-3


def test_an_unknown_far_from_its_guess(tmp_path):
    data = {"observations": {"measured": "D", "points": 20}, "truth": {"A": 7.8e8}}
    assert pytest.approx(7.8e8, rel=0.01) == solve(f"{CASES}:far_unknown", tmp_path, **data).A


def test_scales_follow_the_units_and_not_the_exact_solution():
    formulation = load_sweep(biot_sweep()).formulation
    plain, si = (
        find_scaling(formulation, Case(tuple(zip(("alpha", "beta", "a"), values))))
        for values in ((1, 1, 0.1), (1e7, 1e-7, 1e4))
    )
    assert plain.fields["u."][0] == pytest.approx(0.018, rel=0.3)  # the deviation of the true field
    assert si.fields["u."] == pytest.approx(np.multiply(plain.fields["u."], 1e-2), rel=0.1)
    assert si.fields["p."] == pytest.approx(np.multiply(plain.fields["p."], 1e5), rel=0.1)
    scalings = []
    for exact in (lambda x: {"u": x}, lambda x: {"u": 1e9 * x}):
        sweep = load_sweep({"problem": f"{CASES}:long_domain"})
        sweep.formulation.problem.exact(exact)
        scalings.append(find_scaling(sweep.formulation, Case(())))
    assert scalings[0] == scalings[1]


def test_val_loss_does_not_reward_the_trivial_solution(tmp_path):
    space = {"w_u": [0, "auto"], "w_p": [0], "b_u": [0], "b_p": [0], "weight_top": [1e-9, 1]}
    trained = {"method": "grid", "name": "trained", "settings": {"epochs": 2000}, "space": {"lr": [5e-3]}}
    points = {"points_momentum": 100, "points_mass": 100}
    assert (
        solve(
            "biot", tmp_path, {"method": "grid", "space": space}, trained, objective="val_loss", settings=points
        ).stage
        == "trained"
    )


def test_val_loss_counts_a_residuals_trend_in_full_and_its_oscillation_far_less(tmp_path):
    problem = Problem({"x": (0, 1)}, ["u"], {"waves": 1.0})

    @problem.equation
    def forced(u, x, waves):
        return u - torch.cos(torch.pi * waves * x)

    flat = {"scaling": "none", "epochs": 0, "w_u": 0, "sampling": "quasi-random"}
    solve(problem, tmp_path, {"method": "grid", "space": {"const.waves": [1, 5]}}, settings=flat)
    ledger = Store(tmp_path).read("own")
    scalings = [ledger.scaling(ledger.plan, Case.of(each.run.config)) for each in ledger.results()]
    units = [(4 * each.terms["forced"][0]) ** 2 * each.trivial for each in scalings]
    val_losses = [each.metrics["val_loss"] * unit for each, unit in zip(ledger.results(), units)]
    assert val_losses == pytest.approx([0.5, 0.5 / 64], rel=0.02)


def ring():
    problem = Problem({"x": (0, 2)}, ["u"])
    problem.periodic("x")
    problem.exact(lambda x: {"u": np.sin(np.pi * x + 1)})

    @problem.equation
    def screened(u, u_xx, x):
        return u - u_xx - (1 + torch.pi**2) * torch.sin(torch.pi * x + 1)

    return problem


@pytest.mark.parametrize("settings", [{}, {"fourier": 0.5, "sampling": "graded"}, {"executor": "torch", "epochs": 20}])
def test_a_periodic_problem(tmp_path, settings):
    assert solve(ring(), tmp_path, settings=settings | {"points_screened": 64}).l2 < 1e-3


def constrained():
    problem = Problem({"x": (0, 3), "t": (0, 1)}, ["u"], {"c": 2.0})
    problem.exact(lambda x, t, c: {"u": c * np.exp(-t) * np.sin(np.pi * x / 3)})

    @problem.transform
    def u(u, x, t, c):
        return c * torch.sin(torch.pi * x / 3) + t * x * (3 - x) * u

    @problem.observable
    def flux(u_x, c):
        return -c * u_x

    @problem.equation
    def heat(u_t, u_xx):
        return u_t - (3 / torch.pi) ** 2 * u_xx

    return problem


def test_a_hard_constraint_holds_exactly_and_its_derivatives_are_right(tmp_path):
    assert solve(constrained(), tmp_path, settings={"points_heat": 200}).l2 < 1e-4
    table = pinnsweep.predict("own", {"x": [0, 3, 1.5, 0], "t": [0.3, 0.9, 0, 1]}, store=tmp_path)
    np.testing.assert_allclose(table.u, [0, 0, 2, 0], atol=1e-14)
    assert table.flux[3] == pytest.approx(-4 * np.pi / 3 / np.e, rel=1e-3)


def test_polish_continues_the_best_run(tmp_path):
    stages = {"method": "grid", "space": {"lr": [1e-5, 5e-3]}}, {"method": "polish"}
    polished = solve("biot", tmp_path, *stages, settings={"points_momentum": 200, "points_mass": 200})
    history = pinnsweep.table("own", "history", store=tmp_path)
    parent, first = (history[(history.stage == stage) & (history.epoch == 300)].iloc[0] for stage in ("grid", "polish"))
    assert (polished.stage, polished.lr, polished.epoch) == ("polish", 5e-3, 700)
    assert first.l2 == pytest.approx(parent.l2, rel=1e-4)
    assert polished.l2 < parent.l2 / 20


def test_a_reference_file_scores_the_runs(tmp_path):
    (tmp_path / "fem.csv").write_text("z,t,p,u\n0,0,3,\n1,1,4,\n")
    flat = {"scaling": "none", "epochs": 0, "w_p": 0, "b_p": 3}
    row = solve("biot", tmp_path, reference=str(tmp_path / "fem.csv"), settings=flat)
    assert (row.l2, row.max_err_p, "l2_u" in row) == (pytest.approx(1 / 5), 1, False)
    assert pinnsweep.report("own", tmp_path / "out", store=tmp_path).exists()


@pytest.mark.parametrize("is_pinned", [False, True])
def test_seeds_that_disagree_are_flagged(tmp_path, is_pinned):
    problem = Problem({"x": (0, 1)}, ["u"])

    @problem.equation
    def straight(u_xx):
        return u_xx

    @problem.condition(x=[0, 1] if is_pinned else 0)
    def ends(u, x):
        return u - x

    solve(problem, tmp_path, seeds=3, settings={"points_straight": 30, "scaling": "none", "lr": 1e-2})
    assert ("disagree on u" in pinnsweep.report("own", tmp_path / "out", store=tmp_path).read_text()) != is_pinned


def test_an_unsolved_problem_is_flagged(tmp_path):
    problem = ring()
    problem.exact_solution = None
    settings = {"epochs": 0, "finish": "none", "w_u": 10}
    pinnsweep.run({"name": "own", "problem": problem, "settings": settings}, store=tmp_path)
    assert verdict(Selection(Store(tmp_path).read("own"))).startswith("Not solved: the estimated error is")


LOAD_WITHOUT_PINNSWEEP = """
import json, sys, torch
sys.modules["pinnsweep"] = None
programs = [torch.export.load(path).module() for path in sys.argv[2:]]
points = torch.tensor(json.loads(sys.argv[1]), dtype=torch.float64)
print(json.dumps([[each(points).tolist(), each(points[:1].float()).tolist()] for each in programs]))
"""


def test_an_exported_program_loads_alone_and_agrees_with_predict(tmp_path):
    points, tables = [[0.25, 0.0625], [1, 0.15], [0, 0.2], [0.3, 0.3]], []
    for name, problem in (("regions", "exchanger"), ("hard", constrained())):
        run_inline({"name": name, "problem": problem, "settings": TINY | {"finish": "none"}}, tmp_path)
        model = pinnsweep.model(name, store=tmp_path)
        tables.append(
            pinnsweep.predict(name, dict(zip(model.outline.domain, zip(*points))), store=tmp_path)[model.outline.fields]
        )
        pinnsweep.export(name, tmp_path / f"{name}.pt2", store=tmp_path)
    command = [sys.executable, "-c", LOAD_WITHOUT_PINNSWEEP, json.dumps(points), "regions.pt2", "hard.pt2"]
    for table, (values, single) in zip(tables, json.loads(subprocess.check_output(command, cwd=tmp_path))):
        np.testing.assert_allclose(values, table, rtol=1e-12, atol=1e-14)
        np.testing.assert_allclose(single, table[:1], rtol=1e-12, atol=1e-14)
    assert list(tables[0].u.isna()) == [False, True, False, False]  # the plate has no velocity


@pytest.mark.parametrize("problem", ["burgers", "conduction"])
def test_an_exported_program_can_be_differentiated(tmp_path, problem):
    run_inline({"name": "s", "problem": problem, "settings": TINY | {"finish": "none"}}, tmp_path)
    model = pinnsweep.model("s", store=tmp_path)
    program = torch.export.load(pinnsweep.export("s", tmp_path / "s.pt2", store=tmp_path)).module()
    points = torch.tensor([[0.2, 0.3], [0.8, 0.6]], dtype=torch.float64, requires_grad=True)
    (slopes,) = torch.autograd.grad(program(points).sum(), points)

    def field(at):
        return model(**dict(zip(model.outline.domain, at.T)))[model.outline.fields[0]]

    at = points.detach().numpy()
    expected = [(field(at + step) - field(at - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(slopes.T, expected, rtol=1e-5, atol=1e-8)


def test_predict_asks_which_case(tmp_path):
    run_inline(biot_sweep({"method": "grid", "space": {"const.a": [1, 2]}}), tmp_path)
    with pytest.raises(InputError, match=r"2 cases fit.*const.a = 1; const.a = 2"):
        pinnsweep.model("tiny", store=tmp_path)
    key = pinnsweep.table("tiny", "runs", store=tmp_path).run[1]
    for choice in ({"set": {"const.a": 2}}, {"run": key[:8]}):
        assert pinnsweep.model("tiny", store=tmp_path, **choice).config["const.a"] == 2
