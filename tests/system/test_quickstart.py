import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import browser_page, served_ui
from helpers import cli, mlflow_runs

import pinnsweep

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_the_affine_layer_beats_the_vanilla_pinn(quickstart):
    best, vanilla = (
        pinnsweep.table("quickstart", stage=stage, store=quickstart.store).l2_mean[0] for stage in ("grid", "vanilla")
    )
    assert best < 5e-2
    assert vanilla > 5 * best


def test_it_says_what_it_did_and_what_comes_next(quickstart):
    out, err = quickstart.result.stdout, quickstart.result.stderr
    assert "l2_mean" in out.splitlines()[0]
    assert "vanilla" in out
    assert (quickstart.store / "sweeps/quickstart/ray.log").exists()  # it is no small job
    assert all(text in err for text in ("Device: ", "ETA", "best l2", "66 trained now", " ui\n", "table quickstart"))


def test_nothing_leaves_loopback(quickstart, tracing):
    assert {"127.0.0.1"} <= tracing.addresses(quickstart.folder / "trace") <= LOOPBACK


def test_running_again_trains_nothing_and_mlflow_holds_each_point_once(quickstart):
    assert "0 trained now, 66 already stored" in cli("run", "quickstart", cwd=quickstart.folder).stderr
    client, runs = mlflow_runs(quickstart.store, "quickstart")
    history = pinnsweep.table("quickstart", "history", store=quickstart.store)
    assert sorted(run.data.tags["pinnsweep.key"] for run in runs) == sorted(set(history.run))
    for run in runs[::8]:
        own = history[history.run == run.data.tags["pinnsweep.key"]]
        points = client.get_metric_history(run.info.run_id, "loss_top")
        assert [(point.step, point.value) for point in points] == list(zip(own.epoch, own.loss_top))
        assert run.data.metrics["l2"] == own.l2.iloc[-1]
        assert float(run.data.params["w_u"]) == own.w_u.iloc[0]
        assert (run.info.status, run.data.tags["status"]) == ("FINISHED", "finished")
        assert run.data.tags["stage"] == own.stage.iloc[0]


def test_the_ui_shows_runs_and_curves_and_stays_on_loopback(quickstart, tracing):
    log = quickstart.folder / "ui-trace"
    with served_ui(quickstart.store, tracing.prefix(log)) as link, browser_page() as (page, outside):
        page.goto(link)
        page.get_by_text("66 matching runs").wait_for()
        best, top = pinnsweep.table("quickstart", "runs", store=quickstart.store).iloc[0], ".ag-row[row-index='0'] a"
        assert page.locator(top).first.text_content().startswith(f"{best.w_u:g} {best.w_p:g} {best.b_u:g} #{best.seed}")
        page.goto(f"{page.url}&compareRunsMode=CHART")
        page.get_by_placeholder("Search metric charts").fill("loss")
        page.get_by_text("loss", exact=True).first.scroll_into_view_if_needed()
        page.locator(".js-plotly-plot .scatterlayer .trace").nth(9).wait_for(state="attached")
    assert outside == []
    assert tracing.addresses(log) <= LOOPBACK


@pytest.mark.parametrize(("kind", "rows"), [("best", 33), ("runs", 66), ("history", 66 * 26)])
def test_tables_in_every_format(quickstart, kind, rows):
    def text(style):
        return cli("table", "quickstart", kind, "--format", style, cwd=quickstart.folder).stdout

    assert len(json.loads(text("json"))) == len(pd.read_csv(io.StringIO(text("csv")))) == rows
    assert len(text("md").splitlines()) == rows + 2
    assert text("latex").count(r"\\") == rows + 1


def test_status_list_and_an_output_file(quickstart):
    assert "| done" in cli("status", cwd=quickstart.folder).stdout
    assert "afpinn-grid" in cli("list", cwd=quickstart.folder).stdout
    cli("table", "quickstart", "best", "--top", 3, "-o", "out/best.json", cwd=quickstart.folder)
    assert len(json.loads((quickstart.folder / "out/best.json").read_text())) == 3


def test_reference(tmp_path):
    (tmp_path / "at.csv").write_text("t,note,z\n1,top,0\n")
    table = pd.read_csv(
        io.StringIO(cli("reference", "biot", "--at", "at.csv", "--set", "const.a=1e0", cwd=tmp_path).stdout)
    )
    assert list(table.columns) == ["z", "t", "u", "p"]
    np.testing.assert_allclose(table.iloc[0], [0, 1, 0.7968989, 0], atol=1e-7)


def test_a_bad_file_exits_with_2_before_anything_starts(tmp_path):
    (tmp_path / "bad.yaml").write_text("problem: biot\nsettings: {widht: 3}\n")
    result = cli("run", "bad.yaml", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
    assert (result.returncode, result.stdout) == (2, "")
    assert "Error: bad.yaml: settings: unknown setting 'widht'; did you mean 'width'?" in result.stderr
    assert not any(word in result.stderr for word in ("Traceback", " ray\n", " mlflow\n", " torch\n"))
    assert not (tmp_path / "mlruns").exists()


def test_the_summary_run_holds_the_report_and_follows_a_copied_store(quickstart, tmp_path):
    shutil.copytree(quickstart.store, tmp_path / "mlruns")
    assert cli("run", "quickstart", cwd=tmp_path).returncode == 0
    client, (summary,) = mlflow_runs(tmp_path / "mlruns", "quickstart", summary=True)
    assert summary.info.artifact_uri.startswith(tmp_path.as_uri())
    assert summary.data.metrics == summary.data.params == {}  # or it would match filters, and get charts
    assert (
        f"{pinnsweep.table('quickstart', store=quickstart.store).l2_mean[0]:.4g}"
        in summary.data.tags["mlflow.note.content"]
    )
    folder = Path(client.download_artifacts(summary.info.run_id, ""))
    assert all((folder / name).exists() for name in ("report.html", "tables/best.csv", "figures/fields.png"))
    assert pinnsweep.load_model(folder / "best_model.npz")(z=0, t=1)["u"] == pytest.approx(0.0797, abs=2e-3)
