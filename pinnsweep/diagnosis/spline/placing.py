"""The points at which the solver holds each term."""

from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.diagnosis.spline.polynomials import Polynomials
from pinnsweep.diagnosis.spline.solution import Space
from pinnsweep.diagnosis.spline.space import Blocks, Splines
from pinnsweep.geometry.base import Bounds, Geometry
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.place import Place
from pinnsweep.geometry.solid import Solid
from pinnsweep.problems.integral import Integral
from pinnsweep.problems.terms import Term

_POINTS_PER_POLYNOMIAL = 5
_CANDIDATES_PER_CELL, _FEWEST_CANDIDATES, _MOST_CANDIDATES = 40, 4096, 100_000
_FINER_NODES = 2  # than training's, so that the error of its quadrature shows


def blocks_on(part: Geometry, term: Term, spaces: Mapping[str, Space]) -> list[Blocks]:
    """Gauss points in the cells that lie wholly in the part, and a few of its own points in each other cell."""
    own = [spaces[region] for region in term.regions]
    if isinstance(own[0], Polynomials):
        count = 1 if part.is_discrete else max(64, _POINTS_PER_POLYNOMIAL * own[0].size // len(term.place))
        return [Blocks.scattered(Place((part,)).even_points(count))]
    breaks = _breaks(part.bounds, own)
    if isinstance(part, Cuboid):
        return [Blocks.gauss(breaks)]
    cells = Splines(breaks, ()).cells
    count = np.clip(_CANDIDATES_PER_CELL * cells, _FEWEST_CANDIDATES, _MOST_CANDIDATES)
    points, found = Place((part,)).even_points(count), []
    if isinstance(part, Solid):
        gauss = Blocks.gauss(breaks)
        is_inside = part.holds(gauss.points).reshape(gauss.shares.shape)
        is_whole = np.asarray(is_inside.all(1))
        found = [gauss.only(is_whole)] if is_whole.any() else []
        points = np.hstack([gauss.points[:, is_inside.ravel()], points])
        points = points[:, ~is_whole[_cells_of(breaks, points)]]
    points = points[:, ranks_within(_cells_of(breaks, points)) < (3 if part.is_volume else 4) ** part.dimension + 2]
    return [*found, Blocks.scattered(points)] if points.size else found


def integral_rule(integral: Integral, spaces: Mapping[str, Space]) -> tuple[np.ndarray, np.ndarray, int]:
    """Its points, their weights, and its rows. In time, it is held twice in each cell."""
    own, nodes = list(spaces.values()), integral.default_count // integral.rows // len(integral.place)
    if len(integral.held) != 1 or isinstance(own[0], Polynomials):
        return *integral.rule(_FINER_NODES * integral.default_count), integral.rows
    ends = _breaks(integral.place.parts[0].bounds, own)[integral.held[0]]
    times = np.concatenate([ends, (ends[1:] + ends[:-1]) / 2])
    return *integral.rule_at(times[None], _FINER_NODES * nodes), len(times)


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """For each member: how many of its group come before it."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _breaks(bounds: Bounds, spaces: Sequence[Space]) -> list[np.ndarray]:
    """On an interface, the cells of both sides cut it."""
    breaks = []
    for axis, (low, high) in enumerate(bounds):
        ends = np.unique(np.concatenate([each.breaks[axis] for each in spaces if isinstance(each, Splines)]))
        breaks.append(np.unique([low, *ends[(low < ends) & (ends < high)], high]))
    return breaks


def _cells_of(breaks: Sequence[np.ndarray], points: np.ndarray) -> np.ndarray:
    along = [np.searchsorted(ends[1:-1], row) for ends, row in zip(breaks, points)]
    return np.ravel_multi_index(along, [max(1, len(ends) - 1) for ends in breaks])
