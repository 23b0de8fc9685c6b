"""The linearised problem, R'(u) e = -R(u), in the least-squares sense. Its normal equations are banded."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.diagnosis.spline.collocation import Collocation, Slopes
from pinnsweep.diagnosis.spline.solution import Solution

_RIDGES = (1e-14, 1e-12, 1e-9, 1e-6, 1e-2)  # what no term determines, such as a pressure's level, stays put
_LONGEST_STEP = 2.0  # of an unknown whose scale is not linear
_NUMBERS_AT_ONCE = 2**20

Residuals = Sequence[np.ndarray]  # for each part: [components, points]


class LinearSystem:
    def __init__(
        self, solution: Solution, parts: Sequence[Collocation], slopes: Sequence[Slopes], weights: Residuals
    ) -> None:
        self._solution, self._weights = solution, weights
        self._size = sum(each.size for each in solution.coefficients.values())
        # For each part, the coefficients of each block, and its rows [blocks, components * points, those].
        self._indices = [_indices(solution, part) for part in parts]
        self._rows = [_rows(*each) for each in zip(parts, slopes, weights)]
        self._factorise(_narrowest_order(solution, parts, self._indices))
        by_unknown = [[each.in_unknowns[index] for each in slopes] for index in range(solution.trained_unknowns)]
        self._answers = [self.cancelling(each) for each in by_unknown]

    def step(self, residuals: Residuals) -> tuple[np.ndarray, list[np.ndarray]]:
        """The change that best cancels the residuals, and what it leaves of them, weighted."""
        step, left = self.cancelling(residuals)
        if not self._answers:
            return step, left
        columns = np.array([_in_a_row(own) for _, own in self._answers]).T
        norms = np.linalg.norm(columns, axis=0) + 1e-300
        moves = np.linalg.lstsq(columns / norms, -_in_a_row(left), rcond=1e-6)[0] / norms
        is_linear = [each.limits == (-np.inf, np.inf) for each in self._solution.outline.unknowns.values()]
        moves = np.where(is_linear, moves, moves.clip(-_LONGEST_STEP, _LONGEST_STEP))
        for move, (own_step, own_left) in zip(moves, self._answers):
            step, left = step + move * own_step, [each + move * own for each, own in zip(left, own_left)]
        return np.concatenate([step, moves]), left

    def cancelling(self, residuals: Residuals) -> tuple[np.ndarray, list[np.ndarray]]:
        """With the unknowns held."""
        from scipy.linalg import cho_solve_banded

        weighted = [np.nan_to_num(each * own, posinf=0, neginf=0) for each, own in zip(residuals, self._weights)]
        gradient = np.zeros(self._size)
        for rows, indices, values in zip(self._rows, self._indices, weighted):
            by_block = values.reshape(len(values), len(rows), -1).swapaxes(0, 1).reshape(len(rows), 1, -1)
            gradient += np.bincount(indices.ravel(), (by_block @ rows).ravel(), self._size)
        step = np.empty(self._size)
        step[self._order] = -cho_solve_banded((self._factor, True), gradient[self._order], check_finite=False)
        changes = (rows @ step[indices, None] for rows, indices in zip(self._rows, self._indices))
        return step, [
            values + change.reshape(len(change), len(values), -1).swapaxes(0, 1).reshape(values.shape)
            for values, change in zip(weighted, changes)
        ]

    def _factorise(self, order: np.ndarray) -> None:
        from scipy.linalg import cholesky_banded

        self._order, rank = order, np.argsort(order)
        width = 1 + max(np.ptp(rank[indices], axis=1).max() for indices in self._indices)
        band = np.zeros((self._size, width))
        for rows, indices in zip(self._rows, self._indices):
            first, second = np.triu_indices(count := indices.shape[1])
            for start in range(0, len(rows), blocks := max(1, _NUMBERS_AT_ONCE // count**2)):
                own, at = rows[start : start + blocks], rank[indices[start : start + blocks]]
                gram = (own.swapaxes(1, 2) @ own).reshape(len(own), -1)[:, first * count + second]
                one, other = at[:, first], at[:, second]
                np.add.at(band.ravel(), (np.minimum(one, other) * width + abs(one - other)).ravel(), gram.ravel())
        diagonal = np.where(band[:, 0] > 0, band[:, 0], 1.0)
        for ridge in _RIDGES:
            band[:, 0] = diagonal * (1 + ridge)
            try:
                self._factor = cholesky_banded(band.T, lower=True, check_finite=False)
                return
            except np.linalg.LinAlgError:
                continue
        raise ArithmeticError("the linearised problem is not finite")


def _in_a_row(parts: Residuals) -> np.ndarray:
    return np.concatenate([each.ravel() for each in parts])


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
    read, (blocks, points) = _fields_read(part), part.blocks.shares.shape
    ends = np.cumsum([0, *(part.bases[side].indices.shape[1] for side, _ in read)])
    rows = np.zeros((blocks, len(weights), points, ends[-1]))
    for (side, field, orders), slope in slopes.in_fields.items():
        table, position = part.bases[side].table(orders), read.index((side, field))
        for component in np.flatnonzero(slope.any(1)):
            factors = (slope[component] * weights[component]).reshape(blocks, points, 1)
            rows[:, component, :, ends[position] : ends[position + 1]] += factors * table
    return rows.reshape(blocks, -1, ends[-1])


def _narrowest_order(solution: Solution, parts: Sequence[Collocation], indices: Sequence[np.ndarray]) -> np.ndarray:
    """The coefficients, sorted along the axis that gives the narrowest band. A periodic axis is folded in two."""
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
