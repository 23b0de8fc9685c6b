"""Copies runs from the ledger to one MLflow experiment, each point exactly once.

A run is found again by its key, in a tag. Another tag, written last, says how far it has been copied. A copy
that is cut short is repeated with the same timestamps, which MLflow takes as the same points.
"""

import re
import sqlite3
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import filelock
import numpy as np
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

from pinnsweep.problems.formulation import Case
from pinnsweep.problems.frame import Frame
from pinnsweep.settings import AUTO
from pinnsweep.tracking.ledger import Ledger, Result
from pinnsweep.tracking.mirror import local_uri, relocate_artifacts
from pinnsweep.tracking.plans import Plan
from pinnsweep.tracking.segments import History
from pinnsweep.tracking.store import Store
from pinnsweep.training.pack import Run
from pinnsweep.training.view import affine_layer, network_for

KEY_TAG, COPIED_TAG = "pinnsweep.key", "pinnsweep.copied"
_STATUS = {
    "finished": "FINISHED",
    "diverged": "FAILED",
    "failed": "FAILED",
    "pruned": "KILLED",
    "unfinished": "RUNNING",
}
_RUNS_BEFORE_STATISTICS = 50
SUMMARY_TAG, _NOTE_TAG, _LONGEST_NOTE = "pinnsweep.summary", "mlflow.note.content", 5000
_NOTE_START = "[Summary: the report, tables, figures and best model"


@dataclass
class _Copy:
    run_id: str
    mark: str  # the last epoch copied, the status and the stages
    status: str
    deleted: bool = False


class MlflowCopy:
    def __init__(self, store: Store, name: str, tracking_uri: str | None) -> None:
        self._database: sqlite3.Connection | None = None
        # Two sweeps must not both create the database.
        with filelock.FileLock(store.folder / "mlflow.lock"):
            self._client = MlflowClient(tracking_uri or local_uri(store))
            self._experiment = self._find_experiment(name, None if tracking_uri else store)
            if not tracking_uri:
                self._database = sqlite3.connect(store.database, timeout=60)
                self._database.execute("PRAGMA journal_mode=WAL")  # or an open UI would block writing
                self._database.execute("PRAGMA synchronous=NORMAL")
                relocate_artifacts(store)
        self._copies = self._list_copies()
        self._analysed = len(self._copies)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def copy(self, ledger: Ledger, result: Result, plan: Plan, varied: Sequence[str]) -> None:
        sweep = plan.sweep
        run, stages = result.run, ",".join(result.stages)
        mark, status = f"{result.epoch} {result.status} {stages}", _STATUS[result.status]
        copy = self._copies.get(run.key)
        if copy and (copy.deleted or (copy.mark, copy.status) == (mark, status)):
            return
        copied = int(copy.mark.split()[0]) if copy and copy.mark else -1
        if copied > result.epoch:
            return  # it is being trained again, after damage to the ledger
        history, chain = ledger.segments.history(run.key, copied), ledger.segments.chains.get(run.key)
        tip = ledger.segments.failures.get(run.key) or ledger.segments.chains[run.key][-1]
        if not copy:
            started = chain[0].written_at - chain[0].seconds if chain else tip.written_at
            created = self._client.create_run(
                self._experiment, int(1000 * started), {KEY_TAG: run.key}, _run_name(result, varied)
            )
            copy = self._copies[run.key] = _Copy(created.info.run_id, "", "RUNNING")
        params = {} if copy.mark else _described(ledger, plan, run)
        tags = {"stage": stages, "status": result.status, "variant": result.variant, "reason": result.reason[:5000]}
        tags |= {"device": tip.device, "executor": tip.executor, "fingerprint": sweep["fingerprint"]}
        self._client.log_batch(copy.run_id, self._log_history(copy.run_id, history), _params(params))
        tags = {name: value for name, value in tags.items() if value or copy.mark} | {COPIED_TAG: mark}
        self._client.log_batch(copy.run_id, tags=[RunTag(*tag) for tag in tags.items()])
        if status != copy.status:
            self._client.set_terminated(copy.run_id, status, int(1000 * tip.written_at))
        copy.mark, copy.status = mark, status

    def copy_summary(self, ledger: Ledger) -> None:
        """The newest run, so that it heads the list; the experiment's description also links to it."""
        if not (summary := ledger.summary()):
            return
        earlier = self._client.search_runs([self._experiment], f"tags.`{SUMMARY_TAG}` LIKE '%'")
        if [(run.data.tags[SUMMARY_TAG], run.info.status) for run in earlier] == [(summary["version"], "FINISHED")]:
            return
        for run in earlier:
            self._client.delete_run(run.info.run_id)
        tags = {SUMMARY_TAG: summary["version"], _NOTE_TAG: summary["table"][:_LONGEST_NOTE]}
        info = self._client.create_run(self._experiment, tags=tags, run_name="summary").info
        metrics = [Metric(name, value, info.start_time, 0) for name, value in summary["metrics"].items()]
        self._client.log_batch(info.run_id, metrics, _params(summary["params"]))
        self._client.log_artifacts(info.run_id, str(ledger.folder / "summary"))
        link = f"#/experiments/{self._experiment}/runs/{info.run_id}/artifacts"
        note = self._client.get_experiment(self._experiment).tags.get(_NOTE_TAG, _NOTE_START)
        if note.startswith(_NOTE_START):  # a description that the user wrote stays
            self._client.set_experiment_tag(self._experiment, _NOTE_TAG, f"{_NOTE_START}]({link})")
        self._client.set_terminated(info.run_id)

    def update_statistics(self, final: bool) -> None:
        """Without them SQLite takes a hundred times longer to sort a large experiment."""
        runs = len(self._copies)
        is_due = runs > self._analysed * 1.1 if final else runs >= max(_RUNS_BEFORE_STATISTICS, 4 * self._analysed)
        if self._database and is_due:
            self._database.execute("ANALYZE")
            self._analysed = runs

    def _log_history(self, run_id: str, history: History) -> list[Metric]:
        """Returns the points that are left for MLflow's client to log.

        In the store's own database that is only the last of each metric, which keeps MLflow's table of latest
        values right. The others are inserted directly, several times faster.
        """
        epochs, stamps = history.epochs.tolist(), (1000 * history.times).astype(np.int64).tolist()
        # An interval exists only at the end of a run.
        metrics = {name: values for name, values in history.metrics.items() if not name.startswith("ci_")}
        final = [
            Metric(name, float(values[-1]), stamps[-1], epochs[-1])
            for name, values in history.metrics.items()
            if name not in metrics and epochs and np.isfinite(values[-1])
        ]
        direct = len(epochs) - 1 if self._database and epochs else 0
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
            with self._database:
                self._database.executemany(
                    "INSERT OR IGNORE INTO metrics (key, value, timestamp, step, is_nan, run_uuid) "
                    "VALUES (?, ?, ?, ?, ?, ?)",
                    rows,
                )
        return final + [
            Metric(name, value, stamp, epoch)
            for name, values in metrics.items()
            for value, stamp, epoch in zip(values[direct:].tolist(), stamps[direct:], epochs[direct:])
        ]

    def _find_experiment(self, name: str, store: Store | None) -> str:
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            artifacts = (store.folder / "artifacts" / name).as_uri() if store else None
            return self._client.create_experiment(
                name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
            )
        if experiment.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def _list_copies(self) -> dict[str, _Copy]:
        copies, token = {}, None
        while True:
            page = self._client.search_runs([self._experiment], "", ViewType.ALL, 1000, page_token=token)
            for run in page:
                info, tags = run.info, run.data.tags
                deleted = info.lifecycle_stage == "deleted"
                copies[tags.get(KEY_TAG)] = _Copy(info.run_id, tags.get(COPIED_TAG, ""), info.status, deleted)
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


def _params(params: dict[str, Any]) -> list[Param]:
    return [Param(name, str(value)) for name, value in params.items()]


def _run_name(result: Result, varied: Sequence[str]) -> str:
    config = result.run.config
    shown = (
        f"{name}={config[name]:.3g}" if isinstance(config[name], float) else f"{name}={config[name]}" for name in varied
    )
    return " ".join([result.variant or result.stages[0], *shown, f"seed={result.run.seed}"])[:250]
