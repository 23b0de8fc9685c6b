"""Writes a report: one self-contained page, with its figures and tables as files beside it."""

import base64
import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd

from pinnsweep.reports import comparisons, search_figures, tables, training_figures
from pinnsweep.reports.agreement import warnings_about
from pinnsweep.reports.drawing import STYLE, Plot
from pinnsweep.reports.estimates import estimates
from pinnsweep.reports.formats import FORMATS, describe, for_reading
from pinnsweep.reports.selection import Selection

_MOST_CASES = 12
_BEST_ROWS = 30
_MOST_ESTIMATES = 40
_OURS = re.compile(
    r"(best|runs|improvement|estimates|thresholds)\.(csv|tex)"
    r"|(fields|profile|curves|estimates|progress|importance|landscape-\w+)(-\d+)?\.(png|pdf)"
)


def plots(selection: Selection, estimated: pd.DataFrame | None) -> Iterator[Plot]:
    if estimated is not None and 0 < len(estimated) <= _MOST_ESTIMATES:
        yield training_figures.estimated(estimated)
    compared = selection.comparisons()
    for best, *_ in selection.cases[:_MOST_CASES]:
        if not best.values:
            continue
        case = selection.case_of(best.config)
        results = [result for result in selection.results if selection.case_of(result.run.config) == case]
        searched = search_figures.searched_runs(selection, results)
        drawn = [
            *training_figures.fields(selection, best),
            *(training_figures.curves(selection, each) for each in compared if each.case == case),
            *(
                search_figures.landscape(selection, searched, each)
                for each in selection.headline_metrics
                if each != "loss" or each == selection.objective
            ),
            search_figures.progress(selection, results),
            search_figures.importance(selection, searched),
        ]
        for plot in filter(None, drawn):
            yield dataclasses.replace(plot, title=f"{plot.title} ({describe(case)})") if case else plot


def report_tables(selection: Selection) -> dict[str, pd.DataFrame]:
    found = {"best": tables.best(selection), "runs": tables.runs(selection)}
    if selection.has_variants:
        found["improvement"] = comparisons.improvement(selection)
    if selection.sweep.outline.unknowns:
        found["estimates"] = estimates(selection)
    return found | {"thresholds": comparisons.thresholds(selection)}


def write_report(selection: Selection, folder: Path, for_print: bool = True) -> list[str]:
    """`for_print` adds PDF figures and LaTeX tables, and doubles the resolution. Returns the page's warnings."""
    for part in ("figures", "tables"):
        (folder / part).mkdir(parents=True, exist_ok=True)
        for path in (path for path in (folder / part).iterdir() if _OURS.fullmatch(path.name)):
            path.unlink()  # or an earlier report's would pass for this one's
    found = report_tables(selection)
    leading = tables.best(selection, _BEST_ROWS)
    warnings = list(warnings_about(selection))
    for name, table in found.items():
        (folder / f"tables/{name}.csv").write_text(FORMATS["csv"](table), encoding="utf-8")
        if for_print and name != "runs":
            (folder / f"tables/{name}.tex").write_text(
                FORMATS["latex"](leading if name == "best" else table), encoding="utf-8"
            )
    with matplotlib.rc_context(STYLE):
        figures = list(
            _saved(
                plots(selection, found.get("estimates")), folder / "figures", ["png", "pdf"] if for_print else ["png"]
            )
        )
    if selection.cases and (best := selection.cases[0][0]).values:
        selection.ledger.model(best.best_run(selection.objective).run).save(folder / "best_model.npz")
    shown = {
        "Estimates": found.get("estimates"),
        "Best configs": leading,
        "Improvement (%)": found.get("improvement"),
        "Epochs to fall below": _wide(found["thresholds"]),
    }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).render(
        sweep=selection.sweep,
        statuses=Counter(result.status for result in selection.results),
        hidden_cases=max(0, len(selection.cases) - _MOST_CASES),
        fixed={
            name: value
            for result in selection.results[:1]
            for name, value in result.run.config.items()
            if name not in selection.varied
        },
        tables={title: table for title, table in shown.items() if table is not None and len(table)},
        figures=figures,
        warnings=warnings,
        cell=for_reading,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return warnings


def _saved(drawn: Iterator[Plot], folder: Path, kinds: Sequence[str]) -> Iterator[dict[str, object]]:
    counts: Counter[str] = Counter()
    for plot in drawn:
        counts[plot.name] += 1
        name = re.sub(r"[^\w-]", "", plot.name) + (f"-{counts[plot.name]}" if counts[plot.name] > 1 else "")
        for kind in kinds:
            plot.figure.savefig(folder / f"{name}.{kind}", dpi=150 * len(kinds))
            plot.figure.set_layout_engine("none")  # laying it out once is enough
        image = base64.b64encode((folder / f"{name}.png").read_bytes()).decode()
        yield {
            "title": plot.title,
            "caption": plot.caption,
            "png": image,
            "width": round(110 * plot.figure.get_figwidth()),
        }


def _wide(thresholds: pd.DataFrame) -> pd.DataFrame:
    """A column for each variant, as in a paper."""
    labels = [name for name in thresholds if name not in ("variant", "epoch", "seeds", "failed")]
    rows: dict[tuple[object, ...], dict[str, object]] = {}
    for row in thresholds.to_dict("records"):
        wide = rows.setdefault(tuple(row[name] for name in labels), {name: row[name] for name in labels})
        wide[f"epoch: {row['variant']}"] = row["epoch"]
    return pd.DataFrame(list(rows.values()), dtype=object)
