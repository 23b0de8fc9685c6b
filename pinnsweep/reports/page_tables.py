"""The tables as the page shows them: results first, nothing constant, and a word on every row that is left out."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from pinnsweep.models.estimate import ERROR_ESTIMATE
from pinnsweep.reports.formats import describe, for_reading, with_interval
from pinnsweep.reports.opening import interval_of
from pinnsweep.reports.selection import Selection
from pinnsweep.search.remedies import REASONS
from pinnsweep.settings import SETTINGS

_LEADING, _MOST_ROWS = 10, 40


class Shown(NamedTuple):
    title: str
    caption: str
    table: pd.DataFrame


def shown_tables(selection: Selection, found: Mapping[str, pd.DataFrame]) -> Iterator[Shown]:
    if len(found.get("estimates", ())):
        yield _estimates(selection, found["estimates"])
    if selection.attempts:
        yield _attempts(selection)
    if len(found["best"]) > 1 and len(selection.attempts) < len(selection.results):
        yield _best(selection, found["best"])
    if len(found.get("improvement", ())):
        yield _improvement(selection, found["improvement"])
    if len(found["thresholds"]) and found["thresholds"].variant.nunique() > 1:
        yield _thresholds(found["thresholds"])


def _shown(
    title: str, caption: str, table: pd.DataFrame, file: str, total: int = 0, optional: Iterable[str] = ()
) -> Shown:
    """An `optional` column that is constant moves into the caption."""
    total, table = total or len(table), table.head(_MOST_ROWS).dropna(axis="columns", how="all")
    same = {name: table[name].iloc[0] for name in optional if name in table and table[name].nunique(dropna=False) == 1}
    caption += f" In every row: {describe(same)}." if same else ""
    caption += (
        f" Of {total:,} rows, {len(table)} are shown; all are in tables/{file}.csv." if len(table) < total else ""
    )
    return Shown(title, caption, table.drop(columns=list(same)))


def _best(selection: Selection, table: pd.DataFrame) -> Shown:
    table = table.drop(columns=[] if selection.sweep.ranks_by_estimate else ERROR_ESTIMATE, errors="ignore")
    ranks = [rank for case in selection.cases for rank in range(1, 1 + len(case))]
    results = [name for name in table if name.endswith(("_mean", "_std")) or name == ERROR_ESTIMATE]
    table = table[[*results, *(name for name in table if name not in results)]].copy()
    table.insert(0, "#", ranks)
    origins = [name for name in (*selection.sweep.cases, "stage", "variant") if name in table]
    is_first_of_its_kind = ~table.duplicated(origins) if origins else False
    kept = table[(table["#"] <= max(1, _LEADING // len(selection.cases))) | is_first_of_its_kind]
    order = f"{ERROR_ESTIMATE} where there is one, then by " * selection.sweep.ranks_by_estimate + selection.objective
    caption = f"The leading configs, ranked by {order}" + (
        ", and the best of each stage or variant." if origins else "."
    )
    return _shown(
        "Best configs", caption, kept, "best", len(table), ["seeds", "failed", "stage", "status", *selection.varied]
    )


def _attempts(selection: Selection) -> Shown:
    rows, firsts = [], dict[tuple, Mapping]()
    for number, result in enumerate(selection.attempts, 1):
        config, case = result.run.config, selection.case_of(result.run.config)
        first = firsts.setdefault(tuple(case.values()), config)
        changed = describe({name: value for name, value in config.items() if value != first[name]})
        outcome = (
            for_reading(result.estimate.worst)
            if result.estimate
            else "cut short"
            if result.status == "unfinished"
            else result.status
        )
        row = {
            "#": number,
            **case,
            "remedy": result.variant,
            ERROR_ESTIMATE: outcome,
            "seconds": round(result.seconds, 1),
        }
        rows.append(row | {"why": REASONS.get(result.variant, ""), "settings, against the first": changed or None})
    return _shown(
        "What the search tried",
        "Each attempt changes the best one before it, until the estimate is under the tolerance.",
        pd.DataFrame(rows),
        "runs",
    )


def _estimates(selection: Selection, table: pd.DataFrame) -> Shown:
    texts = pd.DataFrame(
        [with_interval(row["mean"], *interval_of(row)) for row in table.to_dict("records")],
        columns=["estimate", "95% interval"],
    )
    others = [
        name for name in dict.fromkeys(["truth", *selection.sweep.cases, "stage", "seeds", "failed"]) if name in table
    ]
    caption = "The mean over seeds, and the interval to quote, which covers the noise in the data."
    return _shown(
        "Unknowns",
        caption,
        pd.concat([table[["unknown"]], texts, table[others]], axis=1),
        "estimates",
        optional=set(others) - {"truth"},
    )


def _improvement(selection: Selection, table: pd.DataFrame) -> Shown:
    cases = [name for name in ("stage", *selection.sweep.cases) if name in table]
    ends = table[table.metric == table.metric.iloc[0]].drop_duplicates([*cases, "variant"], keep="last")
    texts = [with_interval(row["improvement"], row["ci_low"], row["ci_high"]) for row in ends.to_dict("records")]
    ends = ends.assign(**{"improvement, %": [each[0] for each in texts], "95% interval": [each[1] for each in texts]})
    columns = [
        "variant",
        "improvement, %",
        "95% interval",
        "mean",
        "baseline_mean",
        "metric",
        "baseline",
        "seeds",
        "failed",
        *cases,
    ]
    caption = "How far each variant's last mean is below the baseline's. An interval around 0 shows no difference."
    return _shown("Improvement", caption, ends[columns], "improvement", len(table), columns[4:])


def _thresholds(table: pd.DataFrame) -> Shown:
    """A column for each variant, as in a paper."""
    labels = [name for name in table if name not in ("variant", "epoch", "seeds", "failed")]
    rows: dict[tuple[object, ...], dict[str, object]] = {}
    for row in table.to_dict("records"):
        rows.setdefault(tuple(row[name] for name in labels), {name: row[name] for name in labels})[
            f"epoch: {row['variant']}"
        ] = row["epoch"]
    wide = pd.DataFrame(list(rows.values()), dtype=object)
    caption = "The first logged epoch at which the mean over seeds is below each threshold."
    return _shown(
        "Epochs to fall below",
        caption,
        wide[wide.metric == wide.metric.iloc[0]],
        "thresholds",
        len(wide),
        ["stage", "metric"],
    )


_MEANINGS = {
    "config": "A value for every setting. A run is one config, trained from one random start, its seed.",
    ERROR_ESTIMATE: "The worst field's rms error, over that field's variation. It comes from the equations alone.",
    "l2": "The relative L2 error against the reference solution, as the root mean square over the fields.",
    "l2_stacked": "One relative L2 error over all fields together.",
    "l2_<field>": "That field's relative L2 error against the reference solution.",
    "max_err_<field>": "That field's largest absolute error against the reference solution.",
    "val_loss": "The residuals on points that no run trains on. Near 1, the fields are no better than constants.",
    "loss": "The weighted sum of mean square residuals that training lowers.",
    "loss_<term>": "That term's mean square residual.",
    "failed": "Seeds that diverged or were lost.",
    "epoch": "One step of the optimiser.",
}


def glossary(selection: Selection, tables: Iterable[Shown]) -> dict[str, str]:
    """Of the names that the page uses."""
    columns = [str(name) for each in tables for name in each.table]
    used = [
        "config",
        "epoch",
        ERROR_ESTIMATE,
        selection.objective,
        *selection.headline_metrics,
        *columns,
        *selection.varied,
    ]
    known = _MEANINGS | {each.name: each.help.replace("`", "") for each in SETTINGS}
    found = dict.fromkeys(selection.sweep.own_metrics, "The problem's own metric.")
    for name in (re.sub("_(mean|std)$", "", name) for name in used):
        matches = (key for key in known if re.fullmatch(re.sub("<.*>", ".+", re.escape(key)), name))
        if name not in found and (key := name if name in known else next(matches, None)):
            found[key] = known[key]
    return found | (
        {"…_mean, …_std": "The mean and the standard deviation over a config's seeds."}
        if any(name.endswith("_mean") for name in columns)
        else {}
    )
