"""The figure of an inverse problem's measurements, with the fit and the misfit."""

from typing import Any

import numpy as np

from pinnsweep.models.model import Model
from pinnsweep.problems.formulation import Case
from pinnsweep.reports.drawing import Plot, panels, plain
from pinnsweep.reports.selection import Selection
from pinnsweep.store.ranking import ConfigScore

_MOST_SERIES = 6


def fit(selection: Selection, best: ConfigScore) -> Plot | None:
    run = best.best_run(selection.objective).run
    model, data = selection.ledger.model(run), selection.ledger.observations(Case.of(run.config, run.seed))
    if not (names := [name for name in data if name in model.quantities]):
        return None
    figure, grid = panels(len(names), 2, 3.6, 2.6)
    for (panel, misfit), name in zip(grid, names):
        is_measured = np.isfinite(data[name])
        points, measured = {axis: data[axis][is_measured] for axis in model.outline.domain}, data[name][is_measured]
        _draw(panel, misfit, model, name, points, measured)
        misses = measured - model(name, **points)[name]
        misfit.axhline(0, color="k", linewidth=0.6)
        misfit.set(ylabel=f"measured less fitted {name}", title=f"misfit: rms {np.sqrt(np.mean(misses**2)):.2g}")
    caption = "The measurements and the best run. A good fit leaves a misfit with no pattern, as large as the noise."
    return Plot("fit", "Data and fit", caption, figure)


def _draw(
    panel: Any, misfit: Any, model: Model, name: str, points: dict[str, np.ndarray], measured: np.ndarray
) -> None:
    """Along one coordinate, with a curve for each sensor; or if the points are scattered, against the fitted value."""
    fitted, along = model(name, **points)[name], max(points, key=lambda axis: len(set(points[axis])))
    others = [axis for axis in points if axis != along]
    series, members = np.unique(
        np.array([np.zeros(len(measured)), *map(points.get, others)]), axis=1, return_inverse=True
    )
    style = {"markersize": 4 if len(measured) < 200 else 1.5, "rasterized": len(measured) > 2000}
    if series.shape[1] > _MOST_SERIES:
        panel.plot(fitted, measured, "o", **style)
        panel.axline((fitted[0], fitted[0]), slope=1, color="k", linewidth=0.6)
        misfit.plot(fitted, measured - fitted, "o", **style)
        panel.set(xlabel=f"fitted {name}", ylabel=f"measured {name}")
        misfit.set(xlabel=f"fitted {name}")
        return
    line = np.linspace(*model.outline.domain[along], 400)
    for number, (_, *place) in enumerate(series.T):
        own, held, colour = members == number, dict(zip(others, place)), f"C{number}"
        label = plain(", ".join(f"{axis} = {value:.3g}" for axis, value in held.items()))
        panel.plot(line, model(name, **held, **{along: line})[name], colour, linewidth=1, label=label or "fit")
        panel.plot(points[along][own], measured[own], "o", color=colour, label=None if label else "measured", **style)
        misfit.plot(points[along][own], (measured - fitted)[own], "o", color=colour, **style)
    panel.legend()
    panel.set(xlabel=along, ylabel=name)
    misfit.set(xlabel=along)
