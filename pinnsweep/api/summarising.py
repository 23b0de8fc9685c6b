"""What `run` leaves behind for people to read, in the store and from there in MLflow."""

import json
import shutil

from pinnsweep.errors import SweepError
from pinnsweep.reports.formats import as_markdown
from pinnsweep.reports.selection import Selection
from pinnsweep.reports.tables import best
from pinnsweep.tracking.keys import digest
from pinnsweep.tracking.ledger import SUMMARY_INDEX

__all__ = ["Selection", "best", "summarise"]


def summarise(selection: Selection) -> list[str]:
    """Returns the warnings about the winners."""
    ledger, folder = selection.ledger, selection.ledger.folder / "summary"
    version = digest([ledger.plan.folder.name, [(each.run.key, each.status, each.epoch) for each in selection.results]])
    if ledger.summary().get("version") != version:
        from pinnsweep.reports.page import write_report

        shutil.rmtree(folder, ignore_errors=True)
        winner = selection.cases[0][0] if len(selection.cases) == 1 else None
        try:
            index = {
                "version": version,
                "warnings": write_report(selection, folder, for_print=False),
                "table": as_markdown(best(selection, top=5).head(20)),
                "metrics": {f"best_{selection.objective}": winner.mean} if winner else {},
                "params": {name: winner.config[name] for name in selection.varied} if winner else {},
            }
            (folder / SUMMARY_INDEX).write_text(json.dumps(index))  # last, so that it vouches for the rest
        except OSError as error:
            raise SweepError(f"cannot write {folder}: {error.strerror}. Every run is stored") from error
    return ledger.summary()["warnings"]
