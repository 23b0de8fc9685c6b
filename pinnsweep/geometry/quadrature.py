"""Points and weights for a mean over space, which is taken anew at each of some times."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pinnsweep.geometry.base import Geometry, lattice
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.geometry.solid import Solid

_MOST_GAUSS_AXES = 3
_DENSE_POINTS, _POINTS_PER_MOMENT, _MOST_MOMENTS = 2**16, 4, 120


def mean_rule(part: Geometry, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Exactly so many points [coordinates, count], and their weights, which sum to 1. Some may have none."""
    axes = np.flatnonzero(part.extents)
    if isinstance(part, Cuboid) and len(axes) <= _MOST_GAUSS_AXES:
        return _gauss(part, axes.tolist(), count)
    points = part.sample(lattice(np.arange(count), len(part.bounds)))
    # The weights nearest to equal ones that get the low polynomials as right as far more points do.
    most = max(1, min(count // _POINTS_PER_MOMENT, _MOST_MOMENTS))
    degree = next(each for each in itertools.count() if math.comb(len(axes) + each + 1, each + 1) > most)
    if isinstance(part, Solid) and len(axes) == len(part.bound_axes) <= 2:
        dense, shares = part.gauss_points(degree // 2 + 1)
    else:
        dense, shares = (
            part.sample(lattice(np.arange(_DENSE_POINTS), len(part.bounds))),
            np.full(_DENSE_POINTS, 1 / _DENSE_POINTS),
        )
    table, moments = _polynomials(part, axes, degree, points), _polynomials(part, axes, degree, dense) @ shares
    return points, 1 / count + np.linalg.lstsq(table, moments - table.mean(1), rcond=1e-6)[0]


def instants(part: Geometry, axes: Sequence[int], count: int) -> np.ndarray:
    """[axes, count]. They crowd the ends, where most happens and where a fit is least held."""
    unit = lattice(np.arange(count), len(axes)).T if len(axes) != 1 else (np.arange(count)[None] + 0.5) / count
    low, high = np.array(part.bounds)[list(axes)].T[..., None]
    return low + (high - low) * np.sin(np.pi / 2 * unit) ** 2


def _gauss(box: Cuboid, axes: list[int], count: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.special import roots_legendre

    nodes, shares = roots_legendre(int((count + 0.5) ** (1 / len(axes))) if axes else 1)
    numbers = np.array(list(itertools.product(range(len(nodes)), repeat=len(axes))), int)
    unit, weights = np.full((count, len(box.bounds)), 0.5), np.zeros(count)
    unit[: len(numbers), axes], weights[: len(numbers)] = (1 + nodes[numbers]) / 2, (shares[numbers] / 2).prod(1)
    return box.sample(unit), weights


def _polynomials(part: Geometry, axes: np.ndarray, degree: int, points: np.ndarray) -> np.ndarray:
    low = np.array(part.bounds)[axes, :1]
    factors = np.polynomial.legendre.legvander(2 * (points[axes] - low) / part.extents[axes, None] - 1, degree)
    factors, rows = factors.swapaxes(1, 2).copy(), []
    for chosen in itertools.combinations_with_replacement(range(len(axes) + 1), degree):  # the last stands for none
        own = (factors[axis, chosen.count(axis)] for axis in set(chosen) - {len(axes)})
        rows.append(math.prod(own, start=np.ones(points.shape[1])))
    return np.array(rows)
