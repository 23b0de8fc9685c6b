"""A small job trains in the calling process, and leaves what Ray and MLflow's own client would."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest
import torch
from browser import served_ui
from faults import assert_mlflow_matches_ledger, wait_until
from helpers import TINY, cli, mlflow_runs, slab_sweep
from threadpoolctl import threadpool_info, threadpool_limits

import pinnsweep
from pinnsweep.scheduling import local
from pinnsweep.scheduling.local import GrowingPool
from pinnsweep.store.folder import Store
from pinnsweep.tracking.database import Database
from pinnsweep.tracking.sqlite_tracker import SqliteTracker

STAGES = [
    {"method": "halving", "space": {"lr": [1e-3, 1e-2, 1e38]}},
    {"method": "polish", "settings": {"finish": "gauss-newton", "finish_steps": 3}},
]
SWEEP = slab_sweep(*STAGES, settings=TINY | {"points_conduction": 12, "noise": 0.01})


def as_mlflow_reads_it(store, uri=None):
    client, runs = mlflow_runs(store, "tiny", uri)
    copies = {}
    for run in runs:
        tags = {name: value for name, value in run.data.tags.items() if name not in ("sweep", "pinnsweep.origin")}
        histories = {name: client.get_metric_history(run.info.run_id, name) for name in run.data.metrics}
        points = {name: sorted((point.step, str(point.value)) for point in each) for name, each in histories.items()}
        latest = {name: str(value) for name, value in run.data.metrics.items()}
        copies[tags["pinnsweep.key"]] = (run.info.run_name, run.info.status, run.data.params, tags, latest, points)
    return copies


def test_it_leaves_the_same_ledger_and_copy_as_ray_and_mlflows_client(tmp_path):
    uri = f"sqlite:///{tmp_path}/client.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        pinnsweep.run(SWEEP, store="ray", address="local", tracking_uri=uri, progress=False)
    pinnsweep.run(SWEEP, store=tmp_path / "here", progress=False)
    assert [(tmp_path / each / "sweeps/tiny/ray.log").exists() for each in ("ray", "here")] == [True, False]
    histories = (pinnsweep.table("tiny", "history", store=tmp_path / each) for each in ("ray", "here"))
    pd.testing.assert_frame_equal(*histories, check_exact=True)
    assert as_mlflow_reads_it(tmp_path / "here") == as_mlflow_reads_it(None, uri)


def test_a_second_call_starts_no_process_and_loads_neither_ray_nor_mlflow(tmp_path):
    pinnsweep.run(SWEEP, store=tmp_path / "first", progress=False)  # MLflow makes one empty database for all stores
    (tmp_path / "tiny.yaml").write_text(f"problem: burgers\nsettings: {TINY | {'finish': 'none'}}")
    result = cli("run", "tiny.yaml", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
    assert "1 trained now" in result.stderr
    assert not any(f" {library}\n" in result.stderr for library in ("ray", "mlflow", "torch", "matplotlib"))
    assert not list(tmp_path.glob("mlruns/sweeps/tiny/*.log"))
    assert assert_mlflow_matches_ledger(tmp_path / "mlruns", name="tiny")[0] == 1


@pytest.mark.parametrize("mode", [torch.inference_mode, partial(torch.autocast, "cpu"), partial(torch.device, "meta")])
def test_the_callers_torch_modes_change_no_result(tmp_path, mode):
    sweep = {"problem": "burgers", "name": "tiny", "settings": TINY | {"executor": "torch", "finish": "none"}}
    with mode():
        pinnsweep.run(sweep, store=tmp_path / "within", progress=False)
    pinnsweep.run(sweep, store=tmp_path / "plain", progress=False)
    histories = (pinnsweep.table("tiny", "history", store=tmp_path / each) for each in ("within", "plain"))
    pd.testing.assert_frame_equal(*histories, check_exact=True)


def test_calls_from_two_threads_agree_and_restore_the_thread_counts(tmp_path):
    def best(name):
        sweep = {"problem": "slab", "name": name, "settings": TINY | {"width": 13, "epochs": 300, "finish": "none"}}
        return pinnsweep.run(sweep, store=tmp_path, progress=False).best

    importlib.import_module("scipy.linalg")
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as threads:
        pd.testing.assert_frame_equal(*threads.map(best, "ab"), check_exact=True)
        assert {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"} == {2}


def test_the_ui_draws_the_figures_that_small_jobs_leave_out(tmp_path):
    def has_figures(name):
        found = mlflow_runs(tmp_path, name, summary=True)[1]
        return [run.info.status for run in found] == ["FINISHED"] and bool(
            list(tmp_path.glob(f"artifacts/{name}/{found[0].info.run_id}/artifacts/figures/fields.png"))
        )

    sweep = {"problem": "slab", "settings": TINY | {"finish": "none"}}
    pinnsweep.run(sweep | {"name": "before"}, store=tmp_path, progress=False)
    assert not has_figures("before")
    assert "not drawn yet" in (tmp_path / "sweeps/before/summary/report.html").read_text()
    with served_ui(tmp_path):
        assert has_figures("before")
        pinnsweep.run(sweep | {"name": "meanwhile"}, store=tmp_path, progress=False)
        wait_until(lambda: has_figures("meanwhile"))


def test_a_job_that_proves_slow_moves_to_ray(monkeypatch):
    class Slow:
        def next_event(self):
            clock.append(clock[-1] + 4)

    clock = [0]
    monkeypatch.setattr(local.time, "monotonic", lambda: clock[-1])
    pool, moved = GrowingPool(Slow(), Slow), []
    for flops in (5e9, 4e9, 3e9):
        pool.expect(flops)
        moved.append(pool.used_ray)
        pool.next_event()
    assert moved == [False, False, True]


def test_a_database_of_an_unknown_layout_goes_through_mlflows_client(tmp_path, monkeypatch):
    pinnsweep.run(SWEEP, store=tmp_path, progress=False)
    assert isinstance(Database(Store(tmp_path), None).tracker, SqliteTracker)
    monkeypatch.setattr("pinnsweep.tracking.database.KNOWN_REVISIONS", ())
    assert Database(Store(tmp_path), lambda path: path).tracker == tmp_path / "mlflow.db"
