"""Chooses the splines' cells: at first from where the residuals are, and then from what the splines cannot cancel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pinnsweep.diagnosis.spline.collocation import Collocation
from pinnsweep.diagnosis.spline.polynomials import Polynomials
from pinnsweep.diagnosis.spline.solution import Solution, Space
from pinnsweep.diagnosis.spline.space import Blocks, Splines
from pinnsweep.geometry.cuboid import Cuboid
from pinnsweep.losses.groups import groups_of
from pinnsweep.problems.formulation import Case, Formulation

_FIRST_CELLS = {1: 24, 2: 10, 3: 5, 4: 3}  # along each axis, by their number
_FIRST_POLYNOMIALS = 160
_SCOUTS = 4096
_MOST_PIECES, _MOST_CELLS = 6, 300
_NARROWEST = 1e-7  # of an extent
_BEND = np.array([1, -2, 1])


def even_cells(formulation: Formulation) -> dict[str, Space]:
    dimensions = len(formulation.outline.domain)
    if dimensions not in _FIRST_CELLS:
        return {name: Polynomials(own.bounds, _FIRST_POLYNOMIALS) for name, own in formulation.outline.regions.items()}
    orders = np.max([orders for term in formulation.terms for *_, orders in term.needs.derivatives], axis=0)
    degrees = np.maximum(orders + (1 if dimensions > 3 else 2), 5 if dimensions < 3 else 3).tolist()
    return {
        region: Splines([np.linspace(*ends, _FIRST_CELLS[dimensions] + 1) for ends in shape.bounds], degrees)
        for region, shape in formulation.outline.regions.items()
    }


def scouted_cells(formulation: Formulation, case: Case, solution: Solution) -> Mapping[str, Space]:
    """Gauss points stand in rows, between which a front or a small source could hide. A lattice has no such gaps."""
    if len(solution.outline.domain) not in _FIRST_CELLS:
        return solution.splines
    crowding = {(name, axis): np.zeros(len(ends) - 1) for name, axis, ends in _axes(solution)}
    for group in groups_of((term for term in formulation.terms if term.kind == "equation"), lambda _: 0):
        (region,), points = group.first.regions, group.first.place.even_points(_SCOUTS)
        residuals = Collocation(formulation, case, group, Blocks.scattered(points), solution).residuals(solution)
        sizes = abs(np.nan_to_num(residuals, posinf=0, neginf=0))
        sizes = (sizes / (sizes.mean(1, keepdims=True) + 1e-300)).max(0)
        for axis, along in enumerate(points):
            own = crowding[region, axis]
            shares = np.bincount(solution.splines[region].cell_of(axis, along), sizes, len(own)) / len(sizes)
            np.maximum(own, shares * len(own), out=own)
    return _split(solution.splines, {key: np.clip(each, 1, _MOST_PIECES).round() for key, each in crowding.items()})


def finer_cells(
    solution: Solution, parts: Sequence[Collocation], left: Sequence[np.ndarray], growth: float
) -> Mapping[str, Space]:
    """What is left of a residual wiggles along the axes on which its cell is too wide."""
    if len(solution.outline.domain) not in _FIRST_CELLS:
        return {name: own.grown(growth) for name, own in solution.splines.items()}
    wiggles = {(name, axis): np.zeros(len(ends) - 1) for name, axis, ends in _axes(solution)}
    for part, residuals in zip(parts, left):
        by_block = residuals.reshape(len(residuals), *part.blocks.shape)
        for axis, positions in enumerate(part.blocks.positions):
            is_curved = not all(isinstance(each, Cuboid) for each in part.group.first.place.parts) and not part.pooling
            if (
                positions.shape[1] > 1 or part.group.first.kind == "equation" or is_curved
            ):  # scattered points tell no axes apart
                bends = np.tensordot(by_block, _BEND, (2 + axis, 0)) if positions.shape[1] > 1 else by_block
                squares = (bends**2).swapaxes(0, 1).reshape(len(positions), -1).sum(1)
                squares *= np.sqrt(part.blocks.shares.sum(1) * len(squares))  # or a singular corner would take all
                for region in part.regions:
                    cells = solution.splines[region].cell_of(axis, positions[:, 0])
                    wiggles[region, axis] += np.bincount(cells, squares, len(wiggles[region, axis]))
    for name, axis, ends in _axes(solution):
        wiggles[name, axis] *= (np.diff(ends) > _NARROWEST * np.ptp(ends)) & (len(ends) < _MOST_CELLS)
    largest, most = max(each.max() for each in wiggles.values()) or 1.0, growth * _cells(solution.splines)
    chosen = dict(solution.splines)
    for bar in largest * 0.5 ** np.arange(1, 20):
        pieces = {key: np.ceil((each / bar) ** 0.25).clip(1, _MOST_PIECES) for key, each in wiggles.items()}
        finer = _split(solution.splines, pieces)
        if _cells(finer) > most:
            break
        chosen = finer
    return chosen


def _axes(solution: Solution) -> list[tuple[str, int, np.ndarray]]:
    return [(name, axis, ends) for name, own in solution.splines.items() for axis, ends in enumerate(own.breaks)]


def _cells(splines: Mapping[str, Splines]) -> int:
    return sum(each.cells for each in splines.values())


def _split(splines: Mapping[str, Splines], pieces: Mapping[tuple[str, int], np.ndarray]) -> dict[str, Splines]:
    def cut(ends: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.interp(np.arange(counts.sum() + 1), np.cumsum([0, *counts]), ends)

    return {
        name: replace(own, breaks=[cut(ends, pieces[name, axis]) for axis, ends in enumerate(own.breaks)])
        for name, own in splines.items()
    }
