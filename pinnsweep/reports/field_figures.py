"""Figures of a trained run's fields and unknown functions."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.tri import Triangulation

from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.meshing import figure_points, middle_of, section_points, shown_axes, simplices
from pinnsweep.models.model import Model
from pinnsweep.problems.formulation import Case
from pinnsweep.reports.drawing import Plot, keep_proportions, panels
from pinnsweep.reports.formats import describe
from pinnsweep.reports.selection import Selection
from pinnsweep.store.ranking import ConfigScore

Columns = Mapping[str, np.ndarray]

_SLICES, _SLICES_IN_TIME = (0.25, 0.5, 0.75), (0, 0.5, 1)


@dataclass(frozen=True)
class _Section:
    """Points of a domain that differ along one or two axes, and the exact values there."""

    domain: Domain
    axes: Sequence[int]
    points: np.ndarray
    exact: Columns = dataclasses.field(default_factory=dict)

    @property
    def held(self) -> dict[str, float]:
        return {name: float(self.points[axis, 0]) for axis, name in enumerate(self.domain) if axis not in self.axes}

    def where(self, axes: Sequence[int], held: Mapping[int, float]) -> "_Section":
        """The points that are nearest to the held values."""
        gaps = [abs(self.points[axis] - value) for axis, value in held.items()]
        kept = np.flatnonzero(np.all([np.ones(self.points.shape[1]), *(each == each.min() for each in gaps)], axis=0))
        kept = kept[np.lexsort(self.points[::-1, kept])]
        return _Section(self.domain, axes, self.points[:, kept], {name: own[kept] for name, own in self.exact.items()})

    def values(self, model: Model, names: Sequence[str]) -> Columns:
        return model(*names, **dict(zip(self.domain, self.points)))

    def draw(self, panel: Any, values: np.ndarray, title: str, **colours: Any) -> None:
        """As a map, with time along the page."""
        names = list(self.domain)
        across, up = self.axes[::-1] if names[self.axes[1]] == self.domain.time else self.axes
        if self.grid_rows:
            x, y, shown = (each.reshape(self.grid_rows, -1) for each in (self.points[across], self.points[up], values))
            mesh = panel.pcolormesh(x, y, shown, shading="nearest", rasterized=True, **colours)
        else:
            cells = self.cells[np.isfinite(values[self.cells]).all(1)]
            if not len(cells):
                return
            triangles = Triangulation(self.points[across], self.points[up], cells)
            mesh = panel.tripcolor(triangles, values, rasterized=True, **colours)
        if not self.domain.has_grid:
            keep_proportions(panel, self.domain, self.axes)
        panel.figure.colorbar(mesh, ax=panel).formatter.set_powerlimits((-2, 4))
        panel.set(xlabel=names[across], ylabel=names[up], title=title)

    @functools.cached_property
    def grid_rows(self) -> int:
        """0 unless its points form a grid."""
        rows, columns = (len(np.unique(self.points[axis])) for axis in self.axes)
        return rows * (rows * columns == self.points.shape[1])

    @functools.cached_property
    def cells(self) -> np.ndarray:
        return simplices(self.domain, self.points, self.axes)


def fields(selection: Selection, best: ConfigScore) -> Iterator[Plot]:
    result = best.best_run(selection.objective)
    model, exact = selection.ledger.model(result.run), selection.ledger.reference(Case.of(best.config))
    domain, outline = model.outline.domain, model.outline
    points = np.array([exact.pop(name) for name in domain]) if set(domain) <= set(exact) else figure_points(domain)
    whole, axes = _Section(domain, range(len(domain)), points, exact), shown_axes(domain, 2)
    section = whole.where(axes, middle_of(domain, axes))
    maps = [name for name, each in outline.functions.items() if len(each.ranges) > 1]
    names = [name for name in model.quantities if name in (*outline.fields, *maps, *exact)]
    across = 1 + len(axes) if exact else min(3, len(names))
    figure, grid = panels(
        len(names) if exact else math.ceil(len(names) / across), across, 3.1 if across > 1 else 4.5, 2.5
    )
    rows = grid if exact else grid.reshape(-1, 1)  # a panel or a few for each quantity
    for (unused,) in rows[len(names) :]:
        unused.remove()
    for row, (name, values) in zip(rows, section.values(model, names).items()):
        (_lines if len(axes) == 1 else _maps)(row, section, name, values, _natural_size(model, name))
    held, against = (
        f" at {describe(section.held)}" * bool(section.held),
        ", with the reference and the error" * bool(exact),
    )
    yield Plot("fields", "Fields", f"The best run (seed {result.run.seed}){held}{against}.", figure)
    if len(domain) > 2:
        yield _slices(model, axes)
    if len(domain) > 1 and domain.has_grid:
        yield _profile(model, whole)
    if outline.functions.keys() - maps:
        yield _functions(model, whole)


def _slices(model: Model, axes: Sequence[int]) -> Plot:
    domain, names = model.outline.domain, model.outline.fields
    (third,) = set(shown_axes(domain, 3)) - set(axes)
    name = list(domain)[third]
    places = np.interp(_SLICES_IN_TIME if name == domain.time else _SLICES, [0, 1], domain[name]).tolist()
    sections = [section_points(domain, middle_of(domain, axes) | {third: at}) for at in places]
    found = [_Section(domain, axes, points) for points in sections if points.shape[1] > 3]
    values, (figure, grid) = [each.values(model, names) for each in found], panels(len(names), len(found), 3.1, 2.5)
    for row, field in zip(grid, names):
        every = np.ma.masked_invalid(np.concatenate([each[field] for each in values]))
        for panel, section, own in zip(row, found, values):
            title = f"{field} at {name} = {section.held[name]:.3g}"
            section.draw(panel, own[field], title, vmin=every.min(), vmax=every.max())
    return Plot("slices", "Slices", f"The same run at several values of {name}.", figure)


def _profile(model: Model, whole: _Section) -> Plot:
    """Along the first coordinate at the last time; in a steady problem, across the middle."""
    domain, names = whole.domain, model.outline.fields
    along = 1 if domain.time in (None, next(iter(domain))) else 0
    held = middle_of(domain, [along]) | ({domain.time_axis: domain.times[1]} if domain.time else {})
    line, (figure, grid) = (
        whole.where([along], {axis: at for axis, at in held.items() if axis != along}),
        panels(1, len(names)),
    )
    for panel, (name, values) in zip(grid.flat, line.values(model, names).items()):
        _lines([panel], line, name, values, _natural_size(model, name))
    return Plot("profile", "Profile", f"The same run at {describe(line.held)}.", figure)


def _functions(model: Model, whole: _Section) -> Plot:
    functions = {name: each for name, each in model.outline.functions.items() if len(each.ranges) == 1}
    figure, grid = panels(1, len(functions), 4.5, 2.8)
    for panel, (name, function) in zip(grid.flat, functions.items()):
        ((axis, ends),) = function.ranges.items()
        at = {axis: np.linspace(*ends, 400)}
        panel.plot(at[axis], model.function(name, at), label="recovered")
        if model.estimate and name in model.estimate.bands:
            band = (model.function(name, at, side) for side in (-1, 1))
            panel.fill_between(at[axis], *band, alpha=0.2, linewidth=0, label="95% band")
        if name in whole.exact:
            places, rows = np.unique(whole.points[whole.domain.axis(axis)], return_index=True)
            panel.plot(places, whole.exact[name][rows], "k--", linewidth=1, label="reference")
        panel.set(xlabel=axis, ylabel=name)
        panel.legend()
    return Plot("functions", "Unknown functions", "The best run's, and how far the noise could move them.", figure)


def _natural_size(model: Model, name: str) -> float:
    """0 for an observable, whose own magnitude then stands in."""
    return model.scaling.spreads.get(name, 0.0)


def _limits(values: Any, exact: Any, size: float) -> tuple[float, float, bool]:
    """Also whether the quantity is flat. On an axis of its own range, its errors would then look like a shape."""
    both = np.ma.masked_invalid([values, values if exact is None else exact])
    low, high, size = both.min(), both.max(), size or float(abs(both).max())
    is_flat = bool(both.count()) and np.ma.ptp(both[1]) < 1e-3 * size
    margin = size / 10 * is_flat
    return low - margin, high + margin, is_flat


def _lines(row: Any, line: _Section, field: str, values: np.ndarray, size: float) -> None:
    name, x, exact = list(line.domain)[line.axes[0]], line.points[line.axes[0]], line.exact.get(field)
    row[0].plot(x, values, label="network")
    *ends, is_flat = _limits(values, exact, size)
    row[0].set(xlabel=name, ylabel=field, **({"ylim": ends} if is_flat else {}))
    if exact is not None:
        row[0].plot(x, exact, "k--", linewidth=1, label="reference")
        row[0].legend()
    for panel in row[1:]:
        if exact is None:
            panel.remove()
        else:
            panel.plot(x, abs(values - exact), color="C3")
            panel.set(xlabel=name, ylabel=f"absolute error of {field}", ylim=(0, None))


def _maps(row: Any, section: _Section, field: str, values: np.ndarray, size: float) -> None:
    exact = section.exact.get(field)
    maps = {"network": values} | ({} if exact is None else {"reference": exact, "absolute error": abs(values - exact)})
    low, high, _ = _limits(values, exact, size)
    for panel, (title, shown) in zip(row, maps.items()):
        colours = {"cmap": "magma", "vmin": 0} if title == "absolute error" else {"vmin": low, "vmax": high}
        section.draw(panel, shown, f"{field}: {title}", **colours)
    for panel in row[len(maps) :]:
        panel.remove()
