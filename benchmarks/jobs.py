"""Whole commands, as a user runs them."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

import pinnsweep

CLI = [sys.executable, "-m", "pinnsweep"]


@dataclass
class Job:
    store: Path
    wall: float
    training: float  # the workers' seconds in packs, summed
    driver_memory: int
    total_memory: int

    def table(self, kind, **options):
        return pinnsweep.table("bench", kind, store=self.store, **options)


def timed(command):
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


@contextlib.contextmanager
def run_job(sweep, through="cli", **workers):
    with tempfile.TemporaryDirectory() as folder:
        file, store = Path(folder, "bench.yaml"), Path(folder, "store")
        file.write_text(json.dumps(sweep := sweep | {"name": "bench"}))
        command = [*CLI, "run", file, "--store", store, *(f"--{name}={count}" for name, count in workers.items())]
        if through == "api":
            call = f"pinnsweep.run({sweep!r}, store={str(store)!r}, **{workers})"
            command = [sys.executable, "-c", f"import pinnsweep; {call}"]
        started, driver_memory, total_memory = time.perf_counter(), 0, 0
        with Path(folder, "log").open("w") as log, psutil.Popen(command, stdout=log, stderr=log) as process:
            while process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    helpers = [child.memory_info().rss for child in process.children()]
                    driver_memory = max(driver_memory, process.memory_info().rss)
                    total_memory = max(total_memory, process.memory_info().rss + sum(helpers))
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(2)
        wall = time.perf_counter() - started
        output = Path(folder, "log").read_text()
        assert process.returncode in (0, 3) and "MLflow is behind" not in output, output
        runs = pinnsweep.table("bench", "runs", store=store)
        assert set(runs.status) <= {"finished", "diverged"} or process.returncode == 3, output
        yield Job(store, wall, runs.seconds.sum(), driver_memory, total_memory)
