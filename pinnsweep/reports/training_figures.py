"""Figures of the training: curves over the epochs, and estimates."""

import math

import numpy as np
import pandas as pd

from pinnsweep.reports.drawing import Plot, legend, log_axis, panels, plain, positive
from pinnsweep.reports.selection import Comparison, Selection


def curves(selection: Selection, comparison: Comparison) -> Plot:
    metrics, ensembles = selection.headline_metrics, [each for each in comparison.ensembles if each.seeds]
    figure, grid = panels(math.ceil(len(metrics) / 2), min(2, len(metrics)))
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
    caption = f"The mean over finished seeds, and the band from the lowest to the highest, for {subject}."
    return Plot("curves", "Training curves", caption, figure)


def estimated(table: pd.DataFrame) -> Plot:
    unknowns = list(table.unknown.unique())
    figure, grid = panels(1, len(unknowns))
    for axes, (name, rows) in zip(grid.flat, table.groupby("unknown", sort=False)):
        low, high = (
            rows.get(f"noise_ci_{end}", rows[f"ci_{end}"]).fillna(rows[f"ci_{end}"]) for end in ("low", "high")
        )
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
