"""`estimate`, which is `run --dry-run`."""

import timeit
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.allowance import usable_cores
from pinnsweep.errors import InputError
from pinnsweep.executors.devices import driver_version, survey_gpus
from pinnsweep.isolation import plain_torch
from pinnsweep.losses.metrics import metric_names
from pinnsweep.search.stages.base import Stage
from pinnsweep.search.sweep import Sweep, load_sweep
from pinnsweep.settings import Config, Run, values_of
from pinnsweep.store.folder import Store
from pinnsweep.store.ledger import Ledger
from pinnsweep.training.cost import cost_of
from pinnsweep.training.descent import Descent
from pinnsweep.training.finishing import Finishing
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer

_GPU_PACK = 256
_TIMED_SECONDS, _FEWEST_TIMED_POINTS = 0.3, 500
_MOST_TIMED_FLOPS = {"cpu": 2e10, "cuda": 2e12}
# Taken from a store of 12,288 runs.
_MLFLOW_BYTES_PER_VALUE, _MLFLOW_BYTES_PER_RUN, _MLFLOW_SECONDS_PER_RUN = 260, 10_000, 0.05


@plain_torch()
def estimate(
    sweep: str | Path | Mapping[str, Any],
    *,
    set: Mapping[str, Any] | None = None,
    store: str | Path = "mlruns",
    cpus: int | None = None,
    gpus: int | None = None,
) -> pd.DataFrame:
    """For each stage: its runs, and the time and disk that those not yet stored would take on this machine.

    The time comes from training each shape for a moment. Nothing is written.
    """
    place = Store(store)
    resolved = load_sweep(sweep, set, place)
    if gpus or (gpus is None and driver_version()):
        survey = survey_gpus()
        if gpus and not survey.usable:
            raise InputError(f"--gpus: there is none to time. {survey.faults[0]}")
        gpus = gpus or len(survey.usable)
    workers = gpus or cpus or usable_cores()
    meter, ledger = _Meter(resolved, "cuda" if gpus else "cpu"), Ledger(place.sweep_folder(resolved.name))
    rows = []
    for stage in resolved.stages:
        stored = min(stage.runs, _stored(resolved, stage, ledger))
        missing = stage.runs - stored
        steps, seconds, size = np.sum([meter.needs(*work) for work in stage.workload()], 0) * missing / stage.runs
        at_once = max(1, min(workers, missing))
        rows.append([stage.name, stage.method, stage.runs, stored, round(steps), seconds / at_once, size / 1e6])
    table = pd.DataFrame(rows, columns=["stage", "method", "runs", "stored", "run_steps", "seconds", "megabytes"])
    table.attrs["workers"] = f"{workers} {'GPU' if gpus else 'CPU core'}{'s' * (workers > 1)}"
    return table


def _stored(sweep: Sweep, stage: Stage, ledger: Ledger) -> int:
    if not ledger.plan_folders():
        return 0
    if not stage.needs_results:
        return sum(
            ledger.result_at(request).status in ("finished", "diverged") for request in next(stage.search(ledger))
        )
    if not ledger.holds_plan(sweep.record()):
        return 0  # what it asks for depends on results to come
    return sum(result.status in ("finished", "diverged", "pruned") for result in ledger.results([stage.name]))


class _Meter:
    def __init__(self, sweep: Sweep, device: str) -> None:
        self._formulation, self._trainer = sweep.formulation, Trainer(sweep.formulation, device)
        self._timings: dict[tuple[Any, ...], tuple[float, float, float]] = {}

    def needs(self, config: Config, runs: float, start: float, stop: float) -> tuple[float, float, float]:
        """Run-steps, one worker's seconds, and bytes."""
        shape = values_of(config, self._formulation.catalog.shape_names())
        if shape not in self._timings:
            self._timings[shape] = self._time(config, runs)
        step, scoring, finish_step = self._timings[shape]
        descent = min(stop, config["epochs"]) - start
        log_points = 1 + descent / config["log_every"] + 10 * (stop > config["epochs"])
        cost, training = cost_of(self._formulation, config), descent * step + (stop - start - descent) * finish_step
        seconds = cost.passes * training + log_points * scoring + _MLFLOW_SECONDS_PER_RUN
        history = log_points * len(metric_names(self._formulation)) * (8 + _MLFLOW_BYTES_PER_VALUE)
        size = cost.weight_bytes + _MLFLOW_BYTES_PER_RUN + history
        return runs * (stop - start), runs * seconds, runs * size

    def _time(self, config: Config, runs: float) -> tuple[float, float, float]:
        """One run's seconds for a step of Adam, a log point, and an iteration of its finish."""
        cost = cost_of(self._formulation, config)
        if cost.epoch_flops > _MOST_TIMED_FLOPS[self._trainer.device]:
            return self._time_by_proportion(config, runs)
        trainer, fitting = self._trainer, int(2**30 / cost.memory_bytes)
        size = 1 if trainer.device == "cpu" else max(1, min(_GPU_PACK, fitting, round(8 * runs)))
        endless = {**config, "epochs": 10**8, "log_every": 10**8, "finish_steps": 10**7, "resample_every": 10**8}
        pack = Pack((Run("", endless, 0),) * size, 0, 10**8)
        journal = trainer.journal(pack)
        descent = Descent(trainer.maker, pack, trainer.device, journal)
        for _ in range(3):  # these compile, and find the pace
            descent.advance(_TIMED_SECONDS / 3)
        first = descent.epoch
        step = timeit.timeit(lambda: descent.advance(_TIMED_SECONDS), number=1) / (descent.epoch - first) / size
        scoring = timeit.timeit(descent.measure, number=1) / size
        if config["finish"] == "none":
            return step, scoring, 0.0
        descent.hand_over()
        iterations = Finishing(trainer.maker, pack.runs[0], journal, 0).iterate()
        next(iterations, None)
        return step, scoring, timeit.timeit(lambda: next(iterations, None), number=5) / 5

    def _time_by_proportion(self, config: Config, runs: float) -> tuple[float, float, float]:
        """A step is too long to wait for, so a smaller one is timed."""
        smaller, whole = dict(config), cost_of(self._formulation, config)
        points = [name for name in config if name.startswith("points_")]
        while (part := cost_of(self._formulation, smaller)).epoch_flops > _MOST_TIMED_FLOPS[self._trainer.device]:
            largest = max(points, key=smaller.__getitem__)
            halved = largest if smaller[largest] > _FEWEST_TIMED_POINTS else "width"
            smaller[halved] = max(1, smaller[halved] // 2)
        step, scoring, finish_step = self._time(smaller, runs)
        return (
            step * whole.epoch_flops / part.epoch_flops,
            scoring * whole.log_flops / part.log_flops,
            finish_step * whole.finish_flops / part.finish_flops,
        )
