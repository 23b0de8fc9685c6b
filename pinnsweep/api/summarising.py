"""What `run` leaves behind for people to read, in the store and from there in MLflow."""

import math

from pinnsweep.errors import SweepError
from pinnsweep.reports.formats import as_markdown
from pinnsweep.reports.selection import Selection
from pinnsweep.reports.tables import best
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

    winner = selection.cases[0][0] if len(selection.cases) == 1 else None
    index = {
        "has_figures": with_figures,
        "table": as_markdown(best(selection, top=5).head(20)),
        "metrics": {f"best_{selection.objective}": winner.mean} if winner else {},
        "params": {name: winner.config[name] for name in selection.varied} if winner else {},
    }
    try:
        with new_summary(ledger, index) as folder:
            index["warnings"] = warnings = write_report(selection, folder, for_print=False, with_figures=with_figures)
    except OSError as error:
        raise SweepError(f"cannot write {folder_of(ledger)}: {error.strerror}. Every run is stored") from error
    return warnings
