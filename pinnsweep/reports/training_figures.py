"""Figures of what was trained: fields, and curves over the epochs."""

import math
from typing import Any

import numpy as np

from pinnsweep.problems.geometry import scoring_grid
from pinnsweep.reports.drawing import Plot, describe, legend, log_axis, panels, plain, positive
from pinnsweep.reports.selection import Comparison, Selection
from pinnsweep.tracking.ranking import Standing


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


def fields(selection: Selection, best: Standing) -> Plot:
    """Shows a typical run, not the luckiest."""
    usable = [each for each in best.results if each.metrics.get(selection.objective) in best.values]
    result = min(usable, key=lambda each: abs(each.metrics[selection.objective] - best.mean))
    domain = selection.sweep["domain"]
    points = scoring_grid(tuple(domain.values()))
    shape = (round(points.shape[1] ** (1 / len(domain))),) * len(domain)
    # Beyond two coordinates: the first two, halfway along the others.
    section = (*[slice(None)] * min(2, len(domain)), *[shape[0] // 2] * (len(domain) - 2))
    coordinates = {name: values.reshape(shape)[section] for name, values in zip(domain, points)}
    predicted, reference = selection.model(result)(**coordinates), selection.ledger.reference(best.config)
    exact = {name: values.reshape(shape)[section] for name, values in reference.items()}
    figure, grid = panels(len(predicted), 1 + bool(exact) * min(2, len(domain)), 3.1, 2.5)
    for row, (field, values) in zip(grid, predicted.items()):
        (_lines if len(domain) == 1 else _maps)(row, coordinates, field, values, exact.get(field))
    held = {name: float(values.flat[0]) for name, values in list(coordinates.items())[2:]}
    chosen = describe({name: best.config[name] for name in selection.varied} | {"seed": result.run.seed} | held)
    score = f"{selection.objective} = {result.metrics[selection.objective]:.3g}"
    return Plot(
        "fields", "Fields", f"The run of the best config that is closest to its mean: {chosen}; {score}.", figure
    )


def _lines(
    row: Any, coordinates: dict[str, np.ndarray], field: str, values: np.ndarray, exact: np.ndarray | None
) -> None:
    ((name, x),) = coordinates.items()
    row[0].plot(x, values, label="network")
    row[0].set(xlabel=name, ylabel=field)
    if exact is not None:
        row[0].plot(x, exact, "k--", linewidth=1, label="reference")
        row[0].legend()
        row[1].plot(x, abs(values - exact), color="C3")
        row[1].set(xlabel=name, ylabel=f"absolute error of {field}")
    elif len(row) > 1:
        row[1].remove()


def _maps(
    row: Any, coordinates: dict[str, np.ndarray], field: str, values: np.ndarray, exact: np.ndarray | None
) -> None:
    across, up = list(coordinates)[:2]
    if up == "t":  # time runs along the page
        across, up = up, across
    maps = {"network": values} | ({} if exact is None else {"reference": exact, "absolute error": abs(values - exact)})
    both = np.ma.masked_invalid([values, values if exact is None else exact])
    for axes, (title, shown) in zip(row, maps.items()):
        colours = (
            {"cmap": "magma", "vmin": 0} if title == "absolute error" else {"vmin": both.min(), "vmax": both.max()}
        )
        mesh = axes.pcolormesh(
            coordinates[across], coordinates[up], shown, shading="gouraud", rasterized=True, **colours
        )
        axes.figure.colorbar(mesh, ax=axes).formatter.set_powerlimits((-2, 4))
        axes.set(xlabel=across, ylabel=up, title=f"{field}: {title}")
    for axes in row[len(maps) :]:
        axes.remove()
