"""One sweep's ledger: its plans and segments together, and the status of each run that follows from them."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from pinnsweep.errors import InputError, unknown_name
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.model import Model
from pinnsweep.models.scaling import Scaling
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.problems.formulation import Case
from pinnsweep.settings import Config, Run
from pinnsweep.store.estimates import EstimateLog
from pinnsweep.store.files import Damaged, read_json, read_table, write_json, write_table
from pinnsweep.store.keys import digest
from pinnsweep.store.plans import Plan, Request
from pinnsweep.store.record import SweepRecord
from pinnsweep.store.scores import Scored, ScoreLog
from pinnsweep.store.segments import SegmentLog

FORMAT_VERSION = 3
MOST_CASES_SHOWN = 12  # in a report, and so the most that need their reference kept
STATUSES = ("finished", "diverged", "pruned", "failed", "unfinished")


@dataclass
class PlannedRun:
    """What a plan's stages wanted of one run."""

    run: Run
    stages: list[str]
    variant: str
    passed_over: bool  # every stage that used it went on to longer runs without it
    until: int = 0  # the furthest epoch that a stage asked for
    ancestry: tuple[Config, ...] = ()  # of a polished run: its parent's config, and so on


@dataclass(frozen=True)
class Result:
    run: Run
    stages: list[str]
    variant: str
    status: str
    epoch: int
    metrics: Mapping[str, float]
    reason: str
    seconds: float
    ancestry: tuple[Config, ...] = ()
    estimate: ErrorEstimate | None = None  # its numbers are among the metrics too
    scores: Mapping[str, Scored] = dataclasses.field(default_factory=dict)  # of the problem's own metrics; likewise


class Ledger:
    def __init__(self, folder: Path, verify: bool = False) -> None:
        self.folder = folder
        self._format = self._known_format()
        self.segments = SegmentLog(folder, verify)
        self.estimates, self.scores = EstimateLog(folder), ScoreLog(folder)
        self._plan: Plan | None = None

    @property
    def plan(self) -> Plan:
        """The sweep as it was last run."""
        self._plan = self._plan or Plan(self.plan_folders()[-1])
        return self._plan

    @property
    def damaged(self) -> list[Path]:
        return [*self.segments.damaged, *self.plan.damaged]

    def plan_folders(self) -> list[Path]:
        return plan_folders(self.folder)

    def plans(self) -> Iterable[Plan]:
        """Every readable version of the sweep, oldest first."""
        for folder in self.plan_folders():
            try:
                yield self._plan if self._plan and self._plan.folder == folder else Plan(folder)
            except Damaged:
                continue

    def trained_runs(self, like: Plan | None = None) -> Iterator[tuple[Plan, Run]]:
        """Those of every plan, the latest first; or only those on the versions of the problem that one plan has."""
        for plan in reversed(list(self.plans())):
            for run in (run for run in plan.runs().values() if run.key in self.segments.chains):
                case = Case.of(run.config)
                if like is None or like.sweep.fingerprint_of(case) == plan.sweep.fingerprint_of(case):
                    yield plan, run

    def begin(self, sweep: SweepRecord, sources: Mapping[str, bytes]) -> None:
        """For the writer alone: make this the current plan."""
        if self._format != FORMAT_VERSION:
            write_json(self.folder / "format.json", {"version": FORMAT_VERSION})
        self.segments.mend()
        if not self.holds_plan(sweep):
            number = max((int(folder.name) for folder in self.plan_folders()), default=0) + 1
            self._plan = Plan.create(self.folder / "plans" / f"{number:06d}", sweep, sources)

    def holds_plan(self, sweep: SweepRecord) -> bool:
        try:
            is_whole = bool(self.plan_folders()) and not self.plan.damaged
            return is_whole and json.dumps(self.plan.sweep.as_json()) == json.dumps(sweep.as_json())
        except Damaged:
            return False

    def keep_case(self, case: Case, scaling: Scaling) -> None:
        """A case's scales are found once, so that every run of it, and every stretch of a run, has the same."""
        write_json(self._scaling_file(self.plan, case), dataclasses.asdict(scaling))

    def scaling(self, plan: Plan, case: Case) -> Scaling | None:
        return read_json(
            self._scaling_file(plan, case),
            Scaling.from_record,
        )

    def keep_reference(self, case: Case, values: Mapping[str, np.ndarray]) -> None:
        """The exact solution on the scoring grid, so that a report needs no code."""
        write_table(self._reference_file(case), pa.table(dict(values)))

    def reference(self, case: Case) -> dict[str, np.ndarray]:
        return _columns(self._reference_file(case))

    def keep_observations(self, case: Case, columns: Mapping[str, np.ndarray]) -> None:
        write_table(self._case_file("observations", self.plan, case).with_suffix(".parquet"), pa.table(dict(columns)))

    def observations(self, case: Case) -> dict[str, np.ndarray]:
        return _columns(self._case_file("observations", self.plan, case).with_suffix(".parquet"))

    def _scaling_file(self, plan: Plan, case: Case) -> Path:
        return self._case_file("scalings", plan, case).with_suffix(".json")

    def _reference_file(self, case: Case) -> Path:
        return self._case_file("references", self.plan, Case(case.constants)).with_suffix(".parquet")

    def _case_file(self, kind: str, plan: Plan, case: Case) -> Path:
        return (
            self.folder
            / kind
            / digest([plan.sweep.fingerprint_of(case), dict(case.constants), case.noise, case.data_seed])
        )

    def results(self, stages: Iterable[str] | None = None) -> list[Result]:
        """One for each run of the current plan, or of some of its stages."""
        return [self.result(planned) for planned in planned_runs(self.plan, stages).values()]

    def results_as_asked(self, stages: Iterable[str]) -> list[Result]:
        """As these stages left them. That a later one has finished a pruned run must not sway a replay."""
        results = []
        for planned in planned_runs(self.plan, stages).values():
            result = self.result(planned)
            if result.epoch > planned.until and (metrics := self.segments.metrics_at(planned.run.key, planned.until)):
                earlier = dataclasses.replace(result, status="pruned", epoch=planned.until, metrics=metrics)
                result = self.appraised(earlier)
            results.append(result)
        return results

    def result(self, planned: PlannedRun) -> Result:
        key = planned.run.key
        chain, failure = self.segments.chains.get(key, []), self.segments.failures.get(key)
        status, reason = (chain[-1].outcome, chain[-1].reason) if chain else ("paused", "")
        if status == "paused":
            status = "failed" if failure else "pruned" if planned.passed_over else "unfinished"
            reason = failure.reason if failure else "its config fell behind" if planned.passed_over else ""
        epoch, seconds = chain[-1].stop if chain else 0, sum(entry.seconds for entry in chain)
        metrics = self.segments.metrics(key)
        run, stages, variant, ancestry = planned.run, planned.stages, planned.variant, planned.ancestry
        return self.appraised(Result(run, stages, variant, status, epoch, metrics, reason, seconds, ancestry))

    def appraised(self, result: Result) -> Result:
        """With the error estimate and the scores that are stored for its epoch, if any."""
        place = result.run.key, result.epoch, result.metrics
        estimate, scores = self.estimates.find(*place), self.scores.find(*place, self.plan.sweep.own_metrics)
        if not (estimate or scores or result.estimate or result.scores):
            return result
        added = (estimate.metrics if estimate else {}) | {name: each.value for name, each in scores.items()}
        return dataclasses.replace(result, estimate=estimate, scores=scores, metrics={**result.metrics, **added})

    def result_at(self, request: Request) -> Result:
        """As the run stood at the requested epoch, however far it has been trained since."""
        now = self.result(PlannedRun(request.run, [], request.variant, False))
        if now.epoch < request.until or (now.epoch == request.until and now.status in ("finished", "diverged")):
            return now
        metrics = self.segments.metrics_at(request.run.key, request.until)
        status = "finished" if metrics else "unfinished"
        return self.appraised(
            Result(request.run, [], request.variant, status, request.until, metrics or {}, "", now.seconds)
        )

    def model(self, run: Run) -> Model:
        scaling = self.scaling(self.plan, Case.of(run.config))
        if scaling is None:
            raise Damaged(self._scaling_file(self.plan, Case.of(run.config)))
        sweep, estimate = self.plan.sweep, self.result(PlannedRun(run, [], "", False)).estimate
        return Model(sweep.outline, run.config, scaling, self.segments.weights(run.key), estimate, sweep.tolerance)

    def _known_format(self) -> int:
        """0 for a sweep that has none yet."""
        path = self.folder / "format.json"
        version = read_json(path, lambda record: int(record["version"])) if path.exists() else 0
        if version is None:
            raise InputError(f'{path} is damaged; it should hold {{"version": {FORMAT_VERSION}}}')
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} has format version {version}, but this pinnsweep reads up to "
                f"{FORMAT_VERSION}; upgrade pinnsweep"
            )
        return version


def _columns(path: Path) -> dict[str, np.ndarray]:
    """None if the file is missing or damaged."""
    try:
        table = read_table(path)
    except Damaged:
        return {}
    return {name: table[name].to_numpy() for name in table.column_names}


def plan_folders(sweep_folder: Path) -> list[Path]:
    """One that has lost its plan.json counts too, or an earlier version would pass for the current one."""
    found = {path.parent for part in ("plan.json", "rounds") for path in sweep_folder.glob(f"plans/*/{part}")}
    return sorted(folder for folder in found if folder.name.isdigit())


def planned_runs(plan: Plan, stages: Iterable[str] | None = None) -> dict[str, PlannedRun]:
    by_key: dict[str, PlannedRun] = {}
    for stage in plan.rounds if stages is None else stages:
        if stage not in plan.rounds:
            raise unknown_name("stage", stage, plan.rounds)
        latest = {
            request.run.key: (position, request) for position, each in enumerate(plan.rounds[stage]) for request in each
        }
        for key, (position, request) in latest.items():
            passed_over = position + 1 < len(plan.rounds[stage]) and request.until < last_epoch(request.run.config)
            planned = by_key.setdefault(key, PlannedRun(request.run, [], "", True))
            planned.stages.append(stage)
            planned.variant = planned.variant or request.variant
            planned.passed_over &= passed_over
            planned.until = max(planned.until, request.until)
    polished = [planned for planned in by_key.values() if planned.run.parent]
    runs = plan.runs() if polished else {}
    for planned in polished:
        ancestor = planned.run
        while ancestor.parent:
            ancestor = runs.get(ancestor.parent) or Run("", {"parent": ancestor.parent}, 0)
            planned.ancestry += (ancestor.config,)
    return by_key
