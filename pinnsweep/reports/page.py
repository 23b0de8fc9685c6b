"""Writes a report: one self-contained page, with its figures and tables as files beside it."""

import re
from collections import Counter
from pathlib import Path

import jinja2
import pandas as pd

from pinnsweep.reports import comparisons, tables
from pinnsweep.reports.agreement import warnings_about
from pinnsweep.reports.estimates import estimates
from pinnsweep.reports.formats import FORMATS, for_reading
from pinnsweep.reports.selection import Selection
from pinnsweep.reports.verdicts import is_solved, verdict
from pinnsweep.store.ledger import MOST_CASES_SHOWN

_BEST_ROWS = 30
_OURS = re.compile(
    r"(best|runs|improvement|estimates|thresholds)\.(csv|tex)"
    r"|(fields|slices|profile|functions|curves|estimates|progress|importance|landscape-\w+)(-\d+)?\.(png|pdf)"
)


def report_tables(selection: Selection) -> dict[str, pd.DataFrame]:
    found = {"best": tables.best(selection), "runs": tables.runs(selection)}
    if selection.has_variants:
        found["improvement"] = comparisons.improvement(selection)
    if selection.sweep.outline.unknowns:
        found["estimates"] = estimates(selection)
    return found | {"thresholds": comparisons.thresholds(selection)}


def write_report(selection: Selection, folder: Path, for_print: bool = True, with_figures: bool = True) -> list[str]:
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
    figures = None
    if with_figures:
        from pinnsweep.reports.figures import save_figures  # Matplotlib is slow to load

        figures = save_figures(
            selection, found.get("estimates"), folder / "figures", ["png", "pdf"] if for_print else ["png"]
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
        hidden_cases=max(0, len(selection.cases) - MOST_CASES_SHOWN),
        fixed={
            name: value
            for result in selection.results[:1]
            for name, value in result.run.config.items()
            if name not in selection.varied
        },
        tables={title: table for title, table in shown.items() if table is not None and len(table)},
        figures=figures,
        warnings=warnings,
        verdict=verdict(selection),
        is_solved=is_solved(selection),
        cell=for_reading,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return warnings


def _wide(thresholds: pd.DataFrame) -> pd.DataFrame:
    """A column for each variant, as in a paper."""
    labels = [name for name in thresholds if name not in ("variant", "epoch", "seeds", "failed")]
    rows: dict[tuple[object, ...], dict[str, object]] = {}
    for row in thresholds.to_dict("records"):
        wide = rows.setdefault(tuple(row[name] for name in labels), {name: row[name] for name in labels})
        wide[f"epoch: {row['variant']}"] = row["epoch"]
    return pd.DataFrame(list(rows.values()), dtype=object)
