"""The tables, as DataFrames. They cover the sweep as it was last run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.settings import varying
from pinnsweep.tracking.ledger import Ledger, Result
from pinnsweep.tracking.ranking import Standing, rank


class Selection:
    """The runs of a sweep, or of one of its stages, with the configs of each case ranked."""

    def __init__(self, ledger: Ledger, stage: str | None = None, top: int | None = None) -> None:
        self.ledger, self.top, self.sweep = ledger, top, ledger.plan.sweep
        self.objective: str = self.sweep["objective"]
        self.results = ledger.results(None if stage is None else [stage])
        self.varied = varying(result.run.config for result in self.results)

    def cases(self) -> list[list[Standing]]:
        return rank(self.results, self.objective, self.sweep["cases"])

    def ranked_runs(self) -> list[Result]:
        def order(result: Result) -> tuple[Any, ...]:
            value = result.metrics.get(self.objective, np.nan)
            is_lost = result.status in ("diverged", "failed") or not np.isfinite(value)
            return is_lost, result.status != "finished", 0 if is_lost else value

        cases = ([result for standing in case for result in standing.results] for case in self.cases())
        return [result for case in cases for result in sorted(case, key=order)[: self.top]]

    def identity(self, results: Sequence[Result]) -> dict[str, list[Any]]:
        variants = {"variant": [result.variant for result in results]} if any(r.variant for r in self.results) else {}
        return {
            "run": [result.run.key for result in results],
            "stage": [",".join(result.stages) for result in results],
            "seed": [result.run.seed for result in results],
            "status": [result.status for result in results],
            **variants,
            **{name: [result.run.config[name] for result in results] for name in self.varied},
        }


def best(selection: Selection) -> pd.DataFrame:
    rows = [standing for case in selection.cases() for standing in case[: selection.top]]
    columns: dict[str, list[Any]] = {name: [row.config[name] for row in rows] for name in selection.varied}
    columns["seeds"] = [len(row.results) for row in rows]
    columns["failed"] = [row.failed for row in rows]
    columns[f"{selection.objective}_mean"] = [row.mean for row in rows]
    columns[f"{selection.objective}_std"] = [row.deviation for row in rows]
    if any(result.variant for result in selection.results):
        columns["variant"] = [next((each.variant for each in row.results if each.variant), "") for row in rows]
    if any(result.status != "finished" for result in selection.results):
        columns["status"] = [row.status for row in rows]
    return pd.DataFrame(columns)


def runs(selection: Selection) -> pd.DataFrame:
    results = selection.ranked_runs()
    columns = selection.identity(results)
    columns |= {name: [result.metrics.get(name, np.nan) for result in results] for name in selection.sweep["metrics"]}
    columns["epoch"] = [result.epoch for result in results]
    columns["seconds"] = [result.seconds for result in results]
    if any(result.reason for result in results):
        columns["reason"] = [result.reason for result in results]
    return pd.DataFrame(columns)


def history(selection: Selection) -> pd.DataFrame:
    results = selection.ranked_runs()
    histories = selection.ledger.segments.histories([result.run.key for result in results])
    identity = pd.DataFrame(selection.identity(results))
    frame = identity.loc[identity.index.repeat([len(each.epochs) for each in histories])].reset_index(drop=True)
    logged = [each for each in histories if len(each.epochs)]
    frame["epoch"] = np.concatenate([np.zeros(0, int), *(each.epochs for each in logged)])
    for name in selection.sweep["metrics"]:
        frame[name] = np.concatenate([np.zeros(0), *(each.metrics[name] for each in logged)])
    return frame


TABLES: dict[str, Callable[[Selection], pd.DataFrame]] = {"best": best, "runs": runs, "history": history}
