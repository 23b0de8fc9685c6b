"""The MLflow run that holds a sweep's summary."""

import time
from typing import Any
from urllib.parse import urlencode

from pinnsweep.store.ledger import Ledger
from pinnsweep.store.summary import current_summary, folder_of
from pinnsweep.tracking.experiment import LONGEST_TEXT, ORIGIN_TAG, Experiment
from pinnsweep.tracking.tracker import LoggedRun
from pinnsweep.tracking.view import TRAINING_PAGES

_SUMMARY_TAG, _NOTE_TAG = "pinnsweep.summary", "mlflow.note.content"
_NOTE_START = "[Summary: the report, tables, figures and best model"


def withdraw_stale_summaries(experiment: Experiment, ledger: Ledger) -> bool:
    """Returns whether MLflow holds the current one. Those of other stores are left alone."""
    tracker, summary, is_held = experiment.tracker, current_summary(ledger), False
    for run in [run for run in tracker.runs(experiment.id, _SUMMARY_TAG) if not run.is_deleted]:
        is_from_format_1 = experiment.origin and experiment.origin.untagged_summary == run.tags[_SUMMARY_TAG]
        if not (experiment.owns(run) or (is_from_format_1 and ORIGIN_TAG not in run.tags)):
            continue
        if summary and not is_held and _holds(experiment, run, ledger, summary):
            is_held = True
            continue
        if _description(experiment) == _link(experiment, run.id):
            tracker.tag_experiment(experiment.id, _NOTE_TAG, "")
        tracker.delete_run(run.id)
    return is_held


def copy_summary(experiment: Experiment, ledger: Ledger) -> None:
    """The newest run, so that it heads the list; the experiment's description also links to it."""
    if withdraw_stale_summaries(experiment, ledger) or not (summary := current_summary(ledger)):
        return
    tracker, now = experiment.tracker, int(1000 * time.time())
    run = tracker.create_run(experiment.id, "summary", now, experiment.tags | {_SUMMARY_TAG: summary["version"]})
    tracker.log(run, [], {}, {_NOTE_TAG: summary["table"][:LONGEST_TEXT]})  # a param or a metric would match filters
    tracker.upload(run, folder_of(ledger))
    if (_description(experiment) or _NOTE_START).startswith(_NOTE_START):  # one that the user wrote stays
        tracker.tag_experiment(experiment.id, _NOTE_TAG, _link(experiment, run))
    tracker.end_run(run, "FINISHED", now)


def _holds(experiment: Experiment, run: LoggedRun, ledger: Ledger, summary: dict[str, Any]) -> bool:
    if (run.tags[_SUMMARY_TAG], run.status) != (summary["version"], "FINISHED"):
        return False
    sizes = [(folder_of(ledger) / name).stat().st_size for name in summary["files"]]
    return experiment.tracker.file_sizes(run.id, summary["files"]) == sizes


def _description(experiment: Experiment) -> str:
    found = experiment.tracker.find_experiment(experiment.name)
    return found.tags.get(_NOTE_TAG, "") if found else ""


def _link(experiment: Experiment, run: str) -> str:
    return f"{_NOTE_START}](#/experiments/{experiment.id}/runs/{run}/artifacts?{urlencode(TRAINING_PAGES)})"
