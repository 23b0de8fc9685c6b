"""What each format version stored must open, with the same values, in every later release."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import run_inline

import pinnsweep

STORES = Path(__file__).parents[1] / "stores"


def test_format_1(tmp_path):
    store = shutil.copytree(STORES / "format-1", tmp_path / "store")
    runs = pinnsweep.table("tiny", "runs", store=store)
    assert list(runs.status) == ["finished", "finished", "pruned", "pruned"]
    assert runs.l2[0] == 0.015128789523902963
    assert len(pinnsweep.table("tiny", "history", store=store)) == 19
    slab, column = (pinnsweep.model(name, store=store) for name in ("tiny", "column"))
    assert slab(x=0.75) == pytest.approx({"T": 0.87043054, "k": 2.24476323, "q": -1.2546666})
    assert slab.unknowns == pytest.approx({"a.left": 0.1955709, "a.right": 0.9289656})
    assert column(z=0.25, t=0.5) == pytest.approx({"u": 0.0048539, "p": 0.00821557}, abs=1e-8)


@pytest.fixture
def staged(tmp_path):
    """A user's sweep and a bundled problem's, each with stages, and their store."""
    shutil.copytree(STORES / "format-1-staged", tmp_path, dirs_exist_ok=True)
    return tmp_path / "project", tmp_path / "store"


@pytest.mark.parametrize(("name", "count"), [("rod", 12), ("column", 3)])
def test_format_1_resumes_with_nothing_retrained(staged, name, count):
    project, store = staged
    before = pinnsweep.table(name, "runs", store=store)
    (project / "steel.py").write_text("E = 2.0  # in GPa\n")
    for _ in range(2):
        assert run_inline(project / f"{name}.yaml", store).jobs == []
    assert len(before) == count
    pd.testing.assert_frame_equal(pinnsweep.table(name, "runs", store=store), before)


@pytest.mark.parametrize(
    ("file", "text", "cases"),
    [("steel.py", "E = 2.000000001", {1, 2}), ("load_1.txt", "3.000000001", {1}), ("load_2.txt", "4.1", {2})],
)
@pytest.mark.parametrize("resumed_first", [False, True])
def test_format_1_is_not_reused_after_an_edit_that_it_would_have_missed(staged, file, text, cases, resumed_first):
    project, store = staged
    if resumed_first:
        run_inline(project / "rod.yaml", store)
    (project / file).write_text(text)
    trained = {run.config["const.k"] for job in run_inline(project / "rod.yaml", store).jobs for run in job.pack.runs}
    assert trained == cases


def test_a_format_1_run_that_was_paused_between_draws_ends_as_a_fresh_one(staged, tmp_path):
    project, store = staged
    sweep = (project / "rod.yaml").read_text().partition("  - {method: bayes")[0].replace("halving", "grid")
    (project / "rod.yaml").write_text(sweep)
    run_inline(project / "rod.yaml", store)
    shutil.copytree(store / "sweeps/rod", tmp_path / "fresh/sweeps/rod", ignore=shutil.ignore_patterns("s[et]*"))
    run_inline(project / "rod.yaml", tmp_path / "fresh")
    continued, fresh = (
        pinnsweep.table("rod", "runs", store=each).query("lr < 0.02") for each in (store, tmp_path / "fresh")
    )
    assert list(continued.loss) == list(fresh.loss)


def test_format_2_opens_and_resumes(staged):
    project, store = staged
    shutil.rmtree(store)
    shutil.copytree(STORES / "format-2", store)
    before = pinnsweep.table("rod", "runs", store=store)
    assert list(before.status).count("pruned") == 4
    assert pinnsweep.model("rod", set={"const.k": 2}, store=store)(x=0.5)["u"] == pytest.approx(0.01158021)
    assert run_inline(project / "rod.yaml", store).jobs == []
    pd.testing.assert_frame_equal(pinnsweep.table("rod", "runs", store=store), before)
    (project / "rod.yaml").write_text(
        (project / "rod.yaml").read_text().partition("  - {method: bayes")[0].replace("halving", "grid")
    )
    assert run_inline(project / "rod.yaml", store).run_steps == 4 * (18 - 6)  # from the pruned runs' saved state


def test_format_3_keeps_windows_shapes_estimates_and_bands(tmp_path):
    shutil.copytree(STORES / "format-3", tmp_path, dirs_exist_ok=True)
    store = tmp_path / "store"
    disc, rod = (pinnsweep.model(name, store=store) for name in ("disc", "rod"))
    assert disc(x=0.3, y=0.1, t=[0.05, 0.15])["T"] == pytest.approx([0.7315034, 0.49560256])
    assert rod(x=0.5) == pytest.approx({"T": 0.87519385, "k": 0.67031956, "k_low": 0.66338097, "k_high": 0.67733073})
    assert (disc.solved, disc.error_estimate, rod.solved) == (False, pytest.approx(0.2302747), True)
    for name in ("disc", "rod"):
        assert run_inline(tmp_path / f"project/{name}.yaml", store).jobs == []
