"""Small sweeps, and ways to run them."""

import os
import shutil
import subprocess
import sys
import time
from collections import deque
from unittest import mock
from urllib.parse import quote

import pytest
from pilots import quick_pilot

from pinnsweep.scheduling.driver import Driver
from pinnsweep.scheduling.progress import Display
from pinnsweep.scheduling.worker import Worker
from pinnsweep.search.sweep import load_sweep
from pinnsweep.store.folder import Store

TINY = {"layers": 2, "width": 6, "epochs": 20, "log_every": 10}
TINY_BIOT = (
    TINY | {"scaling": "none"} | {f"points_{term}": 16 for term in ("momentum", "mass", "top", "bottom", "initial")}
)
COMMAND = [sys.executable, "-m", "pinnsweep"]


def biot_sweep(*stages, **keys):
    return {"name": "tiny", "problem": "biot", "settings": TINY_BIOT, "stages": list(stages), **keys}


def slab_sweep(*stages, **keys):
    observations = {"measured": ["T", "q"], "at": {"x": [0.02, 0.25, 0.48, 0.52, 0.75, 0.98]}}
    inverse = {"problem": "slab-inverse", "truth": {"a": {"left": 0.28, "right": 1.2}}, "observations": observations}
    return biot_sweep(*stages, **inverse | {"settings": TINY | {"points_conduction": 12}} | keys)


class InlinePool:
    """The real worker, without Ray around it."""

    def __init__(self, formulation, workers=2):
        self.worker, self.workers = Worker(formulation, "cpu"), workers
        self.jobs, self.events = [], deque()

    def expect(self, flops):
        pass

    def slots(self):
        return {"cpu": self.workers}

    def submit(self, job):
        self.jobs.append(job)
        self.events.extend(self.worker.work(job))

    def next_event(self):
        return self.events.popleft()

    @property
    def run_steps(self):
        return sum(len(job.pack.runs) * (job.pack.stop - job.pack.start) for job in self.jobs)


def run_inline(source, store, overrides=None, pool_class=InlinePool, deadline=None, workers=1):
    """Fills the ledger, and returns the pool, which knows what was trained."""
    sweep = load_sweep(source, overrides, Store(store), workers=workers)
    pool = pool_class(sweep.formulation)
    with Store(store).write(sweep.name) as ledger, mock.patch("pinnsweep.scheduling.cases.find_scaling", quick_pilot):
        ledger.begin(sweep.record(), sweep.copies())
        Driver(sweep, ledger, pool, Display(sweep.name, "", 0, False), deadline or time.monotonic() + 120).run()
    return pool


def cli(*arguments, cwd, prefix=(), **environment):
    command = [*prefix, *COMMAND, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=300)


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return path


def mlflow_runs(store, name, uri=None, summary=False):
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{quote(str(Store(store).database))}")
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id], max_results=50_000)
    return client, [run for run in runs if ("pinnsweep.summary" in run.data.tags) == summary]
