"""How a domain and its regions are made of shapes, and so where their boundaries and interfaces lie."""

import functools
import itertools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pinnsweep.errors import InputError, located, require_known
from pinnsweep.geometry.base import SLACK_OF_POINTS, Bounds, Geometry, lattice
from pinnsweep.geometry.cuboid import Cuboid, shared_face
from pinnsweep.geometry.facets import Facet
from pinnsweep.geometry.place import Place
from pinnsweep.geometry.primitives import WHOLE_BOUNDARY
from pinnsweep.geometry.shape import Shape
from pinnsweep.geometry.solid import Solid, solid_of
from pinnsweep.geometry.surface import Surface, facets_of, surfaces_of

_OUTLINE_POINTS, _MOST_TIGHTENED_AXES = 4096, 3
_UNSEEN = 0.02  # of an extent: how far a shape may reach beyond those points


class Layout:
    """Without regions, the whole shape is the one region, named ""."""

    def __init__(self, whole: Shape, regions: Mapping[str, Shape]) -> None:
        self.coordinates = tuple(whole.ranges)
        with located("domain"):
            self.whole = self._filled(whole)
        self.shapes = {name: shape & whole for name, shape in regions.items()} or {"": whole}
        self.regions: dict[str, Geometry] = {} if regions else {"": self.whole}
        for name, shape in regions.items():
            with located(f"region '{name}'"):
                require_known("coordinate", shape.ranges, self.coordinates)
                self.regions[name] = self._filled(self.shapes[name], "it lies outside the domain")
        for first, second in itertools.combinations(regions, 2):
            both = Cuboid(self.regions[first].bounds).within(self.regions[second].bounds)
            if both and solid_of(self.coordinates, self.shapes[first] & self.shapes[second], both.bounds):
                raise InputError(f"the regions '{first}' and '{second}' overlap")
        self._pieces: dict[tuple[str, str | None], list[Surface]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_pieces": {}}

    @functools.cached_property
    def names(self) -> list[str]:
        named = (facet.name for shape in self.shapes.values() for facet, _ in facets_of(shape) if facet.name)
        return [*dict.fromkeys(named), WHOLE_BOUNDARY]

    def pieces(self, region: str, name: str | None = None) -> list[Surface]:
        """Of a region's boundary: those of one name; or all, and with the name "boundary", but for its interfaces."""
        if (region, name) not in self._pieces:
            shape, is_outer = self.shapes[region], name == WHOLE_BOUNDARY
            facets = [each for each in facets_of(shape) if is_outer or name in (None, each[0].name)]
            beyond = [own for other, own in self.shapes.items() if is_outer and other != region]
            self._pieces[region, name] = (
                self._surfaces(region, facets, beyond) if beyond or not is_outer else self.pieces(region)
            )
        return self._pieces[region, name]

    def boundary(self, region: str, name: str, space: Collection[str], bounds: Bounds) -> list[Geometry]:
        """The parts of one name, within some bounds. A plane picks the faces that lie on it, if any do."""
        pieces = (each for each in self.pieces(region, name) if is_in_space(each, space))
        parts = list(filter(None, (piece.within(bounds) for piece in pieces)))
        return [part for part in parts if part.dimension == max(each.dimension for each in parts)]

    def interface(self, first: str, second: str) -> Place:
        one, other = self.regions[first], self.regions[second]
        if isinstance(one, Cuboid) and isinstance(other, Cuboid):
            return Place.of([shared_face(one, other)])
        pieces = self._surfaces(first, facets_of(self.shapes[first]), [self.shapes[second]], is_interface=True)
        return Place.of(piece.plain() for piece in pieces)

    def normals(self, region: str, space: Collection[str], points: np.ndarray) -> np.ndarray:
        """Outward, and of unit length in space. They are NaN at a point that is not on the region's boundary."""
        normals, least = np.full(points.shape, np.nan), np.full(points.shape[1], SLACK_OF_POINTS)
        for piece in (each for each in self.pieces(region) if is_in_space(each, space)):
            is_nearer = (gaps := piece.gaps(points)) < least
            normals[:, is_nearer], least[is_nearer] = piece.normals(points[:, is_nearer]), gaps[is_nearer]
        normals *= np.array([[name in space] for name in self.coordinates])
        return normals / (np.linalg.norm(normals, axis=0) + 1e-300)

    def _surfaces(
        self, region: str, facets: Sequence[tuple[Facet, int]], beyond: Sequence[Shape], is_interface: bool = False
    ) -> list[Surface]:
        bounds = self.regions[region].bounds
        return list(surfaces_of(self.coordinates, self.shapes[region], bounds, facets, beyond, is_interface))

    def _filled(self, shape: Shape, refusal: str = "") -> Geometry:
        ranges = shape.ranges
        bounds = tuple(ranges[name] for name in self.coordinates)
        is_empty = any(low >= high for low, high in bounds)
        if is_empty or not (filled := solid_of(self.coordinates, shape, _tightened(self.coordinates, shape, bounds))):
            raise InputError(refusal or f"the shape {shape} is empty")
        return filled


def is_in_space(piece: Surface, space: Collection[str]) -> bool:
    """As opposed to the start or the end of time, or of a parameter's range."""
    return any(name in space for name in piece.facet.coordinates)


def _tightened(coordinates: tuple[str, ...], shape: Shape, bounds: Bounds) -> Bounds:
    """A set operation may leave much of the primitives' box empty. A shape most often ends where a facet does."""
    axes, facets = Solid(coordinates, shape, bounds).bound_axes, facets_of(shape)
    if not 0 < len(axes) <= _MOST_TIGHTENED_AXES:
        return bounds
    unit, tight = lattice(np.arange(_OUTLINE_POINTS), len(bounds)), list(bounds)
    outline = [piece.sample(unit) for piece in surfaces_of(coordinates, shape, bounds, facets)]
    for axis in axes if outline else ():
        seen = np.concatenate([points[axis] for points in outline])
        ends = np.array([end for facet, _ in facets for end in facet.ranges.get(coordinates[axis], ())])
        reach, found = _UNSEEN * np.ptp(seen), []
        for side in (-1, 1):
            last = side * (side * seen).max()
            beyond = side * (ends - last)
            near = ends[(beyond >= -1e-9 * reach) & (beyond <= reach)]
            is_flush = np.count_nonzero(seen == last) > 1
            padded = round(last + side * reach, 2 - int(np.floor(np.log10(reach or 1))))
            found.append(
                float(last if is_flush and last in ends else side * (side * near).max() if len(near) else padded)
            )
        tight[axis] = max(found[0], bounds[axis][0]), min(found[1], bounds[axis][1])
    return tuple(tight)
