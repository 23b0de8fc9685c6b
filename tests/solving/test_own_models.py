"""A user's module, training methods and metrics, in whole sweeps."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import unlike_modules
from helpers import TINY, mlflow_runs, run_inline
from synthetic import run_synthetic

import pinnsweep
from pinnsweep.search.sweep import load_sweep
from pinnsweep.store.folder import Store

PROBLEM = """
import numpy as np
from pinnsweep import Problem

problem = Problem({"x": (0, 1), "t": (0, 1)}, ["u"], regions={"near": {"x": (0, 0.5)}, "far": {"x": (0.5, 1)}})

@problem.equation
def heat(u_t, u_xx):
    return u_t - 0.1 * u_xx

@problem.condition(t=0)
def start(u, x):
    return u - (np.pi * x).sin()

@problem.condition(x=[0, 1])
def ends(u):
    return u
"""
METRIC = """
TIMES = np.linspace(0, 1, 3)

@problem.metric
def middle(model):
    return model(x=0.5, t=TIMES)["u"][{}] - 0.2
"""
NET = """
import torch
from torch import nn

class Net(nn.Sequential):
    def __init__(self, inputs, outputs, hidden=(5,), gain=1):
        sizes = [inputs, *hidden]
        super().__init__(*(each for pair in zip(sizes, sizes[1:]) for each in (nn.Linear(*pair), nn.Tanh())))
        self.append(nn.Linear(sizes[-1], outputs))
        self.gain = gain

    def forward(self, x):
        return super().forward(self.gain * x)
"""
SMALL = {"epochs": 20, "log_every": 10, "points_heat": 30, "points_start": 10, "points_ends": 10}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "heat.py").write_text(PROBLEM)
    (tmp_path / "net.py").write_text(NET)


def sweep(*stages, settings=None, **keys):
    return {"name": "s", "problem": "heat.py", "settings": SMALL | (settings or {}), "stages": list(stages), **keys}


def grid(**space):
    return {"method": "grid", "space": space}


def trained(*arguments):
    return {run.config["network"] for job in run_inline(*arguments).jobs for run in job.pack.runs}


def test_a_modules_code_and_arguments_count_in_its_key_and_nothing_else_does(tmp_path):
    search = sweep(grid(network=["mlp", "net.py:Net"], width=[4, 6], **{"network.hidden": [[3], [3, 2]]}))
    assert trained(search, "mlruns") == {"mlp", "net.py:Net"}
    assert sorted(pinnsweep.table("s", "runs").parameters) == [26, 2 * 20, 69, 127]
    (tmp_path / "net.py").write_text(NET + "# a comment\n")
    assert trained(search, "mlruns") == set()
    (tmp_path / "net.py").write_text(NET.replace("self.gain * x", "2 * self.gain * x"))
    assert trained(search, "mlruns") == {"net.py:Net"}
    assert pinnsweep.table("s").query("network == 'mlp'")["network.hidden"].isna().all()


def test_an_edit_that_no_reading_of_the_code_finds_still_retrains(tmp_path):
    (tmp_path / "net.py").write_text(NET.replace("= gain\n", "= float(open(__file__[:-2] + 'txt').read())\n"))
    for gain, is_new in (("1", True), ("1.0", False), ("2", True)):
        (tmp_path / "net.txt").write_text(gain)
        assert bool(trained(sweep(settings={"network": "net.py:Net", "finish": "none"}), "mlruns")) == is_new


def test_a_metric_follows_the_files_that_it_reads_and_can_be_compared(tmp_path):
    metric = METRIC.replace("- 0.2", "+ float(open(f'offset{{1}}.txt').read())").format(1)
    (tmp_path / "heat.py").write_text(PROBLEM + metric)
    search = sweep({"method": "compare", "variants": {"slow": {}, "fast": {"lr": 1e-2}}}, settings=TINY, seeds=2)
    for offset in (-50, -20):
        (tmp_path / "offset1.txt").write_text(str(offset))
        pool = run_inline(search | {"objective": "middle", "direction": "maximise"}, "mlruns")
        (row,) = pinnsweep.table("s", "improvement", metrics=["middle"]).itertuples()
        assert row.mean == pytest.approx(offset, abs=2)
        assert row.improvement == pytest.approx(100 * (row.mean - row.baseline_mean) / abs(row.baseline_mean))
    assert not pool.jobs


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"network": "net.py:Net", "width": 9}, "width: it has no effect on net.py:Net, which takes: network.hidden"),
        ({"network": "net.py:Nett"}, "did you mean 'Net'"),
        ({"network": "nets.py:Net"}, "no such file"),
        ({"network": "net.py:Net", "network.gian": 2}, "did you mean 'network.gain'"),
        ({"network": "net.py:Net", "network.hidden": "wide"}, r"(?s)building Net failed.*net.py, line 8"),
        ({"network": torch.nn.Linear(2, 1)}, "give the module's class"),
        ({"network": "pirates"}, "did you mean 'pirate'"),
    ],
)
def test_a_wrong_network_is_refused_at_once(settings, cause):
    with pytest.raises(pinnsweep.InputError, match=cause):
        load_sweep(sweep(settings=settings))


def test_everything_together_resumes_bitwise_and_needs_no_code_afterwards(tmp_path):
    methods = {"optimiser": "soap", "balance": "gradient", "causal": 0.1, "resample": "residual", "resample_every": 70}
    settings = {
        "network": "net.py:Net",
        "epochs": 540,
        "log_every": 30,
        "finish": "gauss-newton",
        "finish_steps": 10,
        **methods,
    }
    space = {"lr": [1e-2, 3e-3, 1e-5], "weight_start": [1, 2, 5]}
    run_inline(sweep(grid(**space), settings=settings), "whole")
    summary = pinnsweep.run(sweep({"method": "halving", "space": space}, settings=settings), progress=False)
    whole, halved = (
        pinnsweep.table("s", "history", store=each).set_index(["run", "epoch"]) for each in ("whole", "mlruns")
    )
    columns = ["loss", "val_loss", "balance_heat", "balance_ends", "causal_weight"]
    assert len(halved) < len(whole) / 2 and halved[columns].equals(whole.loc[halved.index, columns])
    winner = halved.loc[pinnsweep.table("s", "runs").run[0]]
    assert 0 < winner.causal_weight[540] < 1 and winner.balance_heat[540] != 1
    client, runs = mlflow_runs("mlruns", "s")
    (logged,) = (run for run in runs if run.info.status == "FINISHED")
    assert [
        each.value for each in client.get_metric_history(logged.info.run_id, "balance_heat")
    ] == winner.balance_heat.dropna().tolist()
    points = {"x": np.linspace(0, 1, 7), "t": np.full(7, 0.5)}
    np.testing.assert_allclose(
        summary.model(**points)["u"], np.sin(np.pi * points["x"]) * np.exp(-0.05 * np.pi**2), atol=0.05
    )
    (tmp_path / "net.py").unlink()
    shutil.rmtree(tmp_path / "mlruns/sweeps/s/plans/000001/source")
    saved = pinnsweep.load_model("mlruns/sweeps/s/summary/best_model.npz")
    assert np.array_equal(saved("u_x", **points)["u_x"], pinnsweep.model("s")("u_x", **points)["u_x"])


@pytest.mark.parametrize("kind", [unlike_modules.Fourier, unlike_modules.Radial])
@pytest.mark.filterwarnings("ignore::pinnsweep.NotSolvedWarning")
def test_a_class_from_a_cell_goes_through_windows_into_an_exported_program(kind):
    settings = {"network": kind, "windows": 2, "epochs": 3, "finish": "broyden", "finish_steps": 2}
    run_inline(sweep(settings=settings), "mlruns")
    points = torch.rand(5, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).requires_grad_()
    (u,) = torch.export.load(pinnsweep.export("s", "u.pt2")).module()(points).T
    expected = pinnsweep.model("s")("u", "u_t", **dict(zip("xt", points.detach().numpy().T)))
    np.testing.assert_allclose(u.detach(), expected["u"], atol=1e-12)
    np.testing.assert_allclose(torch.autograd.grad(u.sum(), points)[0][:, 1], expected["u_t"], atol=1e-12)


def test_a_module_reaches_rays_workers_and_its_tables_load_no_torch():
    search = sweep(
        {"method": "bayes", "calls": 3, "space": {"network.gain": {"log": [0.5, 2]}}},
        settings={"network": "net.py:Net"},
    )
    assert pinnsweep.run(search, address="local", cpus=1, progress=False).statuses == {"finished": 3}
    run_inline(search, "inline")
    assert pinnsweep.table("s").val_loss_mean.equals(pinnsweep.table("s", store="inline").val_loss_mean)
    code = "import sys, pinnsweep; pinnsweep.table('s', 'runs'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_metric_scores_the_stored_models_and_retrains_nothing(tmp_path):
    search = sweep(grid(lr=[1e-4, 1e-3, 1e-2, 3e-2, 1e-1]), settings=TINY)
    assert pinnsweep.run(search, progress=False).trained == 5
    for index, time in ((0, 0.0), (2, 1.0)):
        (tmp_path / "heat.py").write_text(PROBLEM + METRIC.format(index))
        summary = pinnsweep.run(search | {"objective": "middle", "direction": "maximise"}, progress=False)
        runs = pinnsweep.table("s", "runs")
        assert summary.trained == 0 and summary.best.middle_mean.is_monotonic_decreasing
        assert runs.middle.tolist() == pytest.approx(
            [pinnsweep.model("s", run=key)(x=0.5, t=time)["u"] - 0.2 for key in runs.run]
        )
        assert {run.data.metrics["middle"] for run in mlflow_runs("mlruns", "s")[1]} == set(runs.middle)
        assert summary.model.config["lr"] == runs.lr[0]
    assert "landscape-middle.png" in [path.name for path in pinnsweep.report("s").parent.glob("figures/*")]


def test_a_metric_that_raises_shows_its_line_and_loses_no_run(tmp_path):
    (tmp_path / "heat.py").write_text(PROBLEM + METRIC.format(9))
    search = sweep(grid(lr=[1e-3, 1e-2]), settings=TINY)
    with pytest.raises(pinnsweep.InputError, match=r"(?s)'middle' failed.*heat.py, line 23, in middle"):
        pinnsweep.run(search | {"objective": "middle"}, progress=False)
    summary = pinnsweep.run(search, progress=False)
    assert (summary.trained, summary.statuses) == (0, {"finished": 2}) and "IndexError" in summary.warnings[0]
    assert summary.best.middle_mean.isna().all()


def test_halving_goes_by_a_metric_at_each_rung_even_of_runs_that_went_further(tmp_path):
    space, keys = {"lr": np.geomspace(1e-3, 0.2, 9).tolist()}, {"objective": "middle", "direction": "maximise"}
    run_inline(sweep(grid(**space), settings=TINY | {"epochs": 27}), "before")
    (tmp_path / "heat.py").write_text(PROBLEM + METRIC.format(1))
    rounds = []
    for store in ("before", "fresh"):
        run_inline(sweep({"method": "halving", "space": space}, settings=TINY | {"epochs": 27}, **keys), store)
        ledger = Store(store).read("s")
        rounds.append(
            [
                {each.run.config["lr"]: ledger.result_at(each).metrics["middle"] for each in own}
                for own in ledger.plan.rounds["halving"]
            ]
        )
    assert rounds[0] == rounds[1]
    assert set(rounds[0][1]) == set(sorted(rounds[0][0], key=rounds[0][0].get)[-3:])


@pytest.mark.parametrize("top", [-3, 1, 20])
def test_bayes_climbs_a_hill_of_any_sign(top):
    stage = {"method": "bayes", "calls": 24, "space": {"lr": {"log": [1e-4, 1]}}}
    search = sweep(stage, objective="loss", direction="maximise")
    run_synthetic(search, "mlruns", lambda config, *_: top - np.log10(config["lr"] / 3e-3) ** 2)
    assert pinnsweep.table("s").loss_mean[0] == pytest.approx(top, abs=1e-3)
