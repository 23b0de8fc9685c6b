"""Points and simplices on a section of a domain, for pictures. Training uses none of this."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pinnsweep.geometry.base import Bounds, Geometry
from pinnsweep.geometry.domain import Domain
from pinnsweep.geometry.place import Place
from pinnsweep.geometry.solid import Solid
from pinnsweep.geometry.surface import facets_of, surfaces_of

_POINTS, _POINTS_ON_A_PIECE = {1: 1001, 2: 5000, 3: 20_000}, {1: 2, 2: 400, 3: 2500}  # by the section's dimension


def shown_axes(domain: Domain, count: int) -> list[int]:
    """The first ones in which a shape is curved, then any others, and time last."""
    free = set.intersection(*(set(shape.free_axes) for shape in domain.regions.values()))
    names = list(domain)
    return sorted(sorted(range(len(names)), key=lambda axis: (axis in free, names[axis] == domain.time))[:count])


def middle_of(domain: Domain, axes: Sequence[int]) -> dict[int, float]:
    """Values of the other axes at which a section along these meets the domain."""
    held = {axis: (low + high) / 2 for axis, (low, high) in enumerate(domain.values()) if axis not in axes}
    if any(shape.within(_bounds(domain, held)) for shape in domain.regions.values()):
        return held
    return {axis: float(domain.everywhere.even_points(1)[axis, 0]) for axis in held}


def section_points(domain: Domain, held: Mapping[int, float]) -> np.ndarray:
    """[coordinates, points], inside the section and on its outline."""
    bounds, dimension = _bounds(domain, held), len(domain) - len(held)
    parts = {whole: part for whole in domain.regions.values() if (part := whole.within(bounds))}
    total, points = sum(part.measure for part in parts.values()), [np.zeros((len(domain), 0))]
    for whole, part in parts.items():
        count = max(100, round(_POINTS[dimension] * part.measure / total))
        if isinstance(whole, Solid):
            points += [Place((part,)).even_points(count)]
            points += [Place((piece,)).even_points(_POINTS_ON_A_PIECE[dimension]) for piece in _outline(whole, bounds)]
        else:
            lines = [np.unique(np.linspace(*ends, round(count ** (1 / dimension)))) for ends in part.bounds]
            points.append(np.reshape(np.meshgrid(*lines, indexing="ij"), (len(lines), -1)))
    return np.unique(np.hstack(points), axis=1)


def figure_points(domain: Domain) -> np.ndarray:
    """Where a report compares the fields with an exact solution."""
    return (
        domain.scoring_points() if domain.has_grid else section_points(domain, middle_of(domain, shown_axes(domain, 2)))
    )


def simplices(domain: Domain, points: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """[simplices, corners] of a section's points: those of Delaunay's that lie in the domain."""
    from scipy.spatial import Delaunay

    along = points[list(axes)]
    if len(axes) == 1:
        cells = np.lib.stride_tricks.sliding_window_view(np.argsort(along[0]), 2).copy()
    else:
        unit = (along.T - along.min(1)) / np.ptp(along, axis=1)
        cells = Delaunay(unit).simplices
        volumes = np.linalg.det(unit[cells[:, 1:]] - unit[cells[:, :1]])
        cells[volumes < 0, :2] = cells[volumes < 0, 1::-1]
        cells = cells[abs(volumes) > 1e-14]
    return cells[np.any([mask for _, mask in domain.claims(points[:, cells].mean(-1))], axis=0)]


def _bounds(domain: Domain, held: Mapping[int, float]) -> Bounds:
    return tuple((held[axis],) * 2 if axis in held else ends for axis, ends in enumerate(domain.values()))


def _outline(solid: Solid, bounds: Bounds) -> Iterator[Geometry]:
    for piece in surfaces_of(solid.coordinates, solid.shape, solid.bounds, facets_of(solid.shape)):
        if part := piece.within(bounds):
            yield part
