import csv
import io
import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import biot_sweep, program
from synthetic import run_synthetic

import pinnsweep
from pinnsweep.reports.formats import FORMATS

FINAL = {1: [0.5, 0.7, 0.9], 2: [0.01, np.nan, 0.01], 3: [0.1, 0.2, 0.6], 4: [np.nan] * 3}


@pytest.fixture
def store(tmp_path):
    sweep = biot_sweep({"method": "grid", "space": {"w_u": list(FINAL)}}, seeds=3)
    run_synthetic(
        sweep, tmp_path, lambda config, seed, epoch: FINAL[config["w_u"]][seed] if epoch == 20 else 9 - epoch / 10
    )
    return tmp_path


def test_a_config_cannot_win_by_losing_its_bad_seed(store):
    best = pinnsweep.table("tiny", "best", store=store)
    assert list(best.columns[:5]) == ["w_u", "seeds", "failed", "l2_mean", "l2_std"]
    assert best[["w_u", "seeds", "failed"]].to_numpy().tolist() == [[3, 3, 0], [1, 3, 0], [2, 3, 1], [4, 3, 3]]
    np.testing.assert_allclose(best.l2_mean, [0.3, 0.7, 0.01, np.nan])
    np.testing.assert_allclose(best.l2_std[:2], [0.07**0.5, 0.2])


def test_runs_are_ranked_with_the_diverged_last(store):
    runs = pinnsweep.table("tiny", "runs", store=store)
    assert list(runs.columns[:6]) == ["run", "stage", "seed", "status", "w_u", "l2"]
    assert list(runs.l2[:8]) == [0.01, 0.01, 0.1, 0.2, 0.5, 0.6, 0.7, 0.9]
    assert list(runs.status[8:]) == ["diverged"] * 4


def test_history_has_a_row_per_log_point(store):
    history = pinnsweep.table("tiny", "history", top=1, store=store)
    assert history[["w_u", "epoch", "loss"]].to_numpy().tolist() == [[2, 0, 9], [2, 10, 8], [2, 20, 0.01]]


def test_cases_are_ranked_apart(tmp_path):
    sweep = biot_sweep({"method": "grid", "space": {"const.a": [2, 1], "w_u": [1, 2, 3]}})
    run_synthetic(sweep, tmp_path, lambda config, *_: config["const.a"] + abs(config["w_u"] - config["const.a"]) / 9)
    assert pinnsweep.table("tiny", top=1, store=tmp_path)[["const.a", "w_u"]].to_numpy().tolist() == [[1, 1], [2, 2]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"name": "tyni"}, "'tiny'"), ({"kind": "bset"}, "'best'"), ({"stage": "gird"}, "'grid'")],
)
def test_wrong_names_get_the_nearest(store, arguments, message):
    with pytest.raises(pinnsweep.InputError, match=f"did you mean {message}"):
        pinnsweep.table(**{"name": "tiny"} | arguments, store=store)


AWKWARD = pd.DataFrame(
    {"stage": ["=1+1", r"[a] | <b> *c* \input{x} 50% & $#_^~", "-x"], "l2_mean": [0.1 + 0.2, -1e-300, np.nan]}
)


def test_csv_and_json_keep_every_digit():
    parsed = [float(row["l2_mean"] or "nan") for row in csv.DictReader(io.StringIO(FORMATS["csv"](AWKWARD)))]
    np.testing.assert_array_equal(parsed, AWKWARD.l2_mean)
    assert [row["l2_mean"] for row in json.loads(FORMATS["json"](AWKWARD))] == [0.1 + 0.2, -1e-300, None]


def test_text_is_no_formula_in_csv():
    assert list(pd.read_csv(io.StringIO(FORMATS["csv"](AWKWARD))).stage) == ["'=1+1", AWKWARD.stage[1], "'-x"]


def test_text_is_no_markup_in_markdown():
    from markdown_it import MarkdownIt

    html = MarkdownIt().enable("table").render(FORMATS["md"](AWKWARD))
    assert r">[a] | &lt;b&gt; *c* \input{x} 50% &amp; $#_^~</td>" in html
    assert ">l2_mean</th>" in html


def test_latex_compiles(tmp_path):
    document = "\\documentclass{article}\\begin{document}\n" + FORMATS["latex"](AWKWARD) + "\\end{document}"
    (tmp_path / "table.tex").write_text(document)
    result = subprocess.run([program("pdflatex"), "-halt-on-error", "table.tex"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()
