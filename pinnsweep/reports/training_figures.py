"""Figures of what was trained: fields, and curves over the epochs."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pinnsweep.geometry.place import scoring_grid
from pinnsweep.problems.formulation import Case
from pinnsweep.reports.drawing import Plot, legend, log_axis, panels, plain, positive
from pinnsweep.reports.formats import describe
from pinnsweep.reports.selection import Comparison, Selection
from pinnsweep.store.ranking import ConfigScore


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


def fields(selection: Selection, best: ConfigScore) -> Iterator[Plot]:
    """Shows a typical run, not the luckiest."""
    usable = [each for each in best.results if each.metrics.get(selection.objective) in best.values]
    result = min(usable, key=lambda each: abs(each.metrics[selection.objective] - best.mean))
    model = selection.ledger.model(result.run)
    domain = model.outline.domain
    points = scoring_grid(domain.box.bounds)
    shape = (round(points.shape[1] ** (1 / len(domain))),) * len(domain)
    grids = dict(zip(domain, points)) | selection.ledger.reference(Case.of(best.config))

    def cut(section: tuple[Any, ...]) -> tuple[dict[str, np.ndarray], ...]:
        """The coordinates, the network's values and the exact ones, on a section of the scoring grid."""
        parts = {name: values.reshape(shape)[section] for name, values in grids.items()}
        coordinates = {name: parts.pop(name) for name in domain}
        return (
            coordinates,
            model(*dict.fromkeys([*model.outline.fields, *(parts.keys() & set(model.quantities))]), **coordinates),
            parts,
        )

    # Beyond two coordinates: the first two, halfway along the others.
    middle = [shape[0] // 2] * len(domain)
    coordinates, predicted, exact = cut((*[slice(None)] * min(2, len(domain)), *middle[2:]))
    predicted = {name: predicted[name] for name in model.quantities if name in predicted}
    figure, grid = panels(len(predicted), 1 + bool(exact) * min(2, len(domain)), 3.1 if exact else 5.5, 2.5)
    for row, (name, values) in zip(grid, predicted.items()):
        draw = _lines if len(domain) == 1 else functools.partial(_maps, time=domain.time)
        draw(row, coordinates, name, values, exact.get(name))
    held = {name: float(values.flat[0]) for name, values in list(coordinates.items())[2:]}
    chosen = describe({name: best.config[name] for name in selection.varied} | {"seed": result.run.seed} | held)
    score = f"{selection.objective} = {result.metrics[selection.objective]:.3g}"
    yield Plot(
        "fields", "Fields", f"The run of the best config that is closest to its mean: {chosen}; {score}.", figure
    )
    if len(domain) > 1:
        # Along the first coordinate at the last time; in a steady problem, across the middle.
        names = list(domain)
        along = 1 if domain.time in (None, names[0]) else 0
        coordinates, predicted, exact = cut(
            tuple(
                slice(None) if axis == along else -1 if name == domain.time else middle[0]
                for axis, name in enumerate(names)
            )
        )
        figure, grid = panels(1, len(model.outline.fields))
        for axes, name in zip(grid.flat, model.outline.fields):
            _lines([axes], {names[along]: coordinates[names[along]]}, name, predicted[name], exact.get(name))
        held = {name: float(values[0]) for name, values in coordinates.items() if name != names[along]}
        yield Plot("profile", "Profile", f"The same run at {describe(held)}.", figure)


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


def _lines(
    row: Any, coordinates: dict[str, np.ndarray], field: str, values: np.ndarray, exact: np.ndarray | None
) -> None:
    ((name, x),) = coordinates.items()
    row[0].plot(x, values, label="network")
    row[0].set(xlabel=name, ylabel=field)
    if exact is not None:
        row[0].plot(x, exact, "k--", linewidth=1, label="reference")
        row[0].legend()
    for axes in row[1:]:
        if exact is None:
            axes.remove()
        else:
            axes.plot(x, abs(values - exact), color="C3")
            axes.set(xlabel=name, ylabel=f"absolute error of {field}")


def _maps(
    row: Any,
    coordinates: dict[str, np.ndarray],
    field: str,
    values: np.ndarray,
    exact: np.ndarray | None,
    time: str | None,
) -> None:
    across, up = list(coordinates)[:2]
    if up == time:  # time runs along the page
        across, up = up, across
    maps = {"network": values} | ({} if exact is None else {"reference": exact, "absolute error": abs(values - exact)})
    both = np.ma.masked_invalid([values, values if exact is None else exact])
    for axes, (title, shown) in zip(row, maps.items()):
        colours = (
            {"cmap": "magma", "vmin": 0} if title == "absolute error" else {"vmin": both.min(), "vmax": both.max()}
        )
        mesh = axes.pcolormesh(
            coordinates[across], coordinates[up], shown, shading="nearest", rasterized=True, **colours
        )
        axes.figure.colorbar(mesh, ax=axes).formatter.set_powerlimits((-2, 4))
        axes.set(xlabel=across, ylabel=up, title=f"{field}: {title}")
    for axes in row[len(maps) :]:
        axes.remove()
