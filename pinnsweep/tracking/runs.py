"""Copies runs from the ledger to one MLflow experiment, each point exactly once.

A run is found again by its key, in a tag. Another tag, written last, says how far it has been copied. A copy
that is cut short is repeated with the same timestamps, which MLflow takes as the same points.
"""

import itertools
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.models.base import network_for
from pinnsweep.models.scaling import affine_layer
from pinnsweep.problems.formulation import Case
from pinnsweep.settings import AUTO, Run
from pinnsweep.store.keys import digest
from pinnsweep.store.ledger import Ledger, Result
from pinnsweep.store.plans import Plan
from pinnsweep.store.segments import History
from pinnsweep.tracking.database import Database
from pinnsweep.tracking.experiment import LONGEST_NAME, LONGEST_TEXT, Experiment, mlflow_name, mlflow_params
from pinnsweep.tracking.tracker import Point
from pinnsweep.tracking.view import CURRENT_TAG
from pinnsweep.training.weighting import CHOSEN

KEY_TAG, COPIED_TAG = "pinnsweep.key", "pinnsweep.copied"
_STATUS = {
    "finished": "FINISHED",
    "diverged": "FAILED",
    "failed": "FAILED",
    "pruned": "KILLED",
    "unfinished": "RUNNING",
}
_RUNS_BEFORE_STATISTICS = 50


@dataclass
class _Copy:
    run_id: str
    mark: str = ""  # the last epoch copied, the status, any error estimate, and the stages
    status: str = "RUNNING"
    deleted: bool = False
    is_ours: bool = True
    loss: float = math.nan  # its last, when it was listed
    tags: frozenset[str] = frozenset()  # one that no longer applies is emptied
    current: str = ""

    @property
    def epoch(self) -> int:
        return int(self.mark.split()[0]) if self.mark else -1


class RunCopier:
    def __init__(self, experiment: Experiment, ledger: Ledger, database: Database | None) -> None:
        self._experiment, self._tracker, self._ledger, self._database = experiment, experiment.tracker, ledger, database
        self._copies = self._list_copies()
        self._analysed = len(self._copies)
        self._rejected: set[str] = set()
        self.rejections: list[str] = []

    def copy(self, result: Result, plan: Plan, varied: Sequence[str]) -> None:
        """Raises if MLflow cannot be reached. A run that it rejects is noted, and holds up no other."""
        if result.run.key in self._rejected:  # what became of it is known only from a new listing
            return
        if self._database:
            self._database.require_unreplaced()
        try:
            self._copy(result, plan, varied)
        except Exception as error:
            if self._tracker.is_unavailable(error, self._experiment.id):
                raise
            self._rejected.add(result.run.key)
            self.rejections.append(str(error))
        if len(self._copies) >= max(_RUNS_BEFORE_STATISTICS, 4 * self._analysed):
            self._analyse()

    def mark_current(self, keys: Collection[str]) -> None:
        """Another store's run is never marked as outdated."""
        for key, copy in self._copies.items():
            wanted = "true" if key in keys else "false" if copy.is_ours else copy.current
            if wanted != copy.current and not copy.deleted and key not in self._rejected:
                self._tracker.log(copy.run_id, [], {}, {CURRENT_TAG: wanted})
                copy.current = wanted

    def finish(self) -> None:
        if self._database:
            self._database.require_unreplaced()
        if len(self._copies) > 1.1 * self._analysed:
            self._analyse()

    def _analyse(self) -> None:
        self._analysed = len(self._copies)
        if self._database:
            self._database.analyse()

    def _copy(self, result: Result, plan: Plan, varied: Sequence[str]) -> None:
        segments, run, stages = self._ledger.segments, result.run, ",".join(result.stages)
        estimated = f"{result.estimate.worst:.6g} " if result.estimate else ""
        estimated += f"{digest(list(result.scores.items()))} " if result.scores else ""
        mark, status = f"{result.epoch} {result.status} {estimated}{stages}"[:LONGEST_TEXT], _STATUS[result.status]
        copy = self._copies.get(run.key)
        if copy and self._is_superseded(copy, result):
            self._tracker.delete_run(copy.run_id)
            copy = None
        # One that is further than the ledger is being trained again, after damage.
        if copy and (copy.deleted or (copy.mark, copy.status) == (mark, status) or copy.epoch > result.epoch):
            return
        chain = segments.chains.get(run.key)
        tip = segments.failures.get(run.key) or segments.chains[run.key][-1]
        if not copy:
            started = chain[0].written_at - chain[0].seconds if chain else tip.written_at
            name, tags = _run_name(result, varied), self._experiment.tags | {KEY_TAG: run.key}
            tags[CURRENT_TAG] = str(plan.folder == self._ledger.plan.folder).lower()
            copy = _Copy(
                self._tracker.create_run(self._experiment.id, name, int(1000 * started), tags),
                current=tags[CURRENT_TAG],
            )
            self._copies[run.key] = copy
        params = {} if copy.mark else mlflow_params(_described(self._ledger, plan, run))
        tags = {"stage": stages, "status": result.status, "variant": result.variant, "reason": result.reason}
        tags |= {
            "device": tip.device,
            "executor": tip.executor,
            "fingerprint": plan.sweep.fingerprint_of(Case.of(run.config)),
        }
        tags = {name: value[:LONGEST_TEXT] for name, value in tags.items() if value or name in copy.tags} | {
            COPIED_TAG: mark
        }
        points = _points(segments.history(run.key, copy.epoch))
        for name, value in result.estimate.metrics.items() if result.estimate else ():
            # Of two estimates at one epoch, MLflow shows that with the later time.
            stamp = int(1000 * (tip.written_at + result.estimate.seconds))  # type: ignore[union-attr]
            points.append(Point(mlflow_name(name), value, stamp, result.epoch))
        for name, score in result.scores.items():
            points.append(Point(mlflow_name(name), score.value, int(1000 * score.written_at), result.epoch))
        self._tracker.log(copy.run_id, points, params, tags)
        if status != copy.status:
            self._tracker.end_run(copy.run_id, status, int(1000 * tip.written_at))
        copy.mark, copy.status, copy.loss, copy.tags = mark, status, math.nan, frozenset(tags)

    def _is_superseded(self, copy: _Copy, result: Result) -> bool:
        """Whether the run was lost from the ledger, and came out differently when it was trained again."""
        is_comparable = copy.is_ours and not copy.deleted and copy.status == "FINISHED" and copy.epoch == result.epoch
        return is_comparable and abs(copy.loss - result.metrics.get("loss", math.nan)) > 1e-6 * abs(copy.loss)

    def _list_copies(self) -> dict[str, _Copy]:
        runs = sorted(self._tracker.runs(self._experiment.id, KEY_TAG), key=lambda run: not run.is_deleted)
        copies = {}
        for run in runs:
            mark, is_ours = run.tags.get(COPIED_TAG, ""), self._experiment.owns(run)
            copies[run.tags[KEY_TAG]] = _Copy(
                run.id,
                mark,
                run.status,
                run.is_deleted,
                is_ours,
                run.loss,
                frozenset(run.tags),
                run.tags.get(CURRENT_TAG, ""),
            )
        return copies


def _points(history: History) -> list[Point]:
    epochs, stamps = history.epochs.tolist(), (1000 * history.times).astype(np.int64).tolist()
    points = []
    for name, values in history.metrics.items():
        own = list(map(Point, itertools.repeat(mlflow_name(name)), values.tolist(), stamps, epochs))
        # An interval exists only at the end of a run, and a chosen weight only before its finish.
        points += [each for each in own if math.isfinite(each.value)] if name.startswith(("ci_", *CHOSEN)) else own
    return points


def _described(ledger: Ledger, plan: Plan, run: Run) -> dict[str, Any]:
    """A run's settings, and what follows from them: its size, and the scales that `auto` came to."""
    outline, config = plan.sweep.outline, run.config
    params = {
        **config,
        "seed": run.seed,
        "problem": plan.sweep.problem,
        "parameters": network_for(outline, config).parameters,
    }
    if config["scaling"] == AUTO and (scaling := ledger.scaling(plan, Case.of(config))):
        params |= {f"auto.{key.setting}": value for key, value in affine_layer(outline, config, scaling).items()}
        params |= {"auto.scale_" + ".".join(re.findall(r"\w+", label)): sizes for label, sizes in scaling.terms.items()}
    return params | ({"parent": run.parent} if run.parent else {})


def _run_name(result: Result, varied: Sequence[str]) -> str:
    """What differs goes first, and briefly: MLflow cuts names short. The columns beside it name the settings."""
    config = result.run.config
    values = [f"{config[name]:.3g}" if isinstance(config[name], float) else str(config[name]) for name in varied]
    own = result.variant or (f"{varied[0]}={values[0]}" if len(varied) == 1 else " ".join(values))
    return " ".join(filter(None, [own, f"#{result.run.seed}", result.stages[0]]))[:LONGEST_NAME]
