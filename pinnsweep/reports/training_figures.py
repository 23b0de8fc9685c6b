"""Figures of the training: curves over the epochs, and estimates."""

import math

import numpy as np
import pandas as pd

from pinnsweep.reports.drawing import Plot, legend, log_axis, panels, plain, positive
from pinnsweep.reports.opening import interval_of
from pinnsweep.reports.selection import Comparison, Selection


def curves(selection: Selection, comparison: Comparison) -> Plot | None:
    metrics, ensembles = selection.headline_metrics, [each for each in comparison.ensembles if each.seeds]
    if all(len(each.epochs) < 3 for each in ensembles):
        return None
    figure, grid = panels(math.ceil(len(metrics) / 3), min(3, len(metrics)))
    for axes, metric in zip(grid.flat, metrics):
        for ensemble in ensembles:
            values, label = ensemble.metrics[metric], f"{plain(ensemble.name)} (n = {len(ensemble.seeds)})"
            (line,) = axes.plot(ensemble.epochs, positive(values.mean(0)), label=label, linewidth=1.5)
            band = positive(values.min(0)), positive(values.max(0))
            axes.fill_between(ensemble.epochs, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.set(xlabel="epoch", ylabel=metric)
        axes.margins(x=0)
        log_axis(axes)
    for axes in grid.flat[len(metrics) :]:
        axes.remove()
    legend(grid.flat[0])
    subject = f"the variants of the stage {comparison.stage}" if comparison.stage else "the best config of each stage"
    has_bands = any(len(each.seeds) > 1 for each in ensembles)
    caption = f"For {subject}" + (
        ": the mean over n seeds, and the band from the lowest to the highest." if has_bands else "."
    )
    return Plot("curves", "Training curves", caption, figure)


def estimated(table: pd.DataFrame) -> Plot:
    unknowns = list(table.unknown.unique())
    figure, grid = panels(1, len(unknowns))
    for axes, (name, rows) in zip(grid.flat, table.groupby("unknown", sort=False)):
        low, high = np.array([interval_of(row) for row in rows.to_dict("records")]).T
        labels = [
            plain(row.stage) + (f"\n{row.noise:.0%} noise" if "noise" in rows else "") for row in rows.itertuples()
        ]
        shown = rows["mean"].where(~np.isinf(high))  # what the data do not determine is left out
        axes.errorbar(range(len(rows)), shown, [shown - low, high - shown], fmt="o", capsize=3)
        if "truth" in rows and rows.truth.notna().any():
            axes.axhline(rows.truth.iloc[0], color="k", linestyle="--", linewidth=1)
        axes.set_xticks(range(len(rows)), labels)
        axes.set(ylabel=name, xlim=(-0.5, len(rows) - 0.5))
    return Plot(
        "estimates", "Estimates", "Means and 95% intervals, as in the table. A dashed line is the true value.", figure
    )
