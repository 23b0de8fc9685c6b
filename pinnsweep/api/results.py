"""The verbs that read a store."""

import warnings
from collections import Counter
from pathlib import Path

import pandas as pd

from pinnsweep.errors import InputError, unknown_name
from pinnsweep.reports.tables import TABLES, Selection
from pinnsweep.tracking.ledger import STATUSES, Ledger
from pinnsweep.tracking.store import Store


def open_ledger(store: str | Path, name: str) -> Ledger:
    ledger = Store(store).read(name)
    if ledger.plan.damaged or (ledger.damaged and any(each.status == "unfinished" for each in ledger.results())):
        files = ", ".join(map(str, ledger.damaged))
        warnings.warn(f"{files}: damaged, and left out; run the sweep again to make up for it", stacklevel=3)
    return ledger


def table(
    name: str, kind: str = "best", *, stage: str | None = None, top: int | None = None, store: str | Path = "mlruns"
) -> pd.DataFrame:
    """A table of a sweep's results, best first. `top` keeps that many configs, or runs, of each case."""
    if kind not in TABLES:
        raise unknown_name("table", kind, TABLES)
    if top is not None and top < 1:
        raise InputError(f"top must be at least 1, got {top}")
    return TABLES[kind](Selection(open_ledger(store, name), stage, top))


def status(name: str | None = None, *, store: str | Path = "mlruns") -> pd.DataFrame:
    """A row for each stage of a sweep, or of every sweep in the store."""
    place, rows = Store(store), []
    for sweep in place.names() if name is None else [name]:
        ledger = open_ledger(store, sweep)
        objective, running = ledger.plan.sweep["objective"], place.is_running(sweep)
        for stage in ledger.plan.sweep["stages"]:
            selection = Selection(ledger, stage["name"])
            counts = Counter(result.status for result in selection.results)
            is_done = stage["name"] in ledger.plan.completed() and not counts["failed"] + counts["unfinished"]
            if not is_done:
                counts["unfinished"] += max(0, stage["runs"] - len(selection.results))
            cases = selection.cases()
            rows.append(
                [sweep, stage["name"], "done" if is_done else "running" if running else "stopped"]
                + [counts[each] for each in STATUSES]
                + [objective, cases[0][0].mean if len(cases) == 1 else float("nan")]
            )
    return pd.DataFrame(rows, columns=["sweep", "stage", "state", *STATUSES, "objective", "best"])
