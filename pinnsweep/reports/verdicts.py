"""Whether a sweep has solved its problem, and the settings that did it."""

import json
import math
import re

from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.reports.formats import describe
from pinnsweep.reports.selection import Selection
from pinnsweep.settings import AUTO, SETTINGS, Config
from pinnsweep.store.ranking import ConfigScore


def estimates_of_winners(selection: Selection) -> list[tuple[ConfigScore, ErrorEstimate | None]]:
    """For each case: that of the run which `predict` uses."""
    winners = (case[0] for case in selection.cases)
    return [(best, best.best_run(selection.objective).estimate if best.values else None) for best in winners]


def is_solved(selection: Selection) -> bool:
    found = [estimate for _, estimate in estimates_of_winners(selection)]
    return bool(found) and all(estimate and estimate.meets(selection.sweep.tolerance) for estimate in found)


def worst_estimate(selection: Selection) -> float:
    return max((estimate.worst for _, estimate in estimates_of_winners(selection) if estimate), default=math.nan)


def verdict(selection: Selection) -> str:
    """One line, which for several cases is that of the worst."""
    winners, tolerance = estimates_of_winners(selection), selection.sweep.tolerance
    if not (known := [(best, estimate) for best, estimate in winners if estimate]):
        has_run = any(best.status == "finished" for best, _ in winners)
        return "Not known to be solved: no error estimate was made." if has_run else "Not solved: no run has finished."
    best, worst = max(known, key=lambda pair: pair[1].badness)
    if len(winners) == 1:
        return worst.verdict(tolerance)
    solved, missing = sum(estimate.meets(tolerance) for _, estimate in known), len(winners) - len(known)
    others = f", and {missing} have no estimate" if missing else ""
    case = describe(selection.case_of(best.config))
    return f"{solved} of {len(winners)} cases are solved{others}. The worst is {case}. {worst.verdict(tolerance)}"


def winning_settings(selection: Selection) -> list[str]:
    """For each case that has a winner: a line for a sweep file, with whatever is not the default."""
    defaults = {each.name: each.default for each in SETTINGS} | dict(selection.sweep.defaults)
    configs = (best.config for best, *_ in selection.cases if best.values)
    return [_as_settings({name: selection.setting(each, name) for name in each}, defaults) for each in configs]


def _as_settings(config: Config, defaults: Config) -> str:
    def spelt(value: object) -> str:
        return (
            value
            if isinstance(value, str) and re.fullmatch(r"[a-z][\w./:-]*\w", value, re.IGNORECASE)
            else json.dumps(value)
        )

    changed = (
        f"{name}: {spelt(value)}" for name, value in config.items() if value not in (None, defaults.get(name, AUTO))
    )
    return f"settings: {{{', '.join(changed)}}}"
