"""The verbs that read a store."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pinnsweep.errors import InputError, require_known, unknown_name
from pinnsweep.reports import comparisons, tables
from pinnsweep.reports.estimates import estimates
from pinnsweep.reports.selection import Selection
from pinnsweep.store.folder import Store
from pinnsweep.store.ledger import STATUSES, Ledger

# Each with the options that it takes.
_TABLES: dict[str, tuple[Callable[..., pd.DataFrame], tuple[str, ...]]] = {
    "best": (tables.best, ("top",)),
    "runs": (tables.runs, ("top",)),
    "history": (tables.history, ("top",)),
    "improvement": (comparisons.improvement, ("metrics",)),
    "estimates": (estimates, ()),
    "thresholds": (comparisons.thresholds, ("metrics", "below")),
}


def open_ledger(store: str | Path, name: str) -> Ledger:
    ledger = Store(store).read(name)
    if ledger.plan.damaged or (ledger.damaged and any(each.status == "unfinished" for each in ledger.results())):
        files = ", ".join(map(str, ledger.damaged))
        warnings.warn(f"{files}: damaged, and left out; run the sweep again to make up for it", stacklevel=3)
    return ledger


def table(
    name: str,
    kind: str = "best",
    *,
    stage: str | None = None,
    top: int | None = None,
    metrics: Sequence[str] = (),
    below: Sequence[float] = (),
    store: str | Path = "mlruns",
) -> pd.DataFrame:
    """A table of a sweep's results.

    `top` keeps the best configs, or runs, of each case. `metrics` are those that `improvement` and
    `thresholds` cover, and `below` the values of `thresholds`.
    """
    if kind not in _TABLES:
        raise unknown_name("table", kind, _TABLES)
    if top is not None and top < 1:
        raise InputError(f"top must be at least 1, got {top}")
    build, accepted = _TABLES[kind]
    given: dict[str, Any] = {
        option: value for option, value in {"top": top, "metrics": metrics, "below": below}.items() if value
    }
    if misplaced := given.keys() - set(accepted):
        raise InputError(f"the table `{kind}` has no option `{min(misplaced)}`")
    selection = Selection(open_ledger(store, name), stage)
    require_known(
        "metric", metrics, [*selection.sweep.metrics, *(selection.sweep.own_metrics if kind == "improvement" else ())]
    )
    return build(selection, **given)


def report(name: str, output: str | Path | None = None, *, store: str | Path = "mlruns") -> Path:
    """Write report.html, figures as PNG and PDF, tables as CSV and LaTeX, and the best model. Returns the page."""
    from pinnsweep.reports.page import write_report  # Matplotlib is slow to load

    selection, folder = Selection(open_ledger(store, name)), Path(output or f"{name}-report")
    try:
        write_report(selection, folder)
    except OSError as error:
        raise InputError(f"cannot write the report to {folder}: {error.strerror}") from None
    return folder / "report.html"


def status(name: str | None = None, *, store: str | Path = "mlruns") -> pd.DataFrame:
    """A row for each stage of a sweep, or of every sweep in the store."""
    place, rows = Store(store), []
    for sweep in place.names() if name is None else [name]:
        ledger = open_ledger(store, sweep)
        objective, running = ledger.plan.sweep.objective, place.is_running(sweep)
        for stage in ledger.plan.sweep.stages:
            selection = Selection(ledger, stage.name)
            counts = Counter(result.status for result in selection.results)
            is_done = stage.name in ledger.plan.completed() and not counts["failed"] + counts["unfinished"]
            if not is_done:
                counts["unfinished"] += max(0, stage.runs - len(selection.results))
            cases = selection.cases
            rows.append(
                [sweep, stage.name, "done" if is_done else "running" if running else "stopped"]
                + [counts[each] for each in STATUSES]
                + [objective, cases[0][0].mean if len(cases) == 1 else float("nan")]
            )
    return pd.DataFrame(rows, columns=["sweep", "stage", "state", *STATUSES, "objective", "best"])
