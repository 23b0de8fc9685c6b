"""What the figures share. They use no pyplot, and so none of its global state."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

STYLE = {"font.size": 9, "axes.titlesize": 9, "pdf.fonttype": 42, "text.usetex": False, "legend.frameon": False}


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    title: str
    caption: str
    figure: Figure


def panels(
    rows: int, columns: int, width: float = 3.3, height: float = 2.6, **sharing: Any
) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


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
