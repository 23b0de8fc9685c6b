"""What the figures share. They use no pyplot, and so none of its global state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pinnsweep.geometry.domain import Domain

STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "pdf.fonttype": 42,
    "text.usetex": False,
    "legend.frameon": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-3, 6),
}


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    title: str
    caption: str
    figure: Figure


def panels(
    rows: int, columns: int, width: float = 3.3, height: float = 2.6, **sharing: Any
) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width * columns, height * rows), layout="compressed")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def keep_proportions(panel: Any, domain: Domain, axes: Sequence[int]) -> None:
    """So that a circle looks like one. Time, and a side that is far longer than another, may be stretched."""
    extents = domain.box.extents[list(axes)]
    if domain.time not in [list(domain)[axis] for axis in axes] and extents.max() <= 8 * extents.min():
        panel.set_aspect("equal")


def plain(text: object) -> str:
    """Keeps Matplotlib from reading a user's name as mathematics."""
    return str(text).replace("$", r"\$")


def positive(values: np.ndarray) -> np.ndarray:
    """For a log axis."""
    return np.where(np.isfinite(values) & (values > 0), values, np.nan)


def log_axis(axes: Any) -> None:
    if any(np.isfinite(line.get_ydata()).any() for line in axes.lines):
        axes.set_yscale("log")
    axes.grid(alpha=0.25, linewidth=0.5)


def legend(axes: Any, **options: Any) -> None:
    """Passing the labels keeps those that begin with an underscore."""
    lines = [line for line in axes.lines if not line.get_label().startswith("_child")]
    axes.legend(lines, [line.get_label().replace("_", "\N{ZERO WIDTH SPACE}_", 1) for line in lines], **options)
