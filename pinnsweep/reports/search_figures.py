"""Figures of the search: the landscape, its progress, and which settings matter."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from pinnsweep.reports.drawing import Plot, legend, log_axis, panels, plain, positive
from pinnsweep.reports.selection import Selection
from pinnsweep.settings import sortable, varying
from pinnsweep.store.ledger import Result
from pinnsweep.store.ranking import ConfigScore, config_scores, evened
from pinnsweep.store.record import Trait

_MOST_LEVELS, _MOST_AXES, _MARKED = 12, 5, 15
_FEWEST_FOR_A_LANDSCAPE, _FEWEST_CONFIGS = 5, 8  # the second for importances, and for the progress


@dataclass(frozen=True)
class _Axis:
    """A setting as a number to plot: its exponent, itself, or the position of a choice."""

    label: str
    positions: dict[Any, float]
    ticks: list[str]  # for choices

    @classmethod
    def of(cls, name: str, values: Sequence[Any]) -> "_Axis":
        levels = sorted(set(values), key=lambda value: sortable([value]))
        if not isinstance(levels[-1], str):
            if levels[0] > 0 and levels[-1] >= 10 * levels[0]:
                return cls(f"log$_{{10}}$ {name}", dict(zip(levels, np.log10(levels))), [])
            if len(levels) > _MOST_LEVELS:
                return cls(name, dict(zip(levels, levels)), [])
        ticks = [level if isinstance(level, str) else f"{level:.3g}" for level in levels]
        return cls(name, {level: index for index, level in enumerate(levels)}, ticks)

    @property
    def has_words(self) -> bool:
        return any(isinstance(level, str) for level in self.positions)

    def binned(self, values: Sequence[Any], bins: int) -> np.ndarray:
        positions = np.array([self.positions[value] for value in values], float)
        if len(self.positions) <= _MOST_LEVELS:
            return positions
        low, step = positions.min(), np.ptp(positions) / bins
        return low + step * (np.minimum((positions - low) // step, bins - 1) + 0.5)

    def mark(self, axis: Any, most: int = _MOST_LEVELS) -> None:
        axis.set_label_text(self.label)
        if self.ticks:
            step = math.ceil(len(self.ticks) / most)
            axis.set_ticks(range(0, len(self.ticks), step), self.ticks[::step])
        else:
            axis.set_major_locator(MaxNLocator(min(most, 5) - 1, steps=[1, 2, 5, 10]))


def searched_runs(selection: Selection, results: list[Result]) -> list[Result]:
    """Those of the largest grid, whose every pair of values was tried, or else of all searches."""
    grids = [
        stage.name for stage in selection.stages if Trait.EVERY_COMBINATION in stage.traits and len(stage.space) > 1
    ]
    searches = {stage.name for stage in selection.stages if stage.space and Trait.GENERATIONS not in stage.traits}
    finished = [result for result in results if result.status == "finished"]
    on_grid = max(([each for each in finished if name in each.stages] for name in grids), key=len, default=[])
    if len(varying(each.run.config for each in on_grid)) > 1:
        return on_grid
    return [result for result in finished if searches.intersection(result.stages)]


def landscape(selection: Selection, results: list[Result], metric: str) -> Plot | None:
    names = varying(result.run.config for result in results)[:_MOST_AXES]
    values = np.array([result.metrics.get(metric, np.nan) for result in results])
    is_log = not (values < 0).any()
    values = np.log10(positive(values)) if is_log else values
    configs = sorted(config_scores(results, selection.objective, selection.sweep.sign), key=ConfigScore.order)
    if len(configs) < _FEWEST_FOR_A_LANDSCAPE or not names or not np.isfinite(values).any():
        return None
    axes_of = {name: _Axis.of(name, [result.run.config[name] for result in results]) for name in names}
    bins = int(np.clip(len(results) ** 0.5 / 2, 2, 8))
    table = pd.DataFrame({name: axes_of[name].binned([r.run.config[name] for r in results], bins) for name in names})
    marked = [score.config for score in configs[: max(1, min(_MARKED, len(configs) // 8))]]
    title, label = f"Landscape of {metric}", f"log$_{{10}}$ {metric}" if is_log else metric
    if len(names) == 1:
        figure, ((axes,),) = panels(1, 1, 4.5, 3)
        axes.plot([axes_of[names[0]].positions[result.run.config[names[0]]] for result in results], values, ".")
        axes_of[names[0]].mark(axes.xaxis)
        axes.set_ylabel(label)
        return Plot(f"landscape-{metric}", title, "Each finished run of the search.", figure)
    side = len(names) - 1
    figure, _ = panels(1, 1, 2 * (0.85 * side + 2.6), 0.85 * side + 1.9)  # each half fits a narrow screen
    figure.clear()
    for half, extreme in zip(figure.subfigures(1, 2, squeeze=False)[0], ("min", "max")):
        maps = {
            pair: pd.Series(values).groupby([table[name] for name in pair]).agg(extreme)
            for pair in itertools.combinations(names, 2)
        }
        low, high = np.nanmin(pd.concat(maps.values())), np.nanmax(pd.concat(maps.values()))
        levels = MaxNLocator(14).tick_values(low, max(high, low + 1e-3))
        grid = half.subplots(side, side, sharex="col", sharey="row", squeeze=False)
        for (across, up), cells in maps.items():
            axes = grid[names.index(up) - 1, names.index(across)]
            image = _contours(axes, cells.unstack(0), levels, any(axes_of[name].has_words for name in (across, up)))
            if (extreme == "max") == (metric == selection.objective and selection.sweep.sign < 0):
                spots = ([axes_of[name].positions[config[name]] for config in marked] for name in (across, up))
                axes.plot(*spots, "x", color="red", markersize=5, clip_on=False)
            axes_of[across].mark(axes.xaxis, 2 + 5 // side)
            axes_of[up].mark(axes.yaxis, 3 + 5 // side)
            axes.label_outer()
        for index in zip(*np.triu_indices(side, 1)):
            grid[index].set_visible(False)
        half.colorbar(image, ax=grid, aspect=12 * side**0.7)
        half.suptitle(f"{extreme}imum of {label} over all else", fontsize=9)
    caption = f"The lowest and highest {metric} among the finished runs for each pair of settings. "
    return Plot(
        f"landscape-{metric}", title, caption + f"Crosses mark the best {len(marked)} of these configs.", figure
    )


def _contours(axes: Any, cells: pd.DataFrame, levels: Sequence[float], has_words: bool) -> Any:
    """Contours would hide the cells beside a gap, and invent values between words. Such maps are drawn cell by cell."""
    if not has_words and min(cells.shape) > 1 and cells.notna().all(axis=None):
        return axes.contourf(cells.columns, cells.index, cells, levels)
    return axes.pcolormesh(cells.columns, cells.index, cells, shading="nearest", vmin=levels[0], vmax=levels[-1])


def progress(selection: Selection, results: list[Result]) -> Plot | None:
    figure, ((axes,),) = panels(1, 1, 4.5, 3.2)
    means: list[float] = []
    for stage in (stage.name for stage in selection.stages):
        configs = config_scores([each for each in results if each.stages[0] == stage], selection.objective)
        own = [score.mean for score in configs if score.status == "finished" and score.values]
        if own:
            style = {"markersize": 3 if len(own) > 200 else 6, "rasterized": len(own) > 2000}
            axes.plot(len(means) + 1 + np.arange(len(own)), own, ".", label=plain(stage), **style)
        means += own
    if len(means) < _FEWEST_CONFIGS:
        return None
    lowest = selection.sweep.sign * np.minimum.accumulate(selection.sweep.sign * np.array(means))
    axes.plot(1 + np.arange(len(means)), lowest, "k", drawstyle="steps-post", linewidth=1, label="best so far")
    axes.set(xlabel="config", ylabel=f"mean {selection.objective}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if min(means) > 0:
        log_axis(axes)
    legend(axes, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return Plot("progress", "Search progress", "Each finished config, in the order in which it was proposed.", figure)


def importances(results: list[Result], objective: str) -> pd.Series:
    """Each setting's share of the variance in the objective, on a logarithmic scale, that a random forest explains."""
    configs = [each for each in config_scores(results, objective) if each.values]
    names = varying(each.config for each in configs)
    if len(configs) < _FEWEST_CONFIGS or len(names) < 2:
        return pd.Series()
    from sklearn.ensemble import ExtraTreesRegressor

    columns = {name: [each.config[name] for each in configs] for name in names}
    positions = {name: list(map(_Axis.of(name, values).positions.get, values)) for name, values in columns.items()}
    ranks = pd.DataFrame(positions).rank(method="dense")
    forest = ExtraTreesRegressor(48, random_state=0, max_depth=12).fit(
        ranks, evened(np.array([each.mean for each in configs]))
    )
    return pd.Series(forest.feature_importances_, names).sort_values()


def importance(selection: Selection, results: list[Result]) -> Plot | None:
    shares = importances(results, selection.objective)
    if shares.empty:
        return None
    figure, ((axes,),) = panels(1, 1, 4.5, 0.9 + 0.3 * len(shares))
    axes.bar_label(axes.barh(shares.index, shares), fmt="{:.0%}", padding=3)
    axes.set(xlabel=f"share of the variance in log {selection.objective}", xlim=(0, 1.1 * shares.max() + 0.05))
    axes.spines[["top", "right"]].set_visible(False)
    caption = "From a forest of randomised trees fitted to the finished configs. It holds for the searched ranges only."
    return Plot("importance", "Setting importances", caption, figure)
