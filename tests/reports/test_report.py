import subprocess

import numpy as np
import pytest
from browser import assert_fits, browser_page
from helpers import TINY, biot_sweep, program, run_inline
from synthetic import run_synthetic

import pinnsweep
from pinnsweep.reports.search_figures import importances
from pinnsweep.store.folder import Store

HOSTILE = r"_<img src=x onerror=alert(1)> $\bad{$ 50%"


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    space = {"w_u": [0.01, 0.1, 1, 1e38], "b_u": [0, 0.1], "activation": ["tanh", "sin"]}
    compare = {"method": "compare", "name": "=cmd|<b>", "from": "grid", "variants": {"plain": {"w_u": 1}, HOSTILE: {}}}
    run_inline(biot_sweep({"method": "grid", "space": space}, compare, seeds=2), folder)
    pinnsweep.report("tiny", folder / "out", store=folder)
    return folder


def test_the_page_stands_alone_in_a_browser_and_names_stay_text(reported, tmp_path):
    (tmp_path / "alone.html").write_bytes((reported / "out/report.html").read_bytes())
    with browser_page() as (page, outside):
        page.goto((tmp_path / "alone.html").as_uri())
        widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
        assert len(widths) > 16 and min(widths) > 600
        assert page.get_by_role("cell", name=HOSTILE, exact=True).count() > 0
        assert (
            f"{pinnsweep.table('tiny', store=reported).l2_mean[0]:.4g}" in page.locator("tbody tr").first.inner_text()
        )
        assert_fits(page)
    assert outside == []


def test_figures_come_as_png_and_pdf_and_the_tables_compile(reported):
    names = {
        "fields",
        "profile",
        "curves",
        "progress",
        "importance",
        "landscape-l2",
        "landscape-max_err_u",
        "landscape-max_err_p",
    }
    for kind in ("png", "pdf"):
        assert {path.stem for path in reported.glob(f"out/figures/*.{kind}")} == names
    body = "".join(f"\\input{{{name}}}\n\n" for name in ("best", "improvement", "thresholds"))
    (reported / "out/tables/all.tex").write_text("\\documentclass{article}\\begin{document}" + body + "\\end{document}")
    result = subprocess.run(
        [program("pdflatex"), "-halt-on-error", "all"], cwd=reported / "out/tables", capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode()


def test_the_saved_model_has_the_error_that_was_logged(reported):
    model = pinnsweep.load_model(reported / "out/best_model.npz")
    z, t = (axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 1, 101)] * 2))
    error = abs(model(z=z, t=t)["p"] - pinnsweep.reference("biot", {"z": z, "t": t}).p).max()
    assert abs(pinnsweep.table("tiny", "runs", store=reported).max_err_p / error - 1).min() < 1e-5


@pytest.mark.parametrize("coordinates", ["x", "xyz"])
@pytest.mark.parametrize("has_exact", [False, True])
def test_any_problem_gets_a_report(tmp_path, coordinates, has_exact):
    problem = pinnsweep.Problem(dict.fromkeys(coordinates, (0, 1)), ["u", "v"], {"k": 1})

    @problem.equation
    def slope(u_x, v, k):
        return u_x - k, v

    if has_exact:
        problem.exact(lambda x, k: {"u": k * x})
    stage = {"method": "random", "calls": 6, "space": {"lr": {"log": [1e-4, 1e-1]}, "const.k": [1, 2]}}
    run_inline({"name": "own", "problem": problem, "settings": TINY, "stages": [stage]}, tmp_path)
    assert "Fields (const.k = 2)" in pinnsweep.report("own", tmp_path / "out", store=tmp_path).read_text()


def test_a_sweep_in_which_everything_diverged_still_gets_a_page(tmp_path):
    run_inline(biot_sweep(), tmp_path, {"w_u": 1e38})
    assert "1 diverged" in pinnsweep.report("tiny", tmp_path / "out", store=tmp_path).read_text()


def test_importances_are_the_shares_of_the_variance(tmp_path):
    space = {name: [1, 2, 3, 4] for name in ("w_u", "w_p", "b_u")}
    run_synthetic(
        biot_sweep({"method": "grid", "space": space}), tmp_path, lambda c, *_: np.exp(2 * c["w_u"] + c["b_u"])
    )
    shares = importances(Store(tmp_path).read("tiny").results(), "l2")
    assert shares.to_dict() == pytest.approx({"w_u": 0.8, "b_u": 0.2, "w_p": 0}, abs=1e-6)
