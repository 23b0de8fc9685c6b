"""What `run` leaves behind for people to read, in the store and from there in MLflow."""

from pinnsweep.errors import SweepError
from pinnsweep.reports.formats import as_markdown
from pinnsweep.reports.selection import Selection
from pinnsweep.reports.tables import best
from pinnsweep.store.summary import current_summary, folder_of, new_summary, remove_stale_summary

__all__ = ["Selection", "best", "summarise"]


def summarise(selection: Selection, seconds: float) -> list[str]:
    """Returns the warnings about the winners. If the time will not do, the sweep is left without a summary."""
    ledger = selection.ledger
    if summary := current_summary(ledger):
        return summary["warnings"]
    remove_stale_summary(ledger)
    if seconds < 4 + 4 * min(len(selection.cases), 12) + len(selection.results) / 500:
        return ["the time limit left no room for the summary and its checks; `report` writes them"]
    from pinnsweep.reports.page import write_report

    winner = selection.cases[0][0] if len(selection.cases) == 1 else None
    index = {
        "table": as_markdown(best(selection, top=5).head(20)),
        "metrics": {f"best_{selection.objective}": winner.mean} if winner else {},
        "params": {name: winner.config[name] for name in selection.varied} if winner else {},
    }
    try:
        with new_summary(ledger, index) as folder:
            index["warnings"] = warnings = write_report(selection, folder, for_print=False)
    except OSError as error:
        raise SweepError(f"cannot write {folder_of(ledger)}: {error.strerror}. Every run is stored") from error
    return warnings
