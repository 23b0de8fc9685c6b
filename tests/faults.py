"""Sweeps that run in the background, so that things can be done to them."""

import contextlib
import os
import sqlite3
import subprocess
import time
import uuid

import pandas as pd
import psutil
from helpers import COMMAND
from nodes import kill_tree

import pinnsweep
from pinnsweep.api.browsing import _is_listening
from pinnsweep.store.folder import Store
from pinnsweep.tracking.mirror import ui_command

ON_RAY = ("--address", "local")  # however small the job
PROBLEM = """
import sys
from pathlib import Path
import numpy as np
from pinnsweep import Problem
from physics import rate

HERE = Path(__file__).parent
problem = Problem({"t": (0, 1)}, ["y"], {"k": 1.0})

@problem.equation
def decay(y, y_t, k):
    return y_t + rate(k) * y

@problem.data
def y0(t):
    assert not (HERE / "only-on-the-driver").exists() or "ray" not in sys.modules
    return np.loadtxt(HERE / "start.txt") + 0 * t

@problem.condition(t=0)
def start(y, y0):
    return y - y0
"""


def write_project(folder, epochs, stages="[{method: grid, space: {lr: [1e-3, 2e-3, 4e-3]}}]", seeds=2):
    """A user's problem, with a module and a data file beside it."""
    folder.mkdir(exist_ok=True)
    (folder / "physics.py").write_text("def rate(k):\n    return 2 * k\n")
    (folder / "start.txt").write_text("3\n")
    (folder / "ode.py").write_text(PROBLEM)
    settings = {"layers": 2, "width": 16, "epochs": epochs, "log_every": epochs // 10}
    (folder / "ode.yaml").write_text(f"problem: ode.py\nseeds: {seeds}\nsettings: {settings}\nstages: {stages}\n")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Running:
    def __init__(self, process, log, mark):
        self.process, self._log, self._mark = process, log, mark

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output

    def wait_for_training(self):
        self.wait_for(lambda: "Device: " in self.output)

    def survivors(self):
        """Orphans lose their parent, but keep their environment. Ray's workers end with their raylet."""
        processes = psutil.process_iter(["environ"])
        return [each for each in processes if (each.info["environ"] or {}).get("STARTED_BY") == self._mark]


@contextlib.contextmanager
def running(*arguments, cwd, prefix=(), **environment):
    mark = uuid.uuid4().hex
    log, environment = cwd / f"{mark}.log", os.environ | environment | {"STARTED_BY": mark, "SPT_NOENV": "1"}
    command = [*prefix, *COMMAND, "run", *map(str, arguments)]
    with log.open("w") as file, psutil.Popen(command, cwd=cwd, env=environment, stdout=file, stderr=file) as process:
        try:
            yield Running(process, log, mark)
        finally:
            with contextlib.suppress(psutil.Error):
                process.kill()


@contextlib.contextmanager
def mlflow_server(folder, port):
    folder.mkdir(exist_ok=True)
    command, environment = ui_command(Store(folder), port)
    with psutil.Popen(command, env=environment, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: _is_listening(port))
            yield
        finally:
            kill_tree(server)


def assert_same_histories(first, second, **options):
    """In any order: how many leaders are ranked by their error estimates depends on the time that is left."""
    tables = (pinnsweep.table("ode", "history", store=store, **options) for store in (first, second))
    pd.testing.assert_frame_equal(
        *(each.sort_values(["run", "epoch"], ignore_index=True) for each in tables), check_exact=True
    )


def assert_mlflow_matches_ledger(store, database=None, name="ode"):
    """Each run once, ended, with each of its log points once. Returns the number of runs and of points."""
    with contextlib.closing(sqlite3.connect(database or store / "mlflow.db")) as connection:
        keyed = (
            "FROM runs JOIN experiments e USING (experiment_id) "
            "JOIN tags t ON t.run_uuid = runs.run_uuid AND t.key = 'pinnsweep.key'"
        )
        runs = connection.execute(f"SELECT t.value, status {keyed} WHERE e.name = ?", [name]).fetchall()
        points = connection.execute(
            f"SELECT t.value, m.key, step, m.value {keyed} JOIN metrics m ON m.run_uuid = runs.run_uuid "
            "WHERE e.name = ? AND m.key NOT LIKE 'error_estimate%'",
            [name],
        ).fetchall()
    history = pinnsweep.table(name, "history", store=store)
    expected = history.melt(["run", "epoch"], list(history.loc[:, "epoch":].columns[1:]))
    assert sorted(key for key, _ in runs) == sorted(pinnsweep.table(name, "runs", store=store).run)
    assert "RUNNING" not in {status for _, status in runs}
    assert sorted(points) == sorted(zip(expected.run, expected.variable, expected.epoch, expected.value))
    return len(runs), len(points)
