"""`reproduce`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pinnsweep.api.results import report
from pinnsweep.api.running import run
from pinnsweep.errors import SweepError, require_known, unknown_name
from pinnsweep.search.sweep import load_sweep
from pinnsweep.search.sweepfile import bundled_sweeps, parse_yaml_file
from pinnsweep.waiting import announced

# The short sweeps come first, so that most of the figures are there early.
PAPERS = {
    "afpinn": (
        "afpinn-compare-biot",
        "afpinn-compare-tpm",
        "afpinn-compare-burgers",
        "afpinn-collocation",
        "afpinn-biot",
    ),
    "tpinn": (
        "tpinn-slab",
        "tpinn-slab-inverse",
        "tpinn-conduction",
        "tpinn-conduction-inverse",
        "tpinn-sharing",
        "tpinn-burgers",
        "tpinn-burgers-inverse",
        "tpinn-exchanger",
        "tpinn-exchanger-developing",
        "tpinn-slab-genetic",
    ),
}


def sweeps_of(paper: str, overrides: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """Each sweep, checked, with those of the overrides that its problem has."""
    if paper not in PAPERS:
        raise unknown_name("paper", paper, PAPERS)
    sweeps = {name: parse_yaml_file(bundled_sweeps()[name]) for name in PAPERS[paper]}
    known = {name: ["seeds", "objective", *load_sweep(sweep).context.catalog] for name, sweep in sweeps.items()}
    valid = dict.fromkeys(key for keys in known.values() for key in keys)
    require_known("setting", overrides or (), valid)
    chosen = {name: {key: value for key, value in (overrides or {}).items() if key in known[name]} for name in sweeps}
    for name, sweep in sweeps.items():
        load_sweep(sweep, chosen[name])
    return chosen


def reproduce(
    paper: str,
    output: str | Path | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    store: str | Path = "mlruns",
    **options: Any,
) -> list[Path]:
    """Run all of a paper's sweeps, and write each one's report. The options are those of `run`."""
    pages, shown = [], options.get("progress", True)
    with announced("Checking the paper's sweeps", shown):
        sweeps = sweeps_of(paper, set)
    for name, overrides in sweeps.items():
        if failed := run(name, set=overrides, store=store, **options).statuses.get("failed"):
            raise SweepError(f"{failed} runs of {name} failed; running again retries them")
        with announced(f"Writing the report of {name}", shown):
            pages.append(report(name, Path(output or f"{paper}-report", name), store=store))
    return pages
