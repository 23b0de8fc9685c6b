"""What `check` draws: the domain, its named boundaries, and where each term holds."""

import math
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from pinnsweep.geometry.layout import is_in_space
from pinnsweep.geometry.meshing import shown_axes
from pinnsweep.geometry.place import Place
from pinnsweep.losses.groups import training_groups
from pinnsweep.problems.formulation import Formulation
from pinnsweep.reports.drawing import STYLE, keep_proportions, plain
from pinnsweep.settings import Config

_PANELS_ACROSS, _OUTLINE_POINTS, _MOST_POINTS = 3, 1500, 5000


def save_domain_figure(formulation: Formulation, config: Config, seed: int, path: Path) -> None:
    """Beyond three coordinates in space, or two with time, the points are projected."""
    domain, terms = formulation.outline.domain, _points_of_terms(formulation, config, seed)
    axes = shown_axes(domain, 3 if len(formulation.space) > 2 else 2)
    outlines, count = _outlines(formulation), 1 + len(terms)
    across, down = min(count, _PANELS_ACROSS), math.ceil(count / _PANELS_ACROSS)

    def scatter(panel: Any, points: np.ndarray, **style: Any) -> Any:
        rows = [*points[axes], np.zeros(points.shape[1])][: max(2, len(axes))]
        return panel.scatter(*rows, linewidths=0, rasterized=True, **style)

    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(3.8 * across, (3.4 if len(axes) > 1 else 1.6) * down), layout="constrained")
        kind = {"projection": "3d"} if len(axes) == 3 else {}
        first, *others = panels = [figure.add_subplot(down, across, 1 + index, **kind) for index in range(count)]
        scatter(first, domain.everywhere.even_points(_MOST_POINTS), s=3, color="0.88")
        marks = [scatter(first, points, s=4 if len(axes) > 1 else 30) for points in outlines.values()]
        first.set_title("The domain and its boundaries")
        if marks:
            first.legend(marks, [f" {plain(name)}" for name in outlines], markerscale=2, frameon=True)
        for panel, (name, points) in zip(others, terms.items()):
            for outline in outlines.values():
                scatter(panel, outline, s=1, color="0.8")
            scatter(panel, points[:, :_MOST_POINTS], s=5 if points.shape[1] > 20 else 30, color="C3")
            panel.set_title(f"{name}: {points.shape[1]:,} points")
        for panel in panels:
            panel.set(**{f"{letter}label": list(domain)[axis] for letter, axis in zip("xyz", axes)})
            if len(axes) > 1:
                keep_proportions(panel, domain, axes)
            else:
                panel.set_yticks([])
        figure.savefig(path, dpi=150)


def _outlines(formulation: Formulation) -> dict[str, np.ndarray]:
    layout, points = formulation.problem.layout, dict[str, list[np.ndarray]]()
    for piece in (each for region in layout.regions for each in layout.pieces(region)):
        if is_in_space(piece, formulation.space):
            points.setdefault(piece.facet.name or "no name", []).append(Place((piece,)).even_points(_OUTLINE_POINTS))
    return {name: np.hstack(own) for name, own in points.items()}


def _points_of_terms(formulation: Formulation, config: Config, seed: int) -> dict[str, np.ndarray]:
    """Those that the first run starts with."""
    points: dict[str, list[np.ndarray]] = {}
    for group in training_groups(formulation, config):
        for term in (each for each in group.terms if each not in formulation.priors):
            if term.is_sampled:
                (own,) = term.place.drawn_points(group.count, seed, config["sampling"])
            else:
                own = formulation.fixed_points(term, group.count)
            points.setdefault(term.name, []).extend(term.sides(own) if term.shift else [own])
    return {name: np.hstack(points[name]) for name in formulation.term_names if name in points}
