"""Runs a sweep's stages: asks them for runs, has the missing ones trained, and tells them the results."""

import contextlib
import dataclasses
import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.errors import InputError, SweepError, located
from pinnsweep.executors.base import State
from pinnsweep.models.base import network_for
from pinnsweep.models.modules.network import ModuleNetwork
from pinnsweep.problems.formulation import Case
from pinnsweep.scheduling.cases import Cases
from pinnsweep.scheduling.estimating import estimate_runs
from pinnsweep.scheduling.messages import Failed, Job, Note, Pool, Report, Started
from pinnsweep.scheduling.packing import Packer, PendingPack
from pinnsweep.scheduling.progress import Display
from pinnsweep.scheduling.scoring import MetricScorer, Trained
from pinnsweep.search.stages.base import Search, Stage
from pinnsweep.search.sweep import Sweep
from pinnsweep.settings import Config, Run, values_of
from pinnsweep.store.estimates import Estimated
from pinnsweep.store.ledger import Ledger, Result
from pinnsweep.store.plans import Request
from pinnsweep.store.record import Trait
from pinnsweep.training.descent import GUIDE, needs_guide
from pinnsweep.training.limits import require_feasible
from pinnsweep.training.pack import Pack, Segment

_ATTEMPTS = 3
_GRACE_SECONDS = 3  # after the deadline, for the workers to hand their state over


class OutOfTime(Exception):
    pass


@dataclass
class _Flight:
    kind: str
    pending: PendingPack
    share: float = 0.0
    started: float = 0.0


class Driver:
    def __init__(
        self,
        sweep: Sweep,
        ledger: Ledger,
        pool: Pool,
        display: Display,
        deadline: float = math.inf,
        attempt_seconds: float = math.inf,
    ) -> None:
        """Training stops at `deadline`, by the monotonic clock, or when an `auto` stage has had its seconds."""
        self._sweep, self._ledger, self._pool, self._display, self._deadline = sweep, ledger, pool, display, deadline
        self._attempt_seconds, self._is_estimating = attempt_seconds, False
        self._packer, self._cases = Packer(sweep.formulation), Cases(sweep, ledger, display)
        self._flights: dict[int, _Flight] = {}
        self._jobs, self._has_workers, self._later_flops = 0, False, 0.0
        self._losses: Counter[str] = Counter()
        self._crashes: set[tuple[str, str]] = set()
        self._seen: set[str] = set()
        self.trained: set[str] = set()
        self.metrics = MetricScorer(sweep, ledger)

    def run(self) -> bool:
        """Returns whether it reached the end before the deadline."""
        stages, flops, deadline = self._sweep.stages, self._packer.flops, self._deadline
        planned = [
            sum(runs * flops(config, *stretch) for config, runs, *stretch in stage.workload()) for stage in stages
        ]
        try:
            for position, stage in enumerate(stages):
                own = time.monotonic() + self._attempt_seconds if Trait.ATTEMPTS in stage.traits else math.inf
                self._deadline, self._is_estimating = min(deadline, own), stage.needs_estimates
                stage.deadline = self._deadline
                self._run_stage(stage, planned[position], sum(planned[position + 1 :]))
                self._ledger.plan.complete(stage.name)
        except OutOfTime:
            return False
        self._ledger.segments.tidy()
        return True

    def _run_stage(self, stage: Stage, planned: float, later: float) -> None:
        search, objective = stage.search(self._ledger), self._sweep.context.objective
        asked: dict[str, int] = {}
        requests, position = self._next_round(stage, search, None), 0
        while requests:
            configs = {id(each.run.config): each.run.config for each in requests}.values()
            self._admit(stage, configs)
            self._cases.prepare(cases := set(map(Case.of, configs)))
            self._ledger.plan.record(stage.name, position, requests)
            if stage.adaptive:
                for request in requests:
                    planned -= self._packer.flops(request.run.config, asked.get(request.run.key, 0), request.until)
                    asked[request.run.key] = request.until
            self._queue((request.run, request.until) for request in requests)
            self._later_flops = later + (max(0, planned) if stage.adaptive else 0)
            self._display.runs = max(self._display.runs, len(self._seen | {each.run.key for each in requests}))
            self._display.expect(stage.name, self._packer.waiting_flops + self._later_flops)
            self._tell_pool()
            self._cases.scaling(Case.of(requests[0].run.config))  # while the workers start
            requests = self._train(stage, requests)
            self._ledger.plan.record(stage.name, position, requests)
            for case in cases:
                self._cases.scaling(case)  # mends a lost file even if nothing needed training
            self._score(requests)
            results = list(map(self._result, requests))
            if objective in self.metrics.failures and not any(objective in result.metrics for result in results):
                raise InputError(
                    f"{self.metrics.failures[objective]}\nEvery run is stored; mend it and run the same command again"
                )
            self._display.observe(result.metrics.get(objective, math.nan) for result in results)
            requests, position = self._next_round(stage, search, results), position + 1

    def _score(self, requests: Sequence[Request]) -> None:
        """Those whose weights the ledger has, for the epoch that was asked for."""
        chains = self._ledger.segments.chains
        wanted = {each.run.key: each for each in requests if self._sweep.metric_codes and each.run.key in chains}
        in_order = (wanted[key] for key in self._ledger.segments.in_written_order(wanted))
        results = (self._ledger.result_at(each) for each in in_order if chains[each.run.key][-1].stop == each.until)
        runs = (Trained(each.run, each.epoch, each.metrics) for each in results if each.status == "finished")
        with self._display.step("Applying the problem's metrics"):
            if not self.metrics.score(runs, lambda: time.monotonic() > self._deadline + _GRACE_SECONDS):
                raise OutOfTime

    def _result(self, request: Request) -> Result:
        """A run may have been stored without the estimate that is needed now."""
        result, chain = self._ledger.result_at(request), self._ledger.segments.chains.get(request.run.key)
        reached = chain[-1].stop if chain else None
        if self._is_estimating and not result.estimate and result.status == "finished" and reached == request.until:
            with self._display.step("Estimating the error"):
                estimate_runs(self._sweep.formulation, self._ledger, [result])
        return self._ledger.appraised(result)

    def _next_round(self, stage: Stage, search: Search, results: Any) -> list[Request]:
        with contextlib.suppress(StopIteration), self._display.step(f"Choosing the runs of the stage {stage.name}"):
            return search.send(results)
        return []

    def _admit(self, stage: Stage, configs: Iterable[Config]) -> None:
        """Loading the sweep has checked all but what depends on earlier winners. A module's graph is stored now."""
        context = self._sweep.context
        shape_names = context.catalog.shape_names()
        with located(f"the stage '{stage.name}'"):
            for config in {values_of(config, shape_names): config for config in configs}.values():
                require_feasible(context.formulation, config, context.memory)
                if isinstance(network := network_for(context.formulation.outline, config), ModuleNetwork):
                    self._ledger.plan.graphs.keep(network.recipe, network.graph.text)

    def _queue(self, wanted: Iterable[tuple[Run, int]]) -> None:
        """Queue what the ledger lacks."""
        segments, work = self._ledger.segments, {}
        for run, until in wanted:
            tip = chain[-1] if (chain := segments.chains.get(run.key)) else None
            if tip is None or (tip.outcome == "paused" and tip.stop < until):
                task = (run, tip.stop if tip else 0, until, False)
            elif (tip.stop > until or tip.outcome == "paused") and not self._is_known(run, until, tip.stop):
                task = (run, 0, until, True)  # it passed that epoch without logging
            else:
                self._count(run.key)
                continue
            if self._losses[run.key] < _ATTEMPTS:
                work[run.key] = task
        self._packer.add(work.values())

    def _is_known(self, run: Run, epoch: int, reached: int) -> bool:
        """An estimate takes weights, as does a metric of the problem's own, and only the latest are kept."""
        ledger, objective = self._ledger, self._sweep.context.objective
        if (metrics := ledger.segments.metrics_at(run.key, epoch)) is None:
            return False
        codes = self._sweep.metric_codes
        is_scored = objective not in codes or objective in ledger.scores.find(run.key, epoch, metrics, codes)
        return epoch == reached or (
            is_scored and (not self._is_estimating or bool(ledger.estimates.find(run.key, epoch, metrics)))
        )

    def _count(self, key: str) -> None:
        self._seen.add(key)
        self._display.runs_done = len(self._seen)

    def _train(self, stage: Stage, requests: list[Request]) -> list[Request]:
        """Returns those that the stage still wants: some may make the others needless."""
        stored = -1
        while self._packer or self._flights:
            if Trait.ATTEMPTS in stage.traits and stored != (stored := len(self._seen)):
                done = [request for request in requests if request.run.key in self._seen]
                if stage.suffice(requests, list(map(self._ledger.result_at, done))):
                    self._packer.clear()
                    return done
            with contextlib.nullcontext() if self._has_workers else self._display.step("Waiting for the workers"):
                self._dispatch()
                self._take_event()
                while not self._has_workers:
                    self._dispatch()
                    self._take_event()
        return requests

    def _take_event(self) -> None:
        if (overdue := time.monotonic() - self._deadline) > _GRACE_SECONDS or (overdue >= 0 and not self._flights):
            raise OutOfTime
        event = self._pool.next_event()
        self._has_workers |= isinstance(event, (Started, Report, Failed))
        if isinstance(event, Note):
            self._display.note(event.message)
        elif isinstance(event, Started):
            self._flights[event.job].started = time.monotonic()
            self._packer.memory[self._flights[event.job].kind] = event.memory
            self._display.note(event.description)
        elif isinstance(event, Report):
            self._on_report(event)
        elif isinstance(event, Failed):
            self._on_failure(event)
        if self._has_workers:
            self._display.advance(0)  # keeps the clock going through a long step

    def _tell_pool(self) -> None:
        if self._packer and not self._flights:
            self._pool.expect(self._packer.waiting_flops + self._later_flops)

    def _dispatch(self) -> None:
        self._tell_pool()
        slots = self._pool.slots()
        for kind in sorted(slots, reverse=True):  # GPUs first
            while self._packer and sum(flight.kind == kind for flight in self._flights.values()) < slots[kind]:
                if time.monotonic() >= self._deadline or (pending := self._packer.take(kind, slots)) is None:
                    break
                self._submit(kind, pending)

    def _submit(self, kind: str, pending: PendingPack) -> None:
        state = self._state(pending)
        lacks_guide = state is not None and GUIDE not in state.named  # format 1 kept none
        if lacks_guide and needs_guide(pending.runs[0].config, pending.start):
            self._packer.add((run, 0, pending.stop, False) for run in pending.runs)
            return
        scalings = {case: self._cases.scaling(case) for case in {Case.of(run.config) for run in pending.runs}}
        self._jobs += 1
        self._flights[self._jobs] = _Flight(kind, pending)
        is_estimated = self._is_estimating and pending.leg == pending.stop
        pack = Pack(tuple(pending.runs), pending.start, pending.leg, state, scalings, is_estimated)
        deadline = time.time() + self._deadline - time.monotonic()
        self._pool.submit(Job(self._jobs, kind, pack, deadline, self._packer.needs_gpu(kind, pending)))

    def _state(self, pending: PendingPack) -> State | None:
        segments = self._ledger.segments
        if pending.start:
            return segments.state([run.key for run in pending.runs])
        if pending.runs[0].parent:
            return State(np.array([segments.weights(run.parent) for run in pending.runs], float))
        return None

    def _on_report(self, report: Report) -> None:
        flight, progress = self._flights[report.job], report.progress
        pending, segments = flight.pending, progress.segments
        if pending.is_probe:
            ended = [each for each in segments if each.stop == pending.stop or each.outcome == "diverged"]
            sound = (each for each in ended if each.outcome != "diverged")
            logged = ((each, {"val_loss": each.history["val_loss"][-1]}) for each in sound)
            self.metrics.score((Trained(each.run, each.stop, own, each.weights) for each, own in logged), lambda: False)
            segments = [
                dataclasses.replace(each, stop=pending.stop, outcome="probe", weights=None, state={}) for each in ended
            ]
        if segments:
            self._sweep.sources.require_unchanged()
            self._store(segments)
            self.trained.update(segment.run.key for segment in segments)
            first = segments[0]
            self._display.note(
                f"Executor: {first.executor} on {first.device}{'; ' * bool(first.refusals)}{first.refusals}"
            )
        if progress.last:
            del self._flights[report.job]
            self._packer.measured(flight.kind, pending, time.monotonic() - flight.started)
            if progress.share < 1 or pending.leg < pending.stop:  # it ran out of time, or a core goes on from here
                self._queue((run, pending.stop) for run in pending.runs)
            else:
                for run in pending.runs:
                    self._count(run.key)
        self._display.observe(progress.metrics.get(self._sweep.context.objective, ()))
        self._display.advance((progress.share - flight.share) * pending.flops * len(pending.runs))
        flight.share = progress.share

    def _on_failure(self, failure: Failed) -> None:
        flight = self._flights.pop(failure.job)
        runs = list(flight.pending.runs)
        if failure.cause in ("input", "error"):
            self._record_failures(runs, failure.message)
            raise (InputError if failure.cause == "input" else SweepError)(failure.message)
        if failure.cause == "device":
            self._packer.take_gpus_for_cores()
        else:
            self._display.note(f"{failure.message}; trying its runs again")
        crash = (runs[0].key, failure.message)
        if failure.cause == "device" or (failure.cause == "kernel" and crash not in self._crashes):
            self._crashes.add(crash)  # the runs are not to blame, unless the same thing happens again
            self._queue((run, flight.pending.stop) for run in runs)
            return
        if failure.cause == "memory" or any(self._losses[run.key] for run in runs):
            self._packer.halve(flight.kind, flight.pending)
        if failure.cause != "memory" or len(runs) == 1:
            self._losses.update(run.key for run in runs)
        self._record_failures([run for run in runs if self._losses[run.key] >= _ATTEMPTS], failure.message)
        self._queue((run, flight.pending.stop) for run in runs)

    def _record_failures(self, runs: list[Run], reason: str) -> None:
        if runs:
            self._store([Segment(run, 0, 0, "failed", reason) for run in runs])

    def _store(self, segments: list[Segment]) -> None:
        self._ledger.segments.append(segments, lambda run: self._sweep.context.fingerprint(run.config))
        self._ledger.estimates.append(
            [
                Estimated.of(each.run.key, each.stop, each.history["val_loss"][-1], each.estimate)
                for each in segments
                if each.estimate
            ]
        )
