"""Chooses a report's figures, and saves them."""

import base64
import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import pandas as pd

from pinnsweep.reports import field_figures, search_figures, training_figures
from pinnsweep.reports.drawing import STYLE, Plot
from pinnsweep.reports.formats import describe
from pinnsweep.reports.selection import Selection
from pinnsweep.store.ledger import MOST_CASES_SHOWN

_MOST_ESTIMATES = 40


def save_figures(
    selection: Selection, estimated: pd.DataFrame | None, folder: Path, kinds: Sequence[str]
) -> list[dict[str, object]]:
    """Returns what the page shows of each."""
    with matplotlib.rc_context(STYLE):
        return list(_saved(_plots(selection, estimated), folder, kinds))


def _plots(selection: Selection, estimated: pd.DataFrame | None) -> Iterator[Plot]:
    if estimated is not None and 0 < len(estimated) <= _MOST_ESTIMATES:
        yield training_figures.estimated(estimated)
    compared = selection.comparisons()
    for best, *_ in selection.cases[:MOST_CASES_SHOWN]:
        if not best.values:
            continue
        case = selection.case_of(best.config)
        results = [result for result in selection.results if selection.case_of(result.run.config) == case]
        searched = search_figures.searched_runs(selection, results)
        drawn = [
            *field_figures.fields(selection, best),
            *(training_figures.curves(selection, each) for each in compared if each.case == case),
            *(
                search_figures.landscape(selection, searched, each)
                for each in [*selection.sweep.own_metrics.keys() & {selection.objective}, *selection.headline_metrics]
                if each != "loss" or each == selection.objective
            ),
            search_figures.progress(selection, results),
            search_figures.importance(selection, searched),
        ]
        for plot in filter(None, drawn):
            yield dataclasses.replace(plot, title=f"{plot.title} ({describe(case)})") if case else plot


def _saved(drawn: Iterator[Plot], folder: Path, kinds: Sequence[str]) -> Iterator[dict[str, object]]:
    counts: Counter[str] = Counter()
    for plot in drawn:
        counts[plot.name] += 1
        name = re.sub(r"[^\w-]", "", plot.name) + (f"-{counts[plot.name]}" if counts[plot.name] > 1 else "")
        for kind in kinds:
            plot.figure.savefig(folder / f"{name}.{kind}", dpi=150 * len(kinds))
            plot.figure.set_layout_engine("none")  # laying it out once is enough
        image = base64.b64encode((folder / f"{name}.png").read_bytes()).decode()
        yield {
            "title": plot.title,
            "caption": plot.caption,
            "png": image,
            "width": round(110 * plot.figure.get_figwidth()),
        }
