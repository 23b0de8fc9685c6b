"""The table of an inverse problem's estimates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.errors import InputError
from pinnsweep.reports.selection import Selection
from pinnsweep.settings import AUTO, sortable, values_of
from pinnsweep.store.ledger import Result
from pinnsweep.store.ranking import misfit, rank_sweep
from pinnsweep.store.record import Trait


@dataclass(frozen=True)
class _Repeats:
    """One stage's independent answers for one case, with the time that each took."""

    results: list[Result]
    seconds: list[float]
    failed: int


def estimates(selection: Selection) -> pd.DataFrame:
    """For each stage, case and unknown. A stage that tries several configs is represented by its best."""
    unknowns = selection.sweep.outline.unknowns
    if not unknowns:
        raise InputError("the table `estimates` needs a problem with unknowns")
    rows = [
        {"stage": stage.name, **_case(selection, repeats), "unknown": name} | _statistics(selection, repeats, name)
        for stage in selection.stages
        for repeats in (_evolved if Trait.GENERATIONS in stage.traits else _trained)(selection, stage.name)
        if repeats.results
        for name in unknowns
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["stage", "unknown", "mean"])


def _case(selection: Selection, repeats: _Repeats) -> dict[str, Any]:
    config = repeats.results[0].run.config
    return selection.case_of(config) | ({"noise": config["noise"]} if "noise" in config else {})


def _trained(selection: Selection, stage: str) -> Iterator[_Repeats]:
    for best, *_ in rank_sweep(selection.ledger, [stage]):
        finished = [
            each for each in best.results if each.status == "finished" and each.run.config["unknowns"] == "trained"
        ]
        yield _Repeats(finished, [each.seconds for each in finished], best.failed)


def _evolved(selection: Selection, stage: str) -> Iterator[_Repeats]:
    """Each seed's estimate is the fittest individual of any generation; its time is that of all its individuals."""
    ledger = selection.ledger
    if stage not in ledger.plan.completed():
        return
    offspring = {request.run.key for generation in ledger.plan.rounds[stage][1:] for request in generation}
    cases: dict[tuple[Any, ...], dict[int, list[Result]]] = {}
    for result in ledger.results([stage]):
        case = values_of(result.run.config, selection.sweep.cases)
        cases.setdefault(case, {}).setdefault(result.run.seed, []).append(result)
    for case in sorted(cases, key=sortable):
        lineages = list(cases[case].values())
        fit = (
            [each for each in lineage if each.run.key in offspring and math.isfinite(misfit(each))]
            for lineage in lineages
        )
        winners = [min(candidates, key=misfit) for candidates in fit if candidates]
        yield _Repeats(
            winners, [sum(each.seconds for each in lineage) for lineage in lineages], len(lineages) - len(winners)
        )


def _statistics(selection: Selection, repeats: _Repeats, name: str) -> dict[str, Any]:
    from scipy.special import stdtrit

    def column(metric: str) -> np.ndarray:
        return np.array([result.metrics.get(metric, math.nan) for result in repeats.results])

    values, truth, config = column(name), selection.sweep.truth.get(name), repeats.results[0].run.config
    mean, count = values.mean(), len(values)
    deviation = values.std(ddof=1) if count > 1 else math.nan
    half = stdtrit(count - 1, 0.975) * deviation / math.sqrt(count)
    has_new_data = bool(config.get("noise")) and config["data_seed"] == AUTO
    row = {
        "seeds": count,
        "failed": repeats.failed,
        "mean": mean,
        "std": deviation,
        "ci_low": mean - half,
        "ci_high": mean + half,
    }
    row["ci_covers"] = "seeds and noise" if has_new_data else "seeds only"
    widths = column(f"ci_{name}")
    widths = widths[~np.isnan(widths)]
    if len(widths) and (not has_new_data or np.isinf(widths).any()):
        both = math.hypot(widths.mean(), half if count > 1 else 0)
        row |= {"noise_ci_low": mean - both, "noise_ci_high": mean + both}
    if truth is not None:
        errors = [abs(value - truth) / abs(truth) if truth else math.nan for value in (mean, *values)]
        row |= {"truth": truth, "rel_error": errors[0], "max_rel_error": max(errors[1:])}
    row |= {metric: column(metric).mean() for metric in selection.sweep.metrics if metric.startswith("mse_")}
    return row | {"seconds": np.mean(repeats.seconds)}
