"""Types the manual's commands. The tutorial trains through Ray and MLflow, and the other pages in this process."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import cli, run_inline
from manual import ROOT, blocks, commands, write_files
from scipy.integrate import solve_ivp

import pinnsweep
from pinnsweep.cli.commands import commands as program


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(name, train):
    page = ROOT / "docs" / name
    write_files(page, Path())
    assert commands(page)
    for arguments in commands(page):
        if arguments[0] == "run" and len(arguments) == 2:
            train(arguments[1])
        else:
            result = CliRunner().invoke(program, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
    return page


def plate_by_finite_volumes(cells=200):
    """The back face at 60 and 120 seconds."""
    step = 0.02 / cells

    def rate(t, T):
        k, gas = 54 - 0.033 * (T - 273.15), 293.15 + 800 * (1 - np.exp(-t / 20))
        inflow = (gas - T[0]) / (1 / 800 + step / 2 / k[0])
        return -np.diff([inflow, *(-(k[1:] + k[:-1]) / 2 * np.diff(T) / step), 0]) / step / 3.6e6

    return solve_ivp(rate, (0, 120), np.full(cells, 293.15), "BDF", [60, 120], rtol=1e-8).y[-1]


def test_the_tutorial(capsys):
    def train(sweep):
        result = cli("run", sweep, cwd=Path())
        assert (result.returncode, "Warning" in result.stderr) == (0, False), result.stderr

    page, expected = follow("tutorial.md", train), plate_by_finite_volumes()
    assert pd.read_csv("best.csv").stage[0] == "polish"
    np.testing.assert_allclose(pd.read_csv("probes-out.csv")["T"][1:], expected, atol=0.05)
    exec(blocks(page, "python")[-1], {})
    assert f"{expected[-1]:.0f}"[:2] in capsys.readouterr().out


def test_the_inverse_example():
    follow("inverse.md", lambda sweep: run_inline(sweep, "mlruns", {"seeds": 2, "epochs": 500, "finish_steps": 200}))
    (estimate,) = pinnsweep.table("cooling", "estimates").itertuples()
    assert 0.0039 < estimate.noise_ci_low < 0.004 < estimate.noise_ci_high < 0.0041


def briefly(sweep):
    one_case = {"noise": 0} if "inverse" in sweep else {}
    run_inline(sweep, "mlruns", {"seeds": 1, "epochs": 27, "finish_steps": 2} | one_case)


def test_choosing_a_search():
    follow("searching.md", briefly)
    assert set(pinnsweep.status().state) == {"done"}


def test_from_a_module_to_a_ranked_table():
    follow("networks.md", briefly)
    best = pinnsweep.table("contest")
    assert set(best.network) == {"siren.py:Siren", "modified", "mlp"} and best.drift_mean.is_monotonic_increasing


def test_the_gallery():
    follow("gallery.md", briefly)
    assert len(list(Path().glob("*-report/figures/fields.png"))) == len(pinnsweep.status().sweep.unique())


def test_what_init_writes_runs_as_it_is():
    *_, sweep = pinnsweep.init("rod")
    assert pinnsweep.check(sweep).faults == []
    run_inline(sweep, "mlruns", {"seeds": 1, "epochs": 200, "finish_steps": 200, "width": 12})
    assert pinnsweep.table("rod").l2_mean[0] < 1e-4
