"""What a colleague reads first."""

import re

import numpy as np
import pytest
from browser import assert_fits, browser_page
from helpers import TINY, biot_sweep, run_inline, slab_sweep
from ruamel.yaml import YAML

import pinnsweep
from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.loading import BUNDLED, load_problem
from pinnsweep.problems.statement import stated
from pinnsweep.reports import mathml
from pinnsweep.reports.field_figures import _limits
from pinnsweep.reports.formats import with_interval
from pinnsweep.search.sweep import load_sweep


def as_text(markup):
    spelt = re.sub(r"<mfrac.*?>", "frac", markup).replace("<mrow>", "{").replace("</mrow>", "}")
    return re.sub("<.*?>", "", spelt).replace("\N{MINUS SIGN}", "-")


@pytest.mark.parametrize(
    ("residual", "expected"),
    [
        (lambda u, u_t, u_x, u_xx, nu: u_t + u * u_x - nu * u_xx, "u{t}+uu{x}=\N{GREEK SMALL LETTER NU}u{xx}"),
        (lambda u, x: u + (2 * np.pi * x).sin(), "u+sin(2πx)=0"),
        (lambda u, x: -(u - x) * -2 + u**3 * -1e-7, "2(u-x)-10-7{u}{3}=0"),
        (lambda u, x, t: (u - (x - t) - -(x + t)) / (1 + u), "frac{u-(x-t)+x+t}{1+u}=0"),
        (lambda u, q_x, x: -(u + x) + q_x / 2, "-(u+x)+frac{q{x}}{2}=0"),
        (lambda u, x: (u * x) ** 1.5 - abs(u), "(u{x)}{1.5}=|u|"),
    ],
)
def test_a_formula_keeps_its_meaning(residual, expected):
    problem = pinnsweep.Problem({"x": (0, 1), "t": (0, 1)}, ["u"], {"nu": 1})

    @problem.observable
    def q(u_x):
        return -u_x

    residual.__name__ = "own"
    problem.equation(residual)
    own, definition = stated(Formulation(problem))
    assert as_text(mathml.equation(*own["formulas"])) == expected
    assert definition["formulas"] == [["neg", ["name", "u", ["x"], 0]]]


@pytest.mark.parametrize("name", [name for name in BUNDLED if "inverse" not in name and name != "conductivity"])
def test_every_bundled_problem_can_be_set(name, tmp_path):
    entries = stated(Formulation(load_problem(name, tmp_path).problem))
    assert all(formula and mathml.equation(formula) for entry in entries for formula in entry["formulas"])


def test_an_inverse_report_quotes_one_interval_and_settings_that_give_the_winner_again(tmp_path):
    sweep = slab_sweep(
        {"method": "grid", "space": {"unshared": [[1, 2], "all"]}}, seeds=2, description="Two <b>layers</b>."
    )
    sweep["settings"] |= {
        "epochs": 300,
        "lr": 1e-2,
        "finish": "gauss-newton",
        "finish_steps": 25,
        "noise": 0.01,
        "data_seed": 1,
    }
    summary = pinnsweep.run(sweep, store=tmp_path, progress=False)
    row = pinnsweep.table("tiny", "estimates", store=tmp_path).iloc[0]
    with browser_page() as (page, _):
        page.goto(pinnsweep.report("tiny", tmp_path / "out", store=tmp_path).as_uri())
        text, pasted = page.locator("body").inner_text(), page.locator("pre").inner_text()
        assert_fits(page)
    assert (
        text.count(with_interval(row["mean"], row.noise_ci_low, row.noise_ci_high)[1]) == 2
    )  # the answer, and its table
    assert all(
        each in text for each in ("Two <b>layers</b>.", summary.verdict, "Data and fit", "between left and right")
    )
    assert re.search(r"\d{4}-\d\d-\d\d", text) and "Landscape" not in text
    (stage,) = load_sweep(slab_sweep() | YAML(typ="safe").load(pasted)).stages
    assert stage.config({}, {}) == summary.model.config


def test_an_unsolved_search_says_what_it_tried_and_why(tmp_path):
    sweep = {"name": "s", "problem": "burgers", "tolerance": 1e-3, "stages": [{"method": "auto"}]}
    fixed = TINY | {"finish_steps": 2, "points_momentum": 30, "points_start": 9, "points_walls": 9, "windows": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pinnsweep.search.attempts._MOST_ATTEMPTS", 2)
        run_inline(sweep, tmp_path, fixed)
    with browser_page() as (page, _):
        page.goto(pinnsweep.report("s", tmp_path / "out", store=tmp_path).as_uri())
        first, second = page.locator("tbody tr").all_inner_texts()
        assert page.locator(".warning").first.inner_text().startswith("Not solved")
        assert_fits(page)
    assert "cheap default" in first and "optimiser = soap" in second


def test_a_long_table_keeps_its_baseline_and_says_what_it_leaves_out(tmp_path):
    stages = (
        {"method": "grid", "space": {"w_u": np.geomspace(1e-3, 0.1, 14).tolist()}},
        {"name": "vanilla", "method": "grid", "space": {"w_u": [50]}},
    )
    run_inline(biot_sweep(*stages), tmp_path)
    page = pinnsweep.report("tiny", tmp_path / "out", store=tmp_path).read_text()
    assert "Of 15 rows, 11 are shown" in page and ">vanilla</td>" in page and ">15</td>" in page


def test_a_polished_runs_curve_begins_with_its_parents_and_never_jumps_to_other_points(tmp_path):
    polish = {"method": "polish", "settings": {"finish": "gauss-newton", "finish_steps": 30}}
    run_inline(biot_sweep({"method": "grid", "space": {"w_u": [0.1]}}, polish), tmp_path)
    table = pinnsweep.table("tiny", "thresholds", metrics=["loss"], below=[1e9], store=tmp_path)
    assert table.epoch.tolist() == [0, 0]
    history = pinnsweep.table("tiny", "history", store=tmp_path)
    adam, polished = history.query("epoch == 20").loss
    assert adam == pytest.approx(polished, rel=1e-4)


def test_intervals_show_the_digits_that_differ_and_a_flat_field_looks_flat():
    assert with_interval(0.280012, 0.280003, 0.280021) == ("0.280012", "0.280003 to 0.280021")
    assert with_interval(1234.5, 1100, 1400) == ("1.23e+03", "1.10e+03 to 1.40e+03")
    low, high, is_flat = _limits(5 + 1e-6 * np.arange(3), np.full(3, 5.0), 0)
    assert is_flat and high - low > 0.5
    assert not _limits(1e5 + np.arange(3.0), None, 2)[2]


def test_a_model_warns_beyond_its_domain(tmp_path):
    run_inline(biot_sweep(), tmp_path)
    with pytest.warns(UserWarning, match="t = 1.5 lies outside the domain"):
        pinnsweep.model("tiny", store=tmp_path)(z=[0, 1], t=[1, 1.5])
