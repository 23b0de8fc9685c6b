"""`run`."""

import contextlib
import math
import os
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinnsweep.allowance import usable_cores, usable_memory
from pinnsweep.errors import InputError, located
from pinnsweep.models.model import Model
from pinnsweep.problems.checks import describe_mismatch, exact_mismatches
from pinnsweep.problems.formulation import Case
from pinnsweep.scheduling.driver import Driver
from pinnsweep.scheduling.local import GrowingPool, LocalPool
from pinnsweep.scheduling.progress import Display
from pinnsweep.scheduling.ray.pool import Cluster, RayPool
from pinnsweep.scheduling.ray.shipping import ship
from pinnsweep.search.section import duration
from pinnsweep.search.sweep import Sweep, load_sweep
from pinnsweep.store.folder import Store
from pinnsweep.store.origin import claim_origin
from pinnsweep.store.summary import remove_stale_summary
from pinnsweep.tracking.mirror import Mirror
from pinnsweep.tracking.writer import without_credentials
from pinnsweep.waiting import announced

if TYPE_CHECKING:
    import pandas as pd

_PRIVATE_RAY = "local"  # as an address: a private Ray, however small the job


@dataclass(frozen=True)
class Summary:
    name: str
    store: Path
    trained: int  # runs that this call trained; the store already had the others
    statuses: Mapping[str, int]
    best: "pd.DataFrame"
    has_unknowns: bool
    complete: bool  # False if the time limit came first
    warnings: list[str]
    mlflow_error: str | None  # why MLflow is behind the ledger, if it is

    @property
    def model(self) -> Model:
        """The best run, as a callable."""
        from pinnsweep.api.predicting import model

        return model(self.name, store=self.store)


def run(
    sweep: str | Path | Mapping[str, Any],
    *,
    set: Mapping[str, Any] | None = None,
    store: str | Path = "mlruns",
    address: str | None = None,
    tracking_uri: str | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    time_limit: str | float | None = None,
    progress: bool = True,
) -> Summary:
    """Train whatever the store lacks of a sweep: a file, a bundled name, or a dict with a file's keys.

    `set` fixes settings, or `name`, `seeds` or `objective`. With no `address`, a small job is trained in this
    process, and for any other a private Ray starts and stops with the call. `cpus` and `gpus` limit the workers.
    """
    started, place = time.monotonic(), Store(store)
    if cpus == 0 and (gpus == 0 or not (gpus or address not in (None, _PRIVATE_RAY))):
        raise InputError("--cpus 0 leaves no worker")
    with located("--time-limit"):
        limit = None if time_limit is None else duration(time_limit)
    if address and "://" in address:
        raise InputError(
            f"--address {without_credentials(address)}: pinnsweep must run on a node of the cluster. Log in to one "
            "and pass `--address auto`, or send the command there with `ray job submit`"
        )
    with announced("Reading the sweep and checking its problem", progress):
        resolved = load_sweep(sweep, set, place, None if address in (None, _PRIVATE_RAY) else math.inf)
        warnings = _faults_of_exact_solution(resolved)
    limit, name = limit or resolved.time_limit or math.inf, resolved.name
    end = started + limit - min(3, 0.1 * limit)  # Python's own start and end count too
    display = Display(name, resolved.context.objective, sum(stage.runs for stage in resolved.stages), progress)
    for warning in warnings:
        display.note(f"Warning: {warning}")
    for samples in (resolved.formulation.evidence.observations, resolved.formulation.evidence.reference):
        if samples and samples.ignored:
            display.note(f"Reading {', '.join(samples.values)}; the columns {', '.join(samples.ignored)} are ignored")
    if uri := tracking_uri or os.environ.get("MLFLOW_TRACKING_URI"):
        display.note(f"Logging to MLflow at {without_credentials(uri)}")
    on_cluster = address not in (None, _PRIVATE_RAY)
    shipment = ship(resolved.formulation, [*resolved.loaded.files, *resolved.data_files] if on_cluster else None)
    with contextlib.ExitStack() as stack:
        with display.step("Checking the store"):
            ledger = stack.enter_context(place.write(name))
            ledger.begin(resolved.record(), resolved.sources())
            claim_origin(ledger)
            remove_stale_summary(ledger)
        for path in ledger.damaged:
            display.note(f"{path} is damaged; those of its runs that the sweep needs are trained again")
        mirror = stack.enter_context(Mirror(place, name, uri))
        with contextlib.ExitStack() as training, contextlib.closing(display):

            def start_ray() -> RayPool:
                mirror.follow()
                cores = cpus if on_cluster else _private_cores(resolved, cpus, display)
                cluster = Cluster(address if on_cluster else None, cores, gpus)
                return training.enter_context(RayPool(shipment, cluster, place.sweep_folder(name) / "ray.log"))

            pool = GrowingPool(None if address or gpus else LocalPool(resolved.formulation), start_ray)
            driver = Driver(resolved, ledger, pool, display, end - min(60, 5 + 0.05 * limit))
            complete = driver.run()
        with display.step("Bringing the summary and MLflow up to date"):
            # These would slow the refusal of bad input.
            from pinnsweep.api.summarising import Selection, best, summarise

            selection = Selection(ledger)
            remove_stale_summary(ledger)
            if complete:  # a small job leaves its figures to `ui`, unless that will never see it
                warnings += summarise(selection, bool(pool.used_ray or address or uri), end - time.monotonic())
            table, statuses = best(selection), Counter(result.status for result in selection.results)
            mlflow_error = mirror.finish(None if math.isinf(end) else max(0, end - time.monotonic()))
    warnings += mirror.notes
    for warning in warnings:
        display.note(f"Warning: {warning}")
    if mlflow_error:
        display.note(
            f"MLflow is behind the ledger: {mlflow_error}. Every run is stored, and the next `run` tries again"
        )
    return Summary(
        name,
        place.folder,
        len(driver.trained),
        dict(statuses),
        table,
        bool(resolved.formulation.outline.unknowns),
        complete,
        warnings,
        mlflow_error,
    )


def _private_cores(sweep: Sweep, wanted: int | None, display: Display) -> int:
    """Ray would count every core of the machine, whatever this process may use."""
    cores, fitting = usable_cores() if wanted is None else wanted, max(1, int(usable_memory() / sweep.peak_bytes))
    if fitting < cores:
        display.note(f"The memory holds only {fitting} of the largest runs at a time")
    return min(cores, fitting)


def _faults_of_exact_solution(sweep: Sweep) -> list[str]:
    """They spoil only the scores, so they do not stop the sweep."""
    mismatches = exact_mismatches(sweep.formulation, Case(next(iter(sweep.descriptions))))
    return [describe_mismatch(term, share) for term, share, is_wrong in mismatches if is_wrong]
