"""`run`."""

import contextlib
import math
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinnsweep.errors import located
from pinnsweep.isolation import plain_torch
from pinnsweep.models.model import Model
from pinnsweep.problems.checks import describe_mismatch, exact_mismatches
from pinnsweep.problems.formulation import Case
from pinnsweep.scheduling.driver import Driver
from pinnsweep.scheduling.estimating import estimate_leaders
from pinnsweep.scheduling.progress import Display
from pinnsweep.scheduling.resources import Resources
from pinnsweep.search.section import duration
from pinnsweep.search.sweep import DEFAULT_TIME_LIMIT, Sweep, load_sweep
from pinnsweep.store.folder import Store
from pinnsweep.store.ledger import MOST_CASES_SHOWN, Ledger
from pinnsweep.store.origin import claim_origin
from pinnsweep.store.ranking import ConfigScore
from pinnsweep.store.record import Trait
from pinnsweep.store.summary import remove_stale_summary
from pinnsweep.tracking.mirror import Mirror
from pinnsweep.tracking.writer import without_credentials
from pinnsweep.waiting import announced

if TYPE_CHECKING:
    import pandas as pd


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
    solved: bool  # whether every case's winner has an error estimate under the tolerance
    error_estimate: float  # the worst of those
    verdict: str
    has_attempts: bool  # whether the sweep has an `auto` stage
    settings: list[str]  # if so: each case's winner, as a line for a sweep file
    link: str  # to its current runs on an MLflow server, if it has one

    @property
    def model(self) -> Model:
        """The best run, as a callable."""
        from pinnsweep.api.predicting import model

        return model(self.name, store=self.store)


@plain_torch()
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

    `set` fixes settings, or a key such as `seeds` or `tolerance`. With no `address`, a small job is trained in
    this process, and for any other a private Ray starts and stops with the call. `cpus` and `gpus` limit the workers.
    """
    started, place, resources = time.monotonic(), Store(store), Resources(address, cpus, gpus)
    with located("--time-limit"):
        limit = None if time_limit is None else duration(time_limit)
    with announced("Reading the sweep and checking its problem", progress):
        resolved = load_sweep(sweep, set, place, resources.memory, resources.workers)
        warnings, shipment = _faults_of_exact_solution(resolved), resources.shipment(resolved)
    limit, name = limit or resolved.time_limit or math.inf, resolved.name
    end = started + limit - min(3, 0.1 * limit)  # Python's own start and end count too
    has_attempts = any(Trait.ATTEMPTS in stage.traits for stage in resolved.stages)
    attempt_seconds = DEFAULT_TIME_LIMIT - _margin(DEFAULT_TIME_LIMIT) - 3 if math.isinf(limit) else math.inf
    uri = (os.environ.get("MLFLOW_TRACKING_URI") if tracking_uri is None else tracking_uri) or None
    display = Display(
        name, resolved.context.objective, sum(stage.runs for stage in resolved.stages), progress, resolved.context.sign
    )
    for note in _opening_notes(resolved, warnings, uri):
        display.note(note)
    with _begun_ledger(place, resolved, display) as ledger, Mirror(place, name, uri) as mirror:
        log = ledger.folder / "ray.log"
        with resources.pool(resolved, shipment, log, display, mirror.follow) as pool, contextlib.closing(display):
            driver = Driver(resolved, ledger, pool, display, end - _margin(limit), attempt_seconds)
            complete = driver.run()
        warnings += driver.metrics.failures.values()
        if complete:
            with display.step("Estimating the error"):
                estimate_leaders(resolved.formulation, ledger, resources.workers, end - 1)
        with display.step("Bringing the summary and MLflow up to date"):
            # These would slow the refusal of bad input.
            from pinnsweep.api.summarising import Selection, best, summarise
            from pinnsweep.reports import verdicts

            selection = Selection(ledger)
            _keep_observations(resolved, ledger, [case[0] for case in selection.cases[:MOST_CASES_SHOWN]])
            remove_stale_summary(ledger)
            if complete or has_attempts:  # a small job leaves its figures to `ui`, unless that will never see it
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
        verdicts.is_solved(selection),
        verdicts.worst_estimate(selection),
        verdicts.verdict(selection),
        has_attempts,
        verdicts.winning_settings(selection) if has_attempts else [],
        mirror.link,
    )


def _keep_observations(sweep: Sweep, ledger: Ledger, winners: list[ConfigScore]) -> None:
    """As the winners saw them, so that a report needs no code."""
    if sweep.formulation.evidence.observations:
        for run in (best.best_run(sweep.context.objective).run for best in winners if best.values):
            if not ledger.observations(case := Case.of(run.config, run.seed)):
                ledger.keep_observations(case, sweep.formulation.observed(case))


def _margin(limit: float) -> float:
    """The seconds that are kept for what follows training."""
    return min(60, 5 + 0.05 * limit)


def _opening_notes(sweep: Sweep, warnings: list[str], uri: str | None) -> Iterator[str]:
    yield from (f"Warning: {warning}" for warning in warnings)
    for samples in (sweep.formulation.evidence.observations, sweep.formulation.evidence.reference):
        if samples and samples.ignored:
            yield f"Reading {', '.join(samples.values)}; the columns {', '.join(samples.ignored)} are ignored"
    if uri:
        yield f"Logging to MLflow at {without_credentials(uri)}"


@contextlib.contextmanager
def _begun_ledger(store: Store, sweep: Sweep, display: Display) -> Iterator[Ledger]:
    """Locked and verified, with this version of the sweep as its plan."""
    with contextlib.ExitStack() as lock:
        with display.step("Checking the store"):
            ledger = lock.enter_context(store.write(sweep.name))
            ledger.begin(sweep.record(), sweep.copies())
            claim_origin(ledger)
            remove_stale_summary(ledger)
        for path in ledger.damaged:
            display.note(f"{path} is damaged; those of its runs that the sweep needs are trained again")
        yield ledger


def _faults_of_exact_solution(sweep: Sweep) -> list[str]:
    """They spoil only the scores, so they do not stop the sweep."""
    mismatches = exact_mismatches(sweep.formulation, Case(next(iter(sweep.descriptions))))
    return [describe_mismatch(term, share) for term, share, is_wrong in mismatches if is_wrong]
