"""The view of a sweep that links open in MLflow: its current runs, best first, with what was searched as columns."""

import json
from urllib.parse import urlencode

from pinnsweep.models.estimate import ERROR_ESTIMATE
from pinnsweep.settings import varying
from pinnsweep.store.keys import digest
from pinnsweep.store.plans import Plan
from pinnsweep.tracking.experiment import Experiment, mlflow_name

CURRENT_TAG = "current"
TRAINING_PAGES = {"workflowType": "machine_learning"}  # without it, MLflow opens its pages for language models
_MOST_COLUMNS = 16


def view_link(root: str, experiment_id: str, sweep: str) -> str:
    query = urlencode(TRAINING_PAGES | {"viewStateShareKey": _key(sweep)})
    return f"{root.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"


def save_view(experiment: Experiment, plan: Plan) -> None:
    """As MLflow's own Share button would. A link can hold a filter and an order, but no columns."""
    sweep = plan.sweep
    metrics = [
        *[ERROR_ESTIMATE] * sweep.ranks_by_estimate,
        sweep.objective,
        *sweep.outline.unknowns,
        *sweep.own_metrics,
    ]
    settings = [*varying(run.config for run in plan.runs().values()), "seed"]
    columns = [
        f"{kind}.`{mlflow_name(name)}`"
        for kind, names in (("metrics", metrics), ("params", settings))
        for name in names
    ]
    shown = [*list(dict.fromkeys(columns))[:_MOST_COLUMNS], "tags.`stage`"]
    own = f" and tags.sweep = '{sweep.name}'" if experiment.name != sweep.name else ""
    view = {
        "searchFilter": f"tags.{CURRENT_TAG} = 'true'{own}",
        "orderByKey": columns[0],
        "orderByAsc": sweep.sign > 0,
        "selectedColumns": shown,
        "columnOrder": shown,
        "columnWidths": dict.fromkeys(columns[: len(metrics)][:_MOST_COLUMNS], 190),  # or an exponent is cut off
    }
    experiment.tracker.tag_experiment(experiment.id, f"mlflow.sharedViewState.{_key(sweep.name)}", json.dumps(view))


def _key(sweep: str) -> str:
    return f"pinnsweep-{digest(sweep)[:6]}"
