"""The MLflow run that holds a sweep's summary."""

from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Run

from pinnsweep.tracking.ledger import Ledger
from pinnsweep.tracking.mirror import mlflow_name
from pinnsweep.tracking.mlflow_copy import ORIGIN_TAG, Experiment, mlflow_params
from pinnsweep.tracking.summary import current_summary, folder_of

_SUMMARY_TAG, _NOTE_TAG, _LONGEST_NOTE = "pinnsweep.summary", "mlflow.note.content", 5000
_NOTE_START = "[Summary: the report, tables, figures and best model"


def withdraw_stale_summaries(experiment: Experiment, ledger: Ledger) -> bool:
    """Returns whether MLflow holds the current one. Those of other stores are left alone."""
    client, summary, is_held = experiment.client, current_summary(ledger), False
    for run in client.search_runs([experiment.id], f"tags.`{_SUMMARY_TAG}` LIKE '%'"):
        is_from_format_1 = experiment.origin and experiment.origin.untagged_summary == run.data.tags[_SUMMARY_TAG]
        if not (experiment.owns(run) or (is_from_format_1 and ORIGIN_TAG not in run.data.tags)):
            continue
        if summary and not is_held and _holds(client, run, ledger, summary):
            is_held = True
            continue
        if _description(experiment) == _link(experiment, run.info.run_id):
            client.set_experiment_tag(experiment.id, _NOTE_TAG, "")
        client.delete_run(run.info.run_id)
    return is_held


def copy_summary(experiment: Experiment, ledger: Ledger) -> None:
    """The newest run, so that it heads the list; the experiment's description also links to it."""
    if withdraw_stale_summaries(experiment, ledger) or not (summary := current_summary(ledger)):
        return
    client = experiment.client
    tags = experiment.tags | {_SUMMARY_TAG: summary["version"], _NOTE_TAG: summary["table"][:_LONGEST_NOTE]}
    info = client.create_run(experiment.id, tags=tags, run_name="summary").info
    metrics = [Metric(mlflow_name(name), value, info.start_time, 0) for name, value in summary["metrics"].items()]
    client.log_batch(info.run_id, metrics, mlflow_params(summary["params"]))
    client.log_artifacts(info.run_id, str(folder_of(ledger)))
    if (_description(experiment) or _NOTE_START).startswith(_NOTE_START):  # one that the user wrote stays
        client.set_experiment_tag(experiment.id, _NOTE_TAG, _link(experiment, info.run_id))
    client.set_terminated(info.run_id)


def _holds(client: MlflowClient, run: Run, ledger: Ledger, summary: dict[str, Any]) -> bool:
    if (run.data.tags[_SUMMARY_TAG], run.info.status) != (summary["version"], "FINISHED"):
        return False
    folders = {name.rpartition("/")[0] or None for name in summary["files"]}
    sizes = {each.path: each.file_size for at in folders for each in client.list_artifacts(run.info.run_id, at)}
    return all(sizes.get(name) == (folder_of(ledger) / name).stat().st_size for name in summary["files"])


def _description(experiment: Experiment) -> str:
    return experiment.client.get_experiment(experiment.id).tags.get(_NOTE_TAG, "")


def _link(experiment: Experiment, run_id: str) -> str:
    return f"{_NOTE_START}](#/experiments/{experiment.id}/runs/{run_id}/artifacts)"
