"""The damped least-squares problem of a Gauss-Newton step: the least of |target + J step|² + damping |step|²."""

import itertools
from collections.abc import Callable

import numpy as np

from pinnsweep.losses.least_squares import LeastSquares

Solver = Callable[[np.ndarray], np.ndarray]  # target -> step

_MOST_DENSE_REGIONS = 4


def linearised(loss: LeastSquares, weights: np.ndarray) -> "Dense | ByRegion":
    network = loss.network
    is_sparse = (
        network.regions > _MOST_DENSE_REGIONS and len(network.parameters_of(0)) * network.regions == network.parameters
    )
    is_sparse &= not any(batch.pooling for batch in loss.batches)  # an integral may touch every region
    return (ByRegion if is_sparse else Dense)(loss, weights)


class Dense:
    """Solves in the space of the weights or of the residuals, whichever is smaller."""

    def __init__(self, loss: LeastSquares, weights: np.ndarray) -> None:
        self._jacobian = jacobian = loss.jacobian(weights)
        self._is_tall = len(jacobian) >= len(weights)
        self._gram = jacobian.T @ jacobian if self._is_tall else jacobian @ jacobian.T
        self.largest = self._gram.diagonal().max()  # curvature

    def solver(self, damping: float) -> Solver:
        from scipy.linalg import cho_factor, cho_solve

        damped = self._gram.copy().T  # symmetric, and now in the order that LAPACK works in
        damped[np.diag_indices_from(damped)] += damping
        factor = cho_factor(damped, overwrite_a=True, check_finite=False)
        if self._is_tall:
            return lambda target: -cho_solve(factor, target @ self._jacobian, check_finite=False)
        return lambda target: -cho_solve(factor, target, check_finite=False) @ self._jacobian


class ByRegion:
    """For regions that share no layer. A batch touches at most two, so the system is made of few, dense blocks.

    The weights fall into parts: one for each region, and a last one for the unknowns.
    """

    def __init__(self, loss: LeastSquares, weights: np.ndarray) -> None:
        network = loss.network
        self._parts = [*map(network.parameters_of, range(network.regions)), np.arange(network.parameters, network.size)]
        self._jacobians = []  # for each batch, by part
        for batch, (positions, slopes) in zip(loss.batches, loss.jacobian_blocks(weights)):
            parts = [*batch.regions, *([network.regions] if network.unknowns else [])]
            self._jacobians.append({part: slopes[np.searchsorted(positions, self._parts[part])].T for part in parts})
        self._gram: dict[int, dict[int, np.ndarray]] = {}
        for jacobian in self._jacobians:
            for (row, left), (column, right) in itertools.product(jacobian.items(), repeat=2):
                blocks = self._gram.setdefault(row, {})
                blocks[column] = blocks.get(column, 0) + left.T @ right
        self.largest = np.max([blocks[part].diagonal().max() for part, blocks in self._gram.items()])

    def solver(self, damping: float) -> Solver:
        """Cholesky's method by blocks, each time on the part with the fewest neighbours."""
        from scipy.linalg import cholesky
        from scipy.linalg.lapack import dtrtri

        left, steps = {part: dict(blocks) for part, blocks in self._gram.items()}, []
        while left:
            blocks = left.pop(part := min(left, key=lambda each: len(left[each])))
            diagonal = blocks.pop(part) + damping * np.eye(len(self._parts[part]))
            inverse = dtrtri(cholesky(diagonal, lower=True, check_finite=False), lower=True)[0]
            panel = {other: inverse @ block for other, block in blocks.items()}
            for row, column in itertools.combinations_with_replacement(panel, 2):
                left[row][column] = left[row].get(column, 0) - panel[row].T @ panel[column]
                left[column][row] = left[row][column].T
            for other in panel:
                del left[other][part]
            steps.append((part, inverse, panel))

        def solve(target: np.ndarray) -> np.ndarray:
            values = [np.zeros(len(at)) for at in self._parts]
            rows = np.cumsum([len(next(iter(each.values()))) for each in self._jacobians])
            for jacobian, share in zip(self._jacobians, np.split(target, rows)):
                for part, block in jacobian.items():
                    values[part] -= share @ block
            for part, inverse, panel in steps:
                values[part] = inverse @ values[part]
                for other, block in panel.items():
                    values[other] -= values[part] @ block
            for part, inverse, panel in reversed(steps):
                values[part] = (values[part] - sum(block @ values[other] for other, block in panel.items())) @ inverse
            step = np.empty(sum(map(len, values)))
            step[np.concatenate(self._parts)] = np.concatenate(values)
            return step

        return solve
