"""One sweep's ledger: its plans and segments together, and the status of each run that follows from them."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pinnsweep.errors import InputError, unknown_name
from pinnsweep.problems.formulation import Case
from pinnsweep.problems.frame import Frame
from pinnsweep.settings import last_epoch
from pinnsweep.tracking.files import Damaged, read_table, write_atomically, write_table
from pinnsweep.tracking.keys import digest
from pinnsweep.tracking.plans import Plan, Request
from pinnsweep.tracking.segments import SegmentLog
from pinnsweep.training.model import Model
from pinnsweep.training.pack import Run
from pinnsweep.training.view import Scaling

FORMAT_VERSION = 1
SUMMARY_INDEX = "summary.json"
STATUSES = ("finished", "diverged", "pruned", "failed", "unfinished")


@dataclass
class Use:
    """What a plan's stages wanted of one run."""

    run: Run
    stages: list[str]
    variant: str
    passed_over: bool  # every stage that used it went on to longer runs without it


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


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._require_known_format()
        self.segments = SegmentLog(folder)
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
        return sorted(path.parent for path in self.folder.glob("plans/*/plan.json"))

    def plans(self) -> Iterable[Plan]:
        """Every readable version of the sweep, oldest first."""
        for folder in self.plan_folders():
            try:
                yield self._plan if self._plan and self._plan.folder == folder else Plan(folder)
            except Damaged:
                continue

    def begin(self, sweep: Mapping[str, Any], sources: Mapping[str, bytes]) -> None:
        """For the writer alone: make this the current plan."""
        if not (self.folder / "format.json").exists():
            content = json.dumps({"version": FORMAT_VERSION}).encode()
            write_atomically(self.folder / "format.json", lambda file: file.write(content))
        if not self.holds_plan(sweep):
            number = max((int(folder.name) for folder in self.plan_folders()), default=0) + 1
            self._plan = Plan.create(self.folder / "plans" / f"{number:06d}", sweep, sources)

    def holds_plan(self, sweep: Mapping[str, Any]) -> bool:
        try:
            return (
                bool(self.plan_folders()) and json.dumps(self.plan.sweep) == json.dumps(sweep) and not self.plan.damaged
            )
        except Damaged:
            return False

    def keep_case(self, case: Case, scaling: Scaling) -> None:
        """A case's scales are found once, so that every run of it, and every stretch of a run, has the same."""
        content = json.dumps(dataclasses.asdict(scaling)).encode()
        write_atomically(
            self._case_file("scalings", self.plan, case).with_suffix(".json"), lambda file: file.write(content)
        )

    def scaling(self, plan: Plan, case: Case) -> Scaling | None:
        try:
            return Scaling(**json.loads(self._case_file("scalings", plan, case).with_suffix(".json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def keep_reference(self, case: Case, values: Mapping[str, np.ndarray]) -> None:
        """The exact solution on the scoring grid, so that a report needs no code."""
        write_table(self._reference_file(case), pa.table(dict(values)))

    def reference(self, case: Case) -> dict[str, np.ndarray]:
        try:
            table = read_table(self._reference_file(case))
        except Damaged:
            return {}
        return {name: table[name].to_numpy() for name in table.column_names}

    def _reference_file(self, case: Case) -> Path:
        return self._case_file("references", self.plan, Case(case.constants)).with_suffix(".parquet")

    def _case_file(self, kind: str, plan: Plan, case: Case) -> Path:
        return (
            self.folder / kind / digest([plan.sweep["fingerprint"], dict(case.constants), case.noise, case.data_seed])
        )

    def summary(self) -> dict[str, Any]:
        """What the folder `summary` holds, if it is complete."""
        try:
            return json.loads((self.folder / "summary" / SUMMARY_INDEX).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def results(self, stages: Iterable[str] | None = None) -> list[Result]:
        """One for each run of the current plan, or of some of its stages."""
        return [self.result(use) for use in uses_of(self.plan, stages).values()]

    def result(self, use: Use) -> Result:
        key = use.run.key
        chain, failure = self.segments.chains.get(key, []), self.segments.failures.get(key)
        status, reason = (chain[-1].outcome, chain[-1].reason) if chain else ("paused", "")
        if status == "paused":
            status = "failed" if failure else "pruned" if use.passed_over else "unfinished"
            reason = failure.reason if failure else "its config fell behind" if use.passed_over else ""
        epoch, seconds = chain[-1].stop if chain else 0, sum(entry.seconds for entry in chain)
        return Result(use.run, use.stages, use.variant, status, epoch, self.segments.metrics(key), reason, seconds)

    def result_at(self, request: Request) -> Result:
        """As the run stood at the requested epoch, however far it has been trained since."""
        now = self.result(Use(request.run, [], request.variant, False))
        if now.epoch < request.until or (now.epoch == request.until and now.status in ("finished", "diverged")):
            return now
        metrics = self.segments.metrics_at(request.run.key, request.until)
        status = "finished" if metrics else "unfinished"
        return Result(request.run, [], request.variant, status, request.until, metrics or {}, "", now.seconds)

    def model(self, run: Run) -> Model:
        scaling = self.scaling(self.plan, Case.of(run.config))
        if scaling is None:
            raise Damaged(self._case_file("scalings", self.plan, Case.of(run.config)).with_suffix(".json"))
        return Model(Frame.from_record(self.plan.sweep["frame"]), run.config, scaling, self.segments.weights(run.key))

    def _require_known_format(self) -> None:
        path = self.folder / "format.json"
        try:
            version = json.loads(path.read_bytes())["version"] if path.exists() else FORMAT_VERSION
        except (ValueError, KeyError) as error:
            raise InputError(f'{path} is damaged; it should hold {{"version": {FORMAT_VERSION}}}') from error
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} has format version {version}, but this pinnsweep reads up to "
                f"{FORMAT_VERSION}; upgrade pinnsweep"
            )


def uses_of(plan: Plan, stages: Iterable[str] | None = None) -> dict[str, Use]:
    uses: dict[str, Use] = {}
    for stage in plan.rounds if stages is None else stages:
        if stage not in plan.rounds:
            raise unknown_name("stage", stage, plan.rounds)
        latest = {
            request.run.key: (position, request) for position, each in enumerate(plan.rounds[stage]) for request in each
        }
        for key, (position, request) in latest.items():
            passed_over = position + 1 < len(plan.rounds[stage]) and request.until < last_epoch(request.run.config)
            use = uses.setdefault(key, Use(request.run, [], "", True))
            use.stages.append(stage)
            use.variant = use.variant or request.variant
            use.passed_over &= passed_over
    return uses
