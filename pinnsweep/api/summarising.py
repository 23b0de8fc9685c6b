"""What `run` leaves behind for people to read, in the store and from there in MLflow."""

import math
from typing import Any

from pinnsweep.errors import SweepError
from pinnsweep.reports.estimates import estimates
from pinnsweep.reports.formats import as_markdown, as_plain_markdown
from pinnsweep.reports.selection import Selection
from pinnsweep.reports.tables import best
from pinnsweep.reports.verdicts import verdict
from pinnsweep.store.ledger import MOST_CASES_SHOWN
from pinnsweep.store.summary import current_summary, folder_of, new_summary

__all__ = ["Selection", "best", "summarise"]


def summarise(selection: Selection, with_figures: bool, seconds: float = math.inf) -> list[str]:
    """Returns the warnings about the winners. Figures take seconds to draw, and are left out if those are not left."""
    ledger = selection.ledger
    with_figures &= seconds > 4 + 4 * min(len(selection.cases), MOST_CASES_SHOWN) + len(selection.results) / 500
    if (summary := current_summary(ledger)) and summary["has_figures"] >= with_figures:
        return summary["warnings"]
    if seconds < 1 + len(selection.results) / 2000:
        return ["the time limit left no room for the summary and its checks; `report` writes them"]
    from pinnsweep.reports.page import write_report

    tables = [*([estimates(selection)] if selection.sweep.outline.unknowns else []), best(selection, top=5)]
    note = "\n".join([as_plain_markdown(verdict(selection)) + "\n", *(as_markdown(each.head(10)) for each in tables)])
    index: dict[str, Any] = {"has_figures": with_figures, "table": note}
    try:
        with new_summary(ledger, index) as folder:
            index["warnings"] = warnings = write_report(selection, folder, for_print=False, with_figures=with_figures)
    except OSError as error:
        raise SweepError(f"cannot write {folder_of(ledger)}: {error.strerror}. Every run is stored") from error
    return warnings
