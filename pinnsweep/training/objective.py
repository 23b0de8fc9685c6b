"""One run's loss in float64, as a least-squares problem in its weights."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.models.adam import State
from pinnsweep.models.batch import Batch
from pinnsweep.models.choice import build_executor
from pinnsweep.models.jacobian import fill_jacobian
from pinnsweep.models.network import Network


class Objective:
    """The loss is the sum of the squares of `residuals`. The `others` are held only to be scored."""

    def __init__(
        self, network: Network, batches: Sequence[Batch], others: Sequence[Batch] = (), executor: str = "auto"
    ) -> None:
        self.network, self.batches = network, batches
        state = State.fresh(np.zeros((1, network.size)))
        self.executor = build_executor(network, [*batches, *others], len(batches), state, "cpu", executor)
        self.roots = [np.sqrt(batch.weights[0] / batch.points)[:, None] for batch in batches]

    def loss(self, weights: np.ndarray) -> float:
        self.executor.load(weights[None])
        with np.errstate(all="ignore"):
            loss = sum(batch.weights[0] @ self.executor.norms(index)[0][0] for index, batch in enumerate(self.batches))
        return float(loss) if np.isfinite(loss) else np.inf

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        self.executor.load(weights[None])
        return self.executor.gradient()[0]

    def residuals(self, weights: np.ndarray) -> np.ndarray:
        """By batch, component and point."""
        self.executor.load(weights[None])
        with np.errstate(all="ignore"):
            return np.concatenate(
                [(root * self.executor.residuals(index)[0]).ravel() for index, root in enumerate(self.roots)]
            )

    def jacobian(self, weights: np.ndarray) -> np.ndarray:
        sizes = [batch.residuals * batch.points for batch in self.batches]
        jacobian = np.zeros((sum(sizes), self.network.size))
        for batch, root, rows in zip(self.batches, self.roots, np.split(jacobian, np.cumsum(sizes))):
            with np.errstate(all="ignore"):
                fill_jacobian(self.network, batch, weights, root, rows.reshape(batch.residuals, batch.points, -1))
        return jacobian
