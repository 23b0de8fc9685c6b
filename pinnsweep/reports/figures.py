"""Chooses a report's figures, and saves them."""

import base64
import dataclasses
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from PIL import Image

from pinnsweep.reports import data_figures, field_figures, search_figures, training_figures
from pinnsweep.reports.drawing import STYLE, Plot
from pinnsweep.reports.formats import describe
from pinnsweep.reports.selection import Selection
from pinnsweep.store.ledger import MOST_CASES_SHOWN

_MOST_ESTIMATES, _PIXELS_PER_INCH = 40, 110


def save_figures(
    selection: Selection, estimated: pd.DataFrame | None, folder: Path, kinds: Sequence[str]
) -> list[dict[str, object]]:
    """Returns what the page shows of each."""
    with matplotlib.rc_context(STYLE):
        return list(_saved(_plots(selection, estimated), folder, kinds))


def _plots(selection: Selection, estimated: pd.DataFrame | None) -> Iterator[Plot]:
    if estimated is not None and estimated.unknown.nunique() < len(estimated) <= _MOST_ESTIMATES:
        yield training_figures.estimated(estimated)
    compared = selection.comparisons()
    for best, *_ in selection.cases[:MOST_CASES_SHOWN]:
        if not best.values:
            continue
        case = selection.case_of(best.config)
        results = [result for result in selection.results if selection.case_of(result.run.config) == case]
        searched = search_figures.searched_runs(selection, results)
        drawn = [
            data_figures.fit(selection, best),
            *field_figures.fields(selection, best),
            *(training_figures.curves(selection, each) for each in compared if each.case == case),
            *(
                search_figures.landscape(selection, searched, each)
                for each in selection.compared_metrics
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
        yield {"title": plot.title, "caption": plot.caption, "rows": _pieces(plot.figure, folder / f"{name}.png")}


def _pieces(figure: Figure, picture: Path) -> list[list[tuple[str, int]]]:
    """The picture, cut into its panels, which a narrow page sets one below another. Each has its width in pixels."""
    rows: dict[int, list[tuple[str, int]]] = {}
    with Image.open(picture) as image:
        scale = image.width / figure.bbox.width
        for row, box in _panels(figure):
            left, bottom, right, top = scale * np.array(box.padded(2).extents)
            edges = np.clip([left, image.height - top, right, image.height - bottom], 0, image.size * 2).round()
            image.crop(tuple(edges)).save(buffer := io.BytesIO(), "png")
            width = round(_PIXELS_PER_INCH * (edges[2] - edges[0]) / scale / figure.dpi)
            rows.setdefault(row, []).append((base64.b64encode(buffer.getvalue()).decode(), width))
    return list(rows.values())


def _panels(figure: Any) -> Iterator[tuple[int, Bbox]]:
    """Each with its row. A colour bar stays with its panel, and a subfigure stays whole."""
    if figure.subfigs:
        yield from ((0, each.bbox) for each in figure.subfigs)
        return
    bars = {axes: [each.colorbar.ax for each in axes.collections if each.colorbar] for axes in figure.axes}
    for axes in (axes for axes in bars if not any(axes in own for own in bars.values())):
        yield axes.get_subplotspec().rowspan.start, Bbox.union([each.get_tightbbox() for each in (axes, *bars[axes])])
