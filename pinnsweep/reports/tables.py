"""The tables of configs, runs and log points."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.models.base import network_for
from pinnsweep.models.estimate import ERROR_ESTIMATE, estimate_names
from pinnsweep.reports.selection import Selection
from pinnsweep.settings import sortable, values_of
from pinnsweep.store.ledger import Result


def best(selection: Selection, top: int | None = None) -> pd.DataFrame:
    rows = [score for case in selection.cases for score in case[:top]]
    columns: dict[str, list[Any]] = {
        name: [selection.setting(row.config, name) for row in rows] for name in selection.varied
    }
    columns["seeds"] = [len(row.results) for row in rows]
    columns["failed"] = [row.failed for row in rows]
    columns[f"{selection.objective}_mean"] = [row.mean for row in rows]
    columns[f"{selection.objective}_std"] = [row.deviation for row in rows]
    for name in (name for name in selection.sweep.own_metrics if name != selection.objective):
        scored = ([each.metrics[name] for each in row.results if name in each.scores] for row in rows)
        columns[f"{name}_mean"] = [np.mean(values) if values else np.nan for values in scored]
    if selection.has_estimates:
        columns[ERROR_ESTIMATE] = [row.error_estimate for row in rows]
    if len(selection.stages) > 1:
        columns["stage"] = [",".join(dict.fromkeys(s for each in row.results for s in each.stages)) for row in rows]
    if selection.names_variants:
        columns["variant"] = [next((each.variant for each in row.results if each.variant), "") for row in rows]
    if any(score.status != "finished" for case in selection.cases for score in case):
        columns["status"] = [row.status for row in rows]
    return pd.DataFrame(columns)


def runs(selection: Selection, top: int | None = None) -> pd.DataFrame:
    results = _ranked_runs(selection, top)
    columns, estimates = _identity(selection, results), estimate_names(selection.sweep.outline)
    metrics = [*selection.sweep.metrics, *selection.sweep.own_metrics, *(estimates if selection.has_estimates else ())]
    columns |= {name: [result.metrics.get(name, np.nan) for result in results] for name in metrics}
    columns["parameters"] = _parameter_counts(selection, results)
    columns["epoch"] = [result.epoch for result in results]
    columns["seconds"] = [result.seconds for result in results]
    if any(result.reason for result in results):
        columns["reason"] = [result.reason for result in results]
    return pd.DataFrame(columns)


def history(selection: Selection, top: int | None = None) -> pd.DataFrame:
    results = _ranked_runs(selection, top)
    histories = selection.ledger.segments.histories([result.run.key for result in results])
    identity = pd.DataFrame(_identity(selection, results))
    frame = identity.loc[identity.index.repeat([len(each.epochs) for each in histories])].reset_index(drop=True)
    logged = [each for each in histories if len(each.epochs)]
    frame["epoch"] = np.concatenate([np.zeros(0, int), *(each.epochs for each in logged)])
    for name in dict.fromkeys([*selection.sweep.metrics, *(name for each in logged for name in each.metrics)]):
        parts = (each.metrics.get(name, np.full(len(each.epochs), np.nan)) for each in logged)
        frame[name] = np.concatenate([np.zeros(0), *parts])
    return frame


def _parameter_counts(selection: Selection, results: Sequence[Result]) -> list[int]:
    count = functools.cache(lambda network: network.parameters)
    return [count(network_for(selection.sweep.outline, result.run.config)) for result in results]


def _ranked_runs(selection: Selection, top: int | None) -> list[Result]:
    def order(result: Result) -> tuple[Any, ...]:
        value = result.metrics.get(selection.objective, np.nan)
        is_lost = result.status in ("diverged", "failed") or not np.isfinite(value)
        undone = 0 if result.status == "finished" else 1 / (1 + result.epoch)
        badness = result.estimate.badness if result.estimate and selection.sweep.ranks_by_estimate else (np.inf,)
        return (True,) if is_lost else (False, undone, badness, selection.sweep.sign * value)

    cases: dict[tuple[Any, ...], list[Result]] = {}
    for result in selection.results:
        cases.setdefault(values_of(result.run.config, selection.sweep.cases), []).append(result)
    return [result for case in sorted(cases, key=sortable) for result in sorted(cases[case], key=order)[:top]]


def _identity(selection: Selection, results: Sequence[Result]) -> dict[str, list[Any]]:
    return {
        "run": [result.run.key for result in results],
        "stage": [",".join(result.stages) for result in results],
        "seed": [result.run.seed for result in results],
        "status": [result.status for result in results],
        **({"variant": [result.variant for result in results]} if selection.names_variants else {}),
        **{name: [selection.setting(result.run.config, name) for result in results] for name in selection.varied},
    }
