"""Copies runs from the ledger to one MLflow experiment, each point exactly once.

A run is found again by its key, in a tag. Another tag, written last, says how far it has been copied. A copy
that is cut short is repeated with the same timestamps, which MLflow takes as the same points.
"""

import math
import os
import re
import sqlite3
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

from pinnsweep.problems.formulation import Case
from pinnsweep.problems.frame import Frame
from pinnsweep.settings import AUTO
from pinnsweep.tracking.database import Database
from pinnsweep.tracking.ledger import Ledger, Result
from pinnsweep.tracking.mirror import LONGEST_NAME, mlflow_name
from pinnsweep.tracking.origin import Origin, read_origin
from pinnsweep.tracking.plans import Plan
from pinnsweep.tracking.segments import History
from pinnsweep.tracking.store import Store
from pinnsweep.training.pack import Run
from pinnsweep.training.view import affine_layer, network_for

KEY_TAG, COPIED_TAG, ORIGIN_TAG = "pinnsweep.key", "pinnsweep.copied", "pinnsweep.origin"
_STATUS = {
    "finished": "FINISHED",
    "diverged": "FAILED",
    "failed": "FAILED",
    "pruned": "KILLED",
    "unfinished": "RUNNING",
}
_RUNS_BEFORE_STATISTICS = 50
_LONGEST_TEXT = 5000


@dataclass(frozen=True)
class Experiment:
    """Where a sweep's runs go. On a server, other sweeps and other stores may send theirs there too."""

    client: MlflowClient
    id: str
    sweep: str
    origin: Origin | None
    is_local: bool

    @classmethod
    def open(cls, client: MlflowClient, store: Store, sweep: str, is_local: bool) -> "Experiment":
        name = sweep if is_local else os.environ.get("MLFLOW_EXPERIMENT_NAME") or sweep
        if found := client.get_experiment_by_name(name):
            if found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            number = found.experiment_id
        else:
            artifacts = store.artifacts(name) if is_local else None
            number = client.create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
        return cls(client, number, sweep, read_origin(store.sweep_folder(sweep)), is_local)

    @property
    def tags(self) -> dict[str, str]:
        """For each run that is created."""
        return {} if self.is_local or not self.origin else {"sweep": self.sweep, ORIGIN_TAG: self.origin.id}

    def owns(self, run: Any) -> bool:
        return self.is_local or (self.origin is not None and run.data.tags.get(ORIGIN_TAG) == self.origin.id)


@dataclass
class _Copy:
    run_id: str
    mark: str = ""  # the last epoch copied, the status and the stages
    status: str = "RUNNING"
    params: frozenset[str] = frozenset()  # those that a copy which was cut short has logged
    deleted: bool = False
    is_ours: bool = True
    loss: float = math.nan  # its last, when it was listed

    @property
    def epoch(self) -> int:
        return int(self.mark.split()[0]) if self.mark else -1


class MlflowCopy:
    def __init__(self, experiment: Experiment, ledger: Ledger, database: Database | None) -> None:
        self._experiment, self._client, self._ledger, self._database = experiment, experiment.client, ledger, database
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
            if isinstance(error, sqlite3.OperationalError) or "TEMPORARILY" in getattr(error, "error_code", ""):
                raise
            self._client.get_experiment(self._experiment.id)  # fails too, unless the fault lies with this run
            self._rejected.add(result.run.key)
            self.rejections.append(str(error))
        if len(self._copies) >= max(_RUNS_BEFORE_STATISTICS, 4 * self._analysed):
            self._analyse()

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
        mark, status = f"{result.epoch} {result.status} {stages}"[:_LONGEST_TEXT], _STATUS[result.status]
        copy = self._copies.get(run.key)
        if copy and self._is_superseded(copy, result):
            self._client.delete_run(copy.run_id)
            copy = None
        # One that is further than the ledger is being trained again, after damage.
        if copy and (copy.deleted or (copy.mark, copy.status) == (mark, status) or copy.epoch > result.epoch):
            return
        chain = segments.chains.get(run.key)
        tip = segments.failures.get(run.key) or segments.chains[run.key][-1]
        if not copy:
            started = chain[0].written_at - chain[0].seconds if chain else tip.written_at
            created = self._client.create_run(
                self._experiment.id,
                int(1000 * started),
                self._experiment.tags | {KEY_TAG: run.key},
                _run_name(result, varied),
            )
            copy = self._copies[run.key] = _Copy(created.info.run_id)
        # Params cannot change, and `log_every` may have done so since an earlier try.
        params = [] if copy.mark else mlflow_params(_described(self._ledger, plan, run))
        params = [param for param in params if param.key not in copy.params]
        self._client.log_batch(
            copy.run_id, self._log_history(copy.run_id, segments.history(run.key, copy.epoch)), params
        )
        tags = {"stage": stages, "status": result.status, "variant": result.variant, "reason": result.reason}
        tags |= {"device": tip.device, "executor": tip.executor, "fingerprint": plan.fingerprint(Case.of(run.config))}
        tags = {name: value for name, value in tags.items() if value or copy.mark} | {COPIED_TAG: mark}
        self._client.log_batch(copy.run_id, tags=[RunTag(name, value[:_LONGEST_TEXT]) for name, value in tags.items()])
        if status != copy.status:
            self._client.set_terminated(copy.run_id, status, int(1000 * tip.written_at))
        copy.mark, copy.status, copy.loss = mark, status, math.nan

    def _is_superseded(self, copy: _Copy, result: Result) -> bool:
        """Whether the run was lost from the ledger, and came out differently when it was trained again."""
        is_comparable = copy.is_ours and not copy.deleted and copy.status == "FINISHED" and copy.epoch == result.epoch
        return is_comparable and abs(copy.loss - result.metrics.get("loss", math.nan)) > 1e-6 * abs(copy.loss)

    def _log_history(self, run_id: str, history: History) -> list[Metric]:
        """Returns the points that are left for MLflow's client to log.

        In the store's own database that is only the last of each metric, which keeps MLflow's table of latest
        values right. The others are inserted directly.
        """
        epochs, stamps = history.epochs.tolist(), (1000 * history.times).astype(np.int64).tolist()
        # An interval exists only at the end of a run.
        named = {mlflow_name(name): values for name, values in history.metrics.items()}
        metrics = {name: values for name, values in named.items() if not name.startswith("ci_")}
        final = [
            Metric(name, float(values[-1]), stamps[-1], epochs[-1])
            for name, values in named.items()
            if name not in metrics and epochs and np.isfinite(values[-1])
        ]
        direct = len(epochs) - 1 if self._database and self._database.takes_points and epochs else 0
        if self._database and direct:
            largest = sys.float_info.max
            rows = [
                (name, value, stamp, epoch, is_nan, run_id)
                for name, values in metrics.items()
                for value, stamp, epoch, is_nan in zip(
                    np.nan_to_num(values, nan=0, posinf=largest).tolist(),
                    stamps,
                    epochs[:direct],
                    np.isnan(values).tolist(),
                )
            ]
            self._database.insert_points(rows)
        return final + [
            Metric(name, value, stamp, epoch)
            for name, values in metrics.items()
            for value, stamp, epoch in zip(values[direct:].tolist(), stamps[direct:], epochs[direct:])
        ]

    def _list_copies(self) -> dict[str, _Copy]:
        copies: dict[str, _Copy] = {}
        token = None
        while True:
            page = self._client.search_runs([self._experiment.id], "", ViewType.ALL, 1000, page_token=token)
            for run in page:
                info, data, key = run.info, run.data, run.data.tags.get(KEY_TAG)
                deleted = info.lifecycle_stage == "deleted"
                if key and not (deleted and key in copies):
                    mark, loss = data.tags.get(COPIED_TAG, ""), data.metrics.get("loss", math.nan)
                    params, is_ours = frozenset(() if mark else data.params), self._experiment.owns(run)
                    copies[key] = _Copy(info.run_id, mark, info.status, params, deleted, is_ours, loss)
            if not (token := page.token):
                return copies


def _described(ledger: Ledger, plan: Plan, run: Run) -> dict[str, Any]:
    """A run's settings, and what follows from them: its size, and the scales that `auto` came to."""
    frame, config = Frame.from_record(plan.sweep["frame"]), run.config
    params = {
        **config,
        "seed": run.seed,
        "problem": plan.sweep["problem"],
        "parameters": network_for(frame, config).parameters,
    }
    if config["scaling"] == AUTO and (scaling := ledger.scaling(plan, Case.of(config))):
        params |= {f"auto.{name.rstrip('.')}": value for name, value in affine_layer(frame, config, scaling).items()}
        params |= {"auto.scale_" + ".".join(re.findall(r"\w+", label)): sizes for label, sizes in scaling.terms.items()}
    return params | ({"parent": run.parent} if run.parent else {})


def mlflow_params(params: dict[str, Any]) -> list[Param]:
    return [Param(mlflow_name(name), str(value)[:_LONGEST_TEXT]) for name, value in params.items()]


def _run_name(result: Result, varied: Sequence[str]) -> str:
    config = result.run.config
    shown = (
        f"{name}={config[name]:.3g}" if isinstance(config[name], float) else f"{name}={config[name]}" for name in varied
    )
    return " ".join([result.variant or result.stages[0], *shown, f"seed={result.run.seed}"])[:LONGEST_NAME]
