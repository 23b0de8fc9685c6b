"""Writes a report: one self-contained page, with its figures and tables as files beside it."""

import base64
import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import jinja2
import pandas as pd

from pinnsweep.reports import comparisons, opening, tables
from pinnsweep.reports.agreement import warnings_about
from pinnsweep.reports.estimates import estimates
from pinnsweep.reports.formats import FORMATS, for_reading
from pinnsweep.reports.page_tables import glossary, shown_tables
from pinnsweep.reports.selection import Selection
from pinnsweep.reports.verdicts import is_solved, verdict, winning_settings
from pinnsweep.store.ledger import MOST_CASES_SHOWN

_BEST_ROWS, _PAGE_WIDTH = 30, 1190
# MLflow shows the page in a sandbox, where a link within it leads nowhere.
_SCRIPT = """for (const link of document.querySelectorAll("nav a")) link.onclick = () => {
  document.querySelector(link.getAttribute("href")).scrollIntoView();
  return false;
};"""
_OURS = re.compile(
    r"(best|runs|improvement|estimates|thresholds)\.(csv|tex)"
    r"|(fit|fields|slices|profile|functions|curves|estimates|progress|importance|landscape-\w+)(-\d+)?\.(png|pdf)"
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
    (folder / "report.html").write_text(_page(selection, found, figures, warnings), encoding="utf-8")
    return warnings


def _page(selection: Selection, found: Mapping[str, pd.DataFrame], figures: object, warnings: list[str]) -> str:
    shown, sweep = list(shown_tables(selection, found)), selection.sweep
    sentences = itertools.islice(opening.winners(selection), MOST_CASES_SHOWN)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).render(
        sweep=sweep,
        date=opening.date(selection),
        verdict=verdict(selection),
        is_solved=is_solved(selection),
        warnings=warnings,
        in_words=list(opening.in_words(selection)),
        equations=list(opening.equations(selection)),
        notation=opening.notation(selection),
        quoted=list(opening.quoted(selection, found["estimates"])) if "estimates" in found else [],
        winners=list(zip(sentences, winning_settings(selection))),
        statuses=Counter(result.status for result in selection.results),
        hidden_cases=max(0, len(selection.cases) - MOST_CASES_SHOWN),
        tables=shown,
        figures=figures,
        glossary=glossary(selection, shown),
        fixed={
            name: value
            for each in selection.results[:1]
            for name, value in each.run.config.items()
            if name not in selection.varied
        },
        cell=for_reading,
        least_width=_least_width,
        script=_SCRIPT,
        script_digest=base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
    )


def _least_width(table: pd.DataFrame) -> int:
    """Of a window that holds it, in pixels. Long texts wrap."""
    texts = ([str(name), *map(for_reading, column)] for name, column in table.items())
    width = 40 + sum(20 + 9 * min(20, max(map(len, each))) for each in texts)
    return width if width <= _PAGE_WIDTH else 10**6
