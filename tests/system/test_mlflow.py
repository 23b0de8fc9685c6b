"""The copy in MLflow heals itself, in the store's database and on a real server."""

import contextlib
import http.server
import os
import shutil
import sqlite3
import threading
import time
import urllib.error
import urllib.request

import pytest
from browser import free_port
from faults import assert_mlflow_matches_ledger, mlflow_server, write_project
from helpers import TINY, cli, mlflow_runs, run_inline

import pinnsweep
from pinnsweep.reports.formats import as_markdown
from pinnsweep.store.folder import Store
from pinnsweep.tracking.mirror import Mirror


def rerun(folder, *options, store="mlruns", **environment):
    """The runs are trained here, which is quicker than through Ray."""
    run_inline(folder / "ode.yaml", folder / store)
    result = cli("run", "ode.yaml", "--store", store, *options, cwd=folder, **environment)
    assert (result.returncode, "behind" in result.stderr) == (0, False), result.stderr
    return result.stderr


def catch_up(store, name=None, uri=None):
    with Mirror(Store(store), name, uri) as mirror:
        return mirror.finish(), mirror.notes


def execute(database, statement):
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Two sweeps in one store."""
    folder = tmp_path_factory.mktemp("logged")
    write_project(folder, epochs=20, seeds=1)
    run_inline(folder / "ode.yaml", folder / "mlruns", {"name": "twin"})
    rerun(folder)
    return folder


@pytest.fixture
def project(logged, tmp_path):
    return shutil.copytree(logged, tmp_path / "a copy? 100%")


def half_made(database):
    database.unlink()
    execute(database, "CREATE TABLE experiments (experiment_id INTEGER)")
    execute(database, "CREATE TABLE _alembic_tmp_latest_metrics (key TEXT)")


@pytest.mark.parametrize(
    "spoil",
    [
        half_made,
        lambda database: execute(database, "DROP TABLE metrics"),
        lambda database: os.truncate(database, database.stat().st_size // 2),
        lambda database: execute(database, "UPDATE alembic_version SET version_num = '0a8213491aaa'"),
    ],
)
def test_a_bad_database_is_set_aside_and_rebuilt_for_every_sweep(project, spoil):
    store = project / "mlruns"
    spoil(store / "mlflow.db")
    cause, (note,) = catch_up(store, "ode")
    assert cause is None
    assert str(store / "mlflow-old-1.db") in note
    assert [assert_mlflow_matches_ledger(store, name=name)[0] for name in ("ode", "twin")] == [3, 3]
    assert len(mlflow_runs(store, "ode", summary=True)[1]) == 1
    assert sorted(path.name for path in project.parent.rglob("*.db")) == ["mlflow-old-1.db", "mlflow.db"]


def test_the_ui_gets_a_database_without_wal_and_with_every_file(project):
    store = project / "mlruns"
    execute(store / "mlflow.db", "PRAGMA journal_mode=WAL")
    execute(store / "mlflow.db", "DELETE FROM experiment_tags")
    shutil.rmtree(store / "artifacts")
    assert catch_up(store) == (None, [])
    assert execute(store / "mlflow.db", "PRAGMA journal_mode") == [("delete",)]
    assert len(list(store.glob("artifacts/ode/*/artifacts/report.html"))) == 1


def test_a_run_that_mlflow_rejects_holds_up_no_other(project):
    store = project / "mlruns"
    run_inline(project / "ode.yaml", store, {"seeds": 3})
    refusal = "WHEN NEW.key = 'seed' AND NEW.value = '1' BEGIN SELECT RAISE(ABORT, 'not this seed'); END"
    execute(store / "mlflow.db", f"CREATE TRIGGER picky BEFORE INSERT ON params {refusal}")
    cause, _ = catch_up(store, "ode")
    assert "rejected 3 runs" in cause
    assert sum(run.info.status == "FINISHED" for run in mlflow_runs(store, "ode")[1]) == 6
    execute(store / "mlflow.db", "DROP TRIGGER picky")
    execute(store / "mlflow.db", "DELETE FROM tags WHERE key = 'pinnsweep.copied'")  # as if cut short
    run_inline(project / "ode.yaml", store, {"seeds": 3, "log_every": 7})
    assert catch_up(store, "ode")[0] is None
    assert assert_mlflow_matches_ledger(store)[0] == 9


def test_names_that_mlflow_refuses_are_spelt_out(tmp_path):
    problem = pinnsweep.Problem({"t": (0, 1)}, ["y"], {"Q̇": 1.0})

    @problem.equation
    def Q̇_balance(y, Q̇):
        return y - Q̇

    run_inline({"name": "dot", "problem": problem, "settings": TINY | {"finish": "none"}}, tmp_path)
    assert catch_up(tmp_path, "dot")[0] is None
    (run,) = mlflow_runs(tmp_path, "dot")[1]
    assert (run.data.params["const.Q_u0307"], "loss_Q_u0307_balance" in run.data.metrics) == ("1", True)


def shows_the_best_of(store, summary):
    best = as_markdown(pinnsweep.table("ode", store=store).head(5))
    return best in summary.data.tags["mlflow.note.content"]


def test_a_summary_is_current_or_absent(project):
    store, page = project / "mlruns", project / "mlruns/sweeps/ode/summary/report.html"
    (project / "start.txt").write_text("5\n")
    run_inline(project / "ode.yaml", store)
    assert catch_up(store, "ode")[0] is None
    assert mlflow_runs(store, "ode", summary=True)[1] == []
    rerun(project, "--time-limit", "60s")
    (summary,) = mlflow_runs(store, "ode", summary=True)[1]
    assert shows_the_best_of(store, summary)
    page.write_text("<html>")
    pinnsweep.run(project / "ode.yaml", store=store, progress=False)
    assert "Best configs" in page.read_text()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    with mlflow_server(folder, port):
        yield f"http://127.0.0.1:{port}"


def test_two_stores_with_one_sweep_name_keep_both_summaries(project, server):
    named = {"MLFLOW_TRACKING_URI": server, "MLFLOW_EXPERIMENT_NAME": "/Shared/ode"}
    shutil.copytree(project / "mlruns", project / "other")
    rerun(project, **named)
    (project / "start.txt").write_text("5\n")
    rerun(project, store="other", **named)
    summaries = mlflow_runs(None, "/Shared/ode", server, summary=True)[1]
    shown = [[shows_the_best_of(project / each, run) for each in ("mlruns", "other")] for run in summaries]
    assert sorted(shown) == [[False, True], [True, False]]
    assert len(mlflow_runs(None, "/Shared/ode", server)[1]) == 6


def test_a_server_that_throttles_is_waited_for(project, server):
    arrivals = []

    class Throttling(http.server.BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            arrivals.extend([time.monotonic()] * self.path.endswith("runs/create"))
            status, answer = 429, b"{}"
            if len(arrivals) > 3 or not self.path.endswith("runs/create"):
                request = urllib.request.Request(
                    server + self.path, body or None, dict(self.headers), method=self.command
                )
                try:
                    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                        status, answer = response.status, response.read()
                except urllib.error.HTTPError as error:
                    status, answer = error.code, error.read()
            self.send_response(status)
            self.send_header("Retry-After", "1")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = relay

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Throttling) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        cause, _ = catch_up(project / "mlruns", "twin", f"http://127.0.0.1:{proxy.server_port}")
        proxy.shutdown()
    assert cause is None
    assert arrivals[3] - arrivals[0] >= 3
    assert len(mlflow_runs(None, "twin", server)[1]) == 3
