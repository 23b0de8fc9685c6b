"""The linearised problem, R'(u) e = -R(u), in the least-squares sense. Its normal equations are banded."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from pinnsweep.diagnosis.spline.collocation import Collocation, Slopes, integrals_among, pooled
from pinnsweep.diagnosis.spline.placing import ranks_within
from pinnsweep.diagnosis.spline.polynomials import Polynomials
from pinnsweep.diagnosis.spline.solution import Solution
from pinnsweep.executors.batch import Pooling

_RIDGES = (1e-14, 1e-12, 1e-9, 1e-6, 1e-2)  # what no term determines, such as a pressure's level, stays put
_FLOOR = 1e-13  # of a typical spline's curvature: one that a shape barely touches must not run wild
_LONGEST_STEP = 2.0  # of an unknown whose scale is not linear
_NUMBERS_AT_ONCE = 2**20
_POINTS_PER_BLOCK = 12  # into which scattered ones are gathered

Residuals = Sequence[np.ndarray]  # for each part: [components, points]


class LinearSystem:
    def __init__(
        self, solution: Solution, parts: Sequence[Collocation], slopes: Sequence[Slopes], weights: Residuals
    ) -> None:
        self._solution, self._parts, self._weights = solution, parts, weights
        self._size = sum(each.size for each in solution.coefficients.values())
        # For each part, the coefficients of each block, and its rows [blocks, components * points, those].
        self._indices = [_indices(solution, part) for part in parts]
        self._rows = [_rows(*each) for each in zip(parts, slopes, weights)]
        self._factorise(_narrowest_order(solution, parts, self._indices))
        self._integrals = [*map(self._dense_rows, integrals_among(parts))]
        if self._integrals:
            from scipy.linalg import lu_factor

            self._dense = np.vstack(self._integrals)
            self._pushes = self._banded_solution(self._dense.T)
            self._capacity = lu_factor(np.eye(len(self._dense)) + self._dense @ self._pushes, check_finite=False)
        by_unknown = [[each.in_unknowns[index] for each in slopes] for index in range(solution.trained_unknowns)]
        self._answers = [self.cancelling(each) for each in by_unknown]

    def slopes_in_unknowns(self, chosen: Sequence[bool]) -> np.ndarray:
        """[residuals of the chosen parts, unknowns]: weighted, and with the fields following suit."""
        return np.array([in_a_row(own, chosen) for _, own in self._answers]).T

    def step(
        self, residuals: Residuals, prior: np.ndarray | float = 0.0, unknowns: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The change that best cancels the residuals, and what it leaves of them, weighted.

        With the weights of a `prior`, the `unknowns` count as residuals too.
        """
        step, left = self.cancelling(residuals)
        if not self._answers:
            return step, left
        every, weights = [True] * len(left), np.broadcast_to(prior, len(self._answers))
        columns = np.vstack([self.slopes_in_unknowns(every), np.diag(weights)])
        norms = np.linalg.norm(columns, axis=0) + 1e-300
        target = -np.concatenate([in_a_row(left, every), weights * unknowns])
        moves = np.linalg.lstsq(columns / norms, target, rcond=1e-10 if weights.any() else 1e-6)[0] / norms
        is_linear = [each.limits == (-np.inf, np.inf) for each in self._solution.outline.trained.values()]
        moves = np.where(is_linear, moves, moves.clip(-_LONGEST_STEP, _LONGEST_STEP))
        for move, (own_step, own_left) in zip(moves, self._answers):
            step, left = step + move * own_step, [each + move * own for each, own in zip(left, own_left)]
        return np.concatenate([step, moves]), left

    def cancelling(self, residuals: Residuals) -> tuple[np.ndarray, list[np.ndarray]]:
        """With the unknowns held."""
        step, finite = np.zeros(self._size), [np.nan_to_num(each, posinf=0, neginf=0) for each in residuals]
        left = [each * own for each, own in zip(pooled(self._parts, finite), self._weights)]
        # Without its integral a problem may be singular, as an eigenvalue problem is. A second pass mends the rounding.
        for _ in range(2 if self._integrals else 1):
            change = -self._solution_for(self._gradient(left))
            step, left = step + change, [each + own for each, own in zip(left, self._changes(change))]
        return step, left

    def _gradient(self, weighted: Residuals) -> np.ndarray:
        gradient, weighted = np.zeros(self._size), list(weighted)
        for members in integrals_among(self._parts):
            totals = sum((weighted[at] * self._weights[at]).reshape(own.rows, -1).sum(1) for at, own in members.items())
            for at, own in members.items():
                weighted[at] = np.repeat(totals, len(own.weights) // own.rows)[None] * own.weights
        for rows, indices, values in zip(self._rows, self._indices, weighted):
            by_block = values.reshape(len(values), len(rows), -1).swapaxes(0, 1).reshape(len(rows), 1, -1)
            gradient += np.bincount(indices.ravel(), (by_block @ rows).ravel(), self._size)
        return gradient

    def _changes(self, step: np.ndarray) -> list[np.ndarray]:
        """Of the weighted residuals."""
        changes = [
            (rows @ step[indices, None]).reshape(len(rows), len(own), -1).swapaxes(0, 1).reshape(own.shape)
            for rows, indices, own in zip(self._rows, self._indices, self._weights)
        ]
        pairs = zip(self._parts, pooled(self._parts, changes), self._weights)
        return [each * own if part.pooling else each for part, each, own in pairs]

    def _dense_rows(self, members: Mapping[int, Pooling]) -> np.ndarray:
        """An integral's totals read all the coefficients, and so stay out of the band."""
        count = next(iter(members.values())).rows
        table, squares = np.zeros((count, self._size)), np.zeros(count)
        for at, own in members.items():
            rows, totals = self._rows[at], np.arange(count).repeat(len(own.weights) // count)
            shape = (*rows.shape[:2], 1)
            np.add.at(table, (totals.reshape(shape), self._indices[at][:, None]), rows * own.weights.reshape(shape))
            squares += np.bincount(totals, self._weights[at][0] ** 2)
        return table * np.sqrt(squares)[:, None]

    def _solution_for(self, gradient: np.ndarray) -> np.ndarray:
        """Of the normal equations, by Woodbury's identity."""
        from scipy.linalg import lu_solve

        banded = self._banded_solution(gradient)
        return (
            banded - self._pushes @ lu_solve(self._capacity, self._dense @ banded, check_finite=False)
            if self._integrals
            else banded
        )

    def _banded_solution(self, target: np.ndarray) -> np.ndarray:
        from scipy.linalg import cho_solve_banded

        solution = np.empty(target.shape)
        solution[self._order] = cho_solve_banded((self._factor, True), target[self._order], check_finite=False)
        return solution

    def _factorise(self, order: np.ndarray) -> None:
        from scipy.linalg import cholesky_banded

        self._order, rank = order, np.argsort(order)
        width = 1 + max(np.ptp(rank[indices], axis=1).max() for indices in self._indices)
        band = np.zeros((self._size, width))
        banded = (each for part, *each in zip(self._parts, self._rows, self._indices) if not part.pooling)
        for rows, indices in itertools.starmap(_gathered, banded):
            first, second = np.triu_indices(count := indices.shape[1])
            for start in range(0, len(rows), blocks := max(1, _NUMBERS_AT_ONCE // count**2)):
                own, at = rows[start : start + blocks], rank[indices[start : start + blocks]]
                gram = (own.swapaxes(1, 2) @ own).reshape(len(own), -1)[:, first * count + second]
                one, other = at[:, first], at[:, second]
                np.add.at(band.ravel(), (np.minimum(one, other) * width + abs(one - other)).ravel(), gram.ravel())
        diagonal = np.where(band[:, 0] > 0, band[:, 0], 1.0)
        floor = 0 if self._solution.outline.domain.has_grid else _FLOOR * np.median(diagonal[band[:, 0] > 0])
        for ridge in _RIDGES[bool(integrals_among(self._parts)) :]:
            band[:, 0] = diagonal * (1 + ridge) + floor
            try:
                self._factor = cholesky_banded(band.T, lower=True, check_finite=False)
                return
            except np.linalg.LinAlgError:
                continue
        raise ArithmeticError("the linearised problem is not finite")


def in_a_row(parts: Residuals, chosen: Sequence[bool]) -> np.ndarray:
    return np.concatenate([each.ravel() for each in itertools.compress(parts, chosen)])


def _gathered(rows: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scattered points that share a cell become one block, whose products then enter the band together."""
    _, cells = np.unique(indices.min(1) * (indices.max() + 1) + indices.max(1), return_inverse=True)
    if cells.max() + 1 == len(rows):
        return rows, indices
    turns, slots = np.divmod(ranks_within(cells), _POINTS_PER_BLOCK)
    _, firsts, blocks = np.unique(cells * len(cells) + turns, return_index=True, return_inverse=True)
    gathered = np.zeros((len(firsts), _POINTS_PER_BLOCK, *rows.shape[1:]))
    gathered[blocks, slots] = rows
    return gathered.reshape(len(firsts), -1, rows.shape[-1]), indices[firsts]


def _fields_read(part: Collocation) -> list[tuple[int, str]]:
    return list(dict.fromkeys((side, field) for side, field, _ in part.keys))


def _indices(solution: Solution, part: Collocation) -> np.ndarray:
    sizes = [each.size for each in solution.coefficients.values()]
    starts, columns = dict(zip(solution.coefficients, np.cumsum([0, *sizes]))), []
    for side, field in _fields_read(part):
        region = part.regions[side]
        first = starts[region] + solution.fields_of(region).index(field) * solution.splines[region].size
        columns.append(first + part.bases[side].indices)
    return np.hstack(columns)


def _rows(part: Collocation, slopes: Slopes, weights: np.ndarray) -> np.ndarray:
    """An integral's are not weighted, since its weights apply to its totals."""
    read, blocks = _fields_read(part), len(part.bases[0].indices)
    ends = np.cumsum([0, *(part.bases[side].indices.shape[1] for side, _ in read)])
    rows = np.zeros((blocks, len(weights), weights.shape[1] // blocks, ends[-1]))
    for (side, field, orders), slope in slopes.in_fields.items():
        position, factors = read.index((side, field)), slope if part.pooling else slope * weights
        own = rows[..., ends[position] : ends[position + 1]]
        part.bases[side].add_to(own, factors.reshape(len(factors), blocks, -1), orders)
    return rows.reshape(blocks, -1, ends[-1])


def _narrowest_order(solution: Solution, parts: Sequence[Collocation], indices: Sequence[np.ndarray]) -> np.ndarray:
    """The coefficients, sorted along the axis that gives the narrowest band. A periodic axis is folded in two."""
    if any(isinstance(each, Polynomials) for each in solution.splines.values()):
        return np.arange(sum(each.size for each in solution.coefficients.values()))
    shifts = [part.group.first.shift for part in parts if part.group.first.shift]
    places = []
    for axis in range(len(solution.outline.domain)):
        centres = []
        for region, splines in solution.splines.items():
            own = splines.centres(axis)[np.indices(splines.shape)[axis].ravel()]
            centres.append(np.tile(own, len(solution.coefficients[region])))
        along = np.concatenate(centres)
        if any(shift[axis] for shift in shifts):
            along = np.unique(along, return_inverse=True)[1]
            along = np.minimum(along, along.max() - along)
        places.append(np.argsort(along, kind="stable"))
    return min(places, key=lambda order: max(np.ptp(np.argsort(order)[each], axis=1).max() for each in indices))
