"""The damped least-squares problem of a Gauss-Newton step: the least of |target + J step|² + damping |step|²."""

import dataclasses
from collections.abc import Callable

import numpy as np

from pinnsweep.models.jacobian import fill_jacobian
from pinnsweep.training.objective import Objective

Solver = Callable[[np.ndarray], np.ndarray]  # target -> step

_MOST_DENSE_REGIONS = 4


def linearised(objective: Objective, weights: np.ndarray) -> "Dense | ByRegion":
    network = objective.network
    is_sparse = network.regions > _MOST_DENSE_REGIONS and len(network.unshared) > network.layers
    return (ByRegion if is_sparse else Dense)(objective, weights)


class Dense:
    """Solves in the space of the weights or of the residuals, whichever is smaller."""

    def __init__(self, objective: Objective, weights: np.ndarray) -> None:
        self._jacobian = jacobian = objective.jacobian(weights)
        self._is_tall = len(jacobian) >= len(weights)
        self.gram = jacobian.T @ jacobian if self._is_tall else jacobian @ jacobian.T

    def solver(self, damping: float) -> Solver:
        from scipy.linalg import cho_factor, cho_solve

        damped = self.gram.copy().T  # symmetric, and now in the order that LAPACK works in
        damped[np.diag_indices_from(damped)] += damping
        factor = cho_factor(damped, overwrite_a=True, check_finite=False)
        if self._is_tall:
            return lambda target: -cho_solve(factor, target @ self._jacobian, check_finite=False)
        return lambda target: -cho_solve(factor, target, check_finite=False) @ self._jacobian


class ByRegion:
    """For regions that share no layer. A batch touches the weights of at most two, so the system is sparse."""

    def __init__(self, objective: Objective, weights: np.ndarray) -> None:
        from scipy.sparse import coo_array

        network, self._size = objective.network, len(weights)
        self._blocks: list[tuple[np.ndarray, np.ndarray]] = []  # the weights that a batch touches, and its Jacobian
        everything = np.arange(network.size)
        for batch, root in zip(objective.batches, objective.roots):
            local = dataclasses.replace(network, regions=len(batch.regions))
            touched = np.arange(local.size) + network.parameters - local.parameters  # right for the unknowns
            for side, region in enumerate(batch.regions):
                for own, whole in zip(local.matrices(touched, side), network.matrices(everything, region)):
                    own[:] = whole
            block = np.zeros((batch.residuals, batch.points, local.size))
            with np.errstate(all="ignore"):
                sides = dataclasses.replace(batch, regions=tuple(range(local.regions)))
                fill_jacobian(local, sides, weights[touched], root, block)
            self._blocks.append((touched, block.reshape(-1, local.size)))
        values = np.concatenate([(block.T @ block).ravel() for _, block in self._blocks])
        cells = np.hstack([np.reshape(np.meshgrid(touched, touched), (2, -1)) for touched, _ in self._blocks])
        self.gram = coo_array((values, tuple(cells)), (self._size, self._size)).tocsc()

    def solver(self, damping: float) -> Solver:
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        damped = self.gram + damping * eye_array(self._size, format="csc")
        try:
            factor = splu(damped, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        except RuntimeError as error:
            raise np.linalg.LinAlgError(error) from error
        return lambda target: -factor.solve(self._pulled_back(target))

    def _pulled_back(self, target: np.ndarray) -> np.ndarray:
        total = np.zeros(self._size)
        parts = np.split(target, np.cumsum([len(block) for _, block in self._blocks]))
        for (touched, block), part in zip(self._blocks, parts):
            np.add.at(total, touched, part @ block)
        return total
