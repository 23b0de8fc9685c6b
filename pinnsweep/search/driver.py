"""Runs a sweep's stages: asks them for runs, has the missing ones trained, and tells them the results."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pinnsweep.errors import InputError, SweepError
from pinnsweep.problems.geometry import scoring_grid
from pinnsweep.problems.scope import NumpyScope
from pinnsweep.search.packing import Lot, Packer
from pinnsweep.search.progress import Display
from pinnsweep.search.stages.base import Stage
from pinnsweep.search.sweep import Sweep
from pinnsweep.search.workers.messages import Failed, Job, Pool, Report, Started
from pinnsweep.settings import constants_of, values_of
from pinnsweep.tracking.files import Damaged
from pinnsweep.tracking.ledger import Ledger
from pinnsweep.tracking.plans import Request
from pinnsweep.training.pack import Pack, Run, Segment

_ATTEMPTS = 3
_MOST_REFERENCES = 12  # a report shows no more cases


@dataclass
class _Flight:
    kind: str
    lot: Lot
    epoch: int
    started: float = 0.0


class Driver:
    def __init__(self, sweep: Sweep, ledger: Ledger, pool: Pool, display: Display) -> None:
        self._sweep, self._ledger, self._pool, self._display = sweep, ledger, pool, display
        self._packer = Packer(sweep.formulation)
        self._flights: dict[int, _Flight] = {}
        self._jobs = 0
        self._losses: Counter[str] = Counter()
        self._seen: set[str] = set()
        self.trained: set[str] = set()

    def run(self) -> None:
        stages = self._sweep.stages
        planned = [sum(self._packer.flops(config, steps) for config, _, steps in stage.workload()) for stage in stages]
        for position, stage in enumerate(stages):
            self._run_stage(stage, planned[position], sum(planned[position + 1 :]))
            self._ledger.plan.complete(stage.name)
        self._ledger.segments.tidy()

    def _run_stage(self, stage: Stage, planned: float, later: float) -> None:
        search, objective = stage.search(self._ledger), self._sweep.context.objective
        asked: dict[str, int] = {}
        requests, position = next(search, []), 0
        while requests:
            self._ledger.plan.record(stage.name, position, requests)
            self._keep_references(requests)
            for request in requests:
                planned -= self._packer.flops(request.run.config, request.until - asked.get(request.run.key, 0))
                asked[request.run.key] = request.until
            self._queue((request.run, request.until) for request in requests)
            self._display.expect(stage.name, self._packer.waiting_flops + max(0, planned) * stage.adaptive + later)
            self._train()
            results = [self._ledger.result_at(request) for request in requests]
            self._display.observe(result.metrics.get(objective, float("nan")) for result in results)
            try:
                requests, position = search.send(results), position + 1
            except StopIteration:
                break

    def _keep_references(self, requests: list[Request]) -> None:
        """This also finds constants that the exact solution refuses, before any worker starts."""
        formulation = self._sweep.formulation
        names = formulation.catalog.case_names()
        cases = {values_of(request.run.config, names): request.run.config for request in requests}
        for _, config in sorted(cases.items())[: _MOST_REFERENCES if formulation.scored_fields else 0]:
            scope = NumpyScope(formulation.problem, scoring_grid(formulation.problem.box), constants_of(config))
            self._ledger.keep_reference(config, scope.exact)

    def _queue(self, wanted: Iterable[tuple[Run, int]]) -> None:
        """Queue what the ledger lacks."""
        work = {}
        for run, until in wanted:
            chain = self._ledger.segments.chains.get(run.key)
            if chain and (chain[-1].stop >= until or chain[-1].outcome != "paused"):
                self._count(run.key)
            elif self._losses[run.key] < _ATTEMPTS:
                work[run.key] = (run, chain[-1].stop if chain else 0, until)
        self._packer.add(work.values())

    def _count(self, key: str) -> None:
        self._seen.add(key)
        self._display.runs_done = len(self._seen)

    def _train(self) -> None:
        while self._packer or self._flights:
            self._dispatch()
            event = self._pool.next_event()
            if isinstance(event, Started):
                self._flights[event.job].started = time.monotonic()
                self._packer.memory[self._flights[event.job].kind] = event.memory
                self._display.note(event.description)
                self._display.advance(0)
            elif isinstance(event, Report):
                self._on_report(event)
            elif isinstance(event, Failed):
                self._on_failure(event)

    def _dispatch(self) -> None:
        slots = self._pool.slots()
        for kind in sorted(slots, reverse=True):  # GPUs first
            while self._packer and sum(flight.kind == kind for flight in self._flights.values()) < slots[kind]:
                if (lot := self._packer.take(kind, slots)) is None:
                    break
                self._submit(kind, lot)

    def _submit(self, kind: str, lot: Lot) -> None:
        segments, keys = self._ledger.segments, [run.key for run in lot.runs]
        try:
            if lot.start and not all(key in segments.chains for key in keys):
                return self._queue((run, lot.stop) for run in lot.runs)
            state = segments.state(keys) if lot.start else None
        except Damaged as error:
            self._display.note(f"{error.path} is damaged; its runs start afresh")
            return self._queue((run, lot.stop) for run in lot.runs)
        self._jobs += 1
        self._flights[self._jobs] = _Flight(kind, lot, lot.start)
        return self._pool.submit(Job(self._jobs, kind, Pack(tuple(lot.runs), lot.start, lot.stop, state)))

    def _on_report(self, report: Report) -> None:
        flight, progress = self._flights[report.job], report.progress
        lot = flight.lot
        if progress.segments:
            self._ledger.segments.append(progress.segments, self._sweep.context.fingerprint)
            self.trained.update(segment.run.key for segment in progress.segments)
            self._display.note(f"Executor: {progress.segments[0].executor} on {progress.segments[0].device}")
        if report.last:
            del self._flights[report.job]
            self._packer.measured(flight.kind, lot, time.monotonic() - flight.started)
            for run in lot.runs:
                self._count(run.key)
        share = (progress.epoch - flight.epoch) / (lot.stop - lot.start) if lot.stop > lot.start else 1
        flight.epoch = progress.epoch
        self._display.observe(progress.metrics.get(self._sweep.context.objective, ()))
        self._display.advance(share * lot.flops * len(lot.runs))

    def _on_failure(self, failure: Failed) -> None:
        flight = self._flights.pop(failure.job)
        runs = list(flight.lot.runs)
        if failure.cause in ("input", "error"):
            self._record_failures(runs, failure.message)
            raise (InputError if failure.cause == "input" else SweepError)(failure.message)
        self._display.note(f"{failure.message}; trying its runs again")
        if failure.cause == "memory" or any(self._losses[run.key] for run in runs):
            self._packer.halve(flight.kind, flight.lot)
        if failure.cause == "lost" or len(runs) == 1:
            self._losses.update(run.key for run in runs)
        self._record_failures([run for run in runs if self._losses[run.key] >= _ATTEMPTS], failure.message)
        self._queue((run, flight.lot.stop) for run in runs)

    def _record_failures(self, runs: list[Run], reason: str) -> None:
        if runs:
            failures = [Segment(run, 0, 0, "failed", reason) for run in runs]
            self._ledger.segments.append(failures, self._sweep.context.fingerprint)
