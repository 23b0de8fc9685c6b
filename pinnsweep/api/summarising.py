"""What `run` leaves behind for people to read, in the store and from there in MLflow."""

import json
import shutil
from collections import Counter

import pandas as pd

from pinnsweep.reports import tables
from pinnsweep.reports.formats import as_markdown
from pinnsweep.reports.selection import Selection
from pinnsweep.tracking.keys import digest
from pinnsweep.tracking.ledger import SUMMARY_INDEX, Ledger


def summarise(ledger: Ledger) -> tuple[dict[str, int], pd.DataFrame]:
    """Returns the count of each status, and the best table."""
    selection = Selection(ledger)
    best, folder = tables.best(selection), ledger.folder / "summary"
    version = digest([ledger.plan.folder.name, [(each.run.key, each.status, each.epoch) for each in selection.results]])
    if ledger.summary().get("version") != version:
        from pinnsweep.reports.page import write_report

        shutil.rmtree(folder, ignore_errors=True)
        write_report(selection, folder, for_print=False)
        winner = selection.cases[0][0] if len(selection.cases) == 1 else None
        index = {
            "version": version,
            "table": as_markdown(tables.best(Selection(ledger, top=5)).head(20)),
            "metrics": {f"best_{selection.objective}": winner.mean} if winner else {},
            "params": {name: winner.config[name] for name in selection.varied} if winner else {},
        }
        (folder / SUMMARY_INDEX).write_text(json.dumps(index))  # last, so that it vouches for the rest
    return dict(Counter(result.status for result in selection.results)), best
