"""A model's predictions as a VTK unstructured grid."""

from collections.abc import Mapping
from pathlib import Path

import meshio
import numpy as np

from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.meshing import middle_of, section_points, shown_axes, simplices
from pinnsweep.models.model import Model

_CELLS = {1: "vertex", 2: "line", 3: "triangle", 4: "tetra"}  # by their corners
_TIMES = 11


def write_points(path: Path, domain: Domain, columns: Mapping[str, np.ndarray]) -> None:
    """Each point is a cell of its own."""
    points = np.array([columns[name] for name in domain])
    _write(path, points[_spatial_axes(domain)], np.arange(points.shape[1])[:, None], columns)


def write_mesh(path: Path, model: Model) -> dict[str, np.ndarray]:
    """Over the whole domain. Unless time is one of the mesh's axes, each quantity has an array for each of some times.

    Returns the points and the values, at the last of those times.
    """
    domain, axes = model.outline.domain, _spatial_axes(model.outline.domain)
    points, arrays = section_points(domain, middle_of(domain, axes)), {}
    at, cells = dict(zip(domain, points)), simplices(domain, points, axes)
    if not domain.time or domain.time_axis in axes:
        arrays = values = model(**at)
    else:
        for time in np.linspace(*domain.times, _TIMES):
            at[domain.time] = np.full(points.shape[1], time)
            values = model(**at)
            arrays |= {f"{name} at {domain.time} = {time:.9g}": own for name, own in values.items()}
    _write(path, points[axes], cells, arrays)
    return at | values


def _spatial_axes(domain: Domain) -> list[int]:
    """A line in space takes time as its second axis."""
    return shown_axes(domain, min(3, max(2, len(domain) - bool(domain.time))))


def _write(path: Path, points: np.ndarray, cells: np.ndarray, arrays: Mapping[str, np.ndarray]) -> None:
    in_three_dimensions = np.pad(points, [(0, 3 - len(points)), (0, 0)]).T
    meshio.write_points_cells(
        path, in_three_dimensions, [(_CELLS[cells.shape[1]], cells)], dict(arrays), file_format="vtu"
    )
