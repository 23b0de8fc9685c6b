"""`run`."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinnsweep.errors import InputError
from pinnsweep.search.driver import Driver
from pinnsweep.search.progress import Display
from pinnsweep.search.sweep import load_sweep
from pinnsweep.search.workers.pool import Cluster, RayPool
from pinnsweep.tracking.mirror import Mirror
from pinnsweep.tracking.store import Store

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Summary:
    name: str
    store: Path
    trained: int  # runs that this call trained; the store already had the others
    statuses: Mapping[str, int]
    best: "pd.DataFrame"
    mlflow_error: str | None  # why MLflow is behind the ledger, if it is


def run(
    sweep: str | Path | Mapping[str, Any],
    *,
    set: Mapping[str, Any] | None = None,
    store: str | Path = "mlruns",
    address: str | None = None,
    tracking_uri: str | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    progress: bool = True,
) -> Summary:
    """Train whatever the store lacks of a sweep: a file, a bundled name, or a dict with a file's keys.

    `set` fixes settings, or `name`, `seeds` or `objective`. With no `address`, a private Ray starts and stops
    with the call, on `cpus` cores and `gpus` GPUs (default: all).
    """
    if address and (cpus, gpus) != (None, None):
        raise InputError("--cpus and --gpus size the private Ray; they cannot be combined with --address")
    if cpus == 0 and not gpus:
        raise InputError("--cpus 0 leaves no worker")
    place = Store(store)
    resolved = load_sweep(sweep, set, place)
    name, files = resolved.name, resolved.loaded.files
    display = Display(name, resolved.context.objective, sum(stage.runs for stage in resolved.stages), progress)
    log = place.sweep_folder(name) / "ray.log"
    pool = RayPool(resolved.formulation, Cluster(address, cpus, gpus), log, files[0].parent if files else None)
    with place.write(name) as ledger:
        ledger.begin(resolved.record(), resolved.sources())
        for path in ledger.damaged:
            display.note(f"{path} is damaged; its runs are trained again")
        with Mirror(place, name, tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")) as mirror:
            with pool, contextlib.closing(display):
                driver = Driver(resolved, ledger, pool, display)
                driver.run()
            from pinnsweep.api.summarising import summarise  # its libraries would slow the refusal of bad input

            display.note("Writing the summary, and bringing MLflow up to date")
            statuses, best = summarise(ledger)
            mlflow_error = mirror.finish()
    if mlflow_error:
        display.note(f"MLflow is behind, and catches up when you run the sweep again: {mlflow_error}")
    return Summary(name, place.folder, len(driver.trained), statuses, best, mlflow_error)
