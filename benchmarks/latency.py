"""What short pieces of work cost."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import pinnsweep
from benchmarks.jobs import CLI, timed
from benchmarks.printing import header, row
from benchmarks.shapes import SHAPES, find, unscaled_trainer
from benchmarks.timing import in_child
from pinnsweep.settings import Run
from pinnsweep.training.pack import Pack

SMALL = {"layers": 2, "width": 10, "epochs": 500}
RATES = [{"method": "grid", "space": {"lr": [1e-3, 3e-3, 1e-2, 3e-2]}}]
SMALL_JOBS = {
    "decay, one run": {"problem": SHAPES["decay-tiny"].reference, "settings": SMALL | {"finish": "none"}},
    "biot, four runs": {"problem": "biot", "settings": SMALL, "stages": RATES},
    "inverse slab, four runs": {"problem": "slab-inverse", "settings": SMALL, "stages": RATES}
    | SHAPES["inverse-slab"].evidence,
}


def later_calls(name):
    """After a first: with another seed in the same store, and in a new store, which needs a pilot too."""

    def call(store, seed):
        started = time.perf_counter()
        pinnsweep.run(SMALL_JOBS[name], set={"name": "small", "seeds": [seed]}, store=store, progress=False)
        return time.perf_counter() - started

    with tempfile.TemporaryDirectory() as folder:
        call(Path(folder, "0"), 0)
        return [call(Path(folder, "0"), 1), call(Path(folder, "1"), 0)]


def small(options):
    """Jobs that train in the calling process. Each time is the median of three, with the training."""
    header("job", "command, s", "the same on Ray, s", "second call, s", "second call in a new store, s")
    for name, sweep in SMALL_JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "small.yaml")).write_text(json.dumps(sweep))
            commands = [
                statistics.median(
                    timed([*CLI, "run", file, "--store", tempfile.mkdtemp(dir=folder), *extra]) for _ in range(3)
                )
                for extra in ([], ["--address", "local"])
            ]
        calls = map(statistics.median, zip(*(in_child("benchmarks.latency.later_calls", name=name) for _ in range(3))))
        row(name, *(f"{seconds:.2f}" for seconds in (*commands, *calls)))


def step_seconds(problem, **settings):
    """Of the default network and points, through the whole trainer."""
    formulation = find(problem).formulation()
    config = formulation.catalog.resolved(
        formulation.catalog.defaults() | {"scaling": "none", "epochs": 500} | settings
    )
    trainer, pack, times = unscaled_trainer(formulation, "cpu"), Pack((Run("", config, 0),), 0, 500), []
    for _ in range(4):
        started = time.perf_counter()
        trainer.segments(pack)
        times.append((time.perf_counter() - started) / 500)
    return statistics.median(times[1:])


def resampling(options):
    """A step with new points each time, over one with fixed points."""
    header("problem", "fixed, µs", "periodic, µs", "ratio", "residual, µs", "ratio")
    for name in ("paper", "burgers", "poisson", "oscillator", "tpinn-conduction"):
        fixed, *drawn = (
            in_child("benchmarks.latency.step_seconds", True, problem=name, resample=mode, resample_every=1)
            for mode in ("none", "periodic", "residual")
        )
        cells = (text for each in drawn for text in (f"{each * 1e6:,.0f}", f"{each / fixed:.2f}"))
        row(find(name).problem, f"{fixed * 1e6:,.0f}", *cells)
