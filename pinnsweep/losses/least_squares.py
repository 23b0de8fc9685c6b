"""One run's loss in float64, as a least-squares problem in its weights."""

from collections.abc import Iterator, Sequence

import numpy as np

from pinnsweep.executors.base import State
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.choice import build_executor
from pinnsweep.models.base import Network


class LeastSquares:
    """The loss is the sum of the squares of `residuals`. The `others` are held only to be scored."""

    def __init__(
        self, network: Network, batches: Sequence[Batch], others: Sequence[Batch] = (), executor: str = "auto"
    ) -> None:
        self.network, state = network, State(np.zeros((1, network.size)))
        self.executor = build_executor(network, [*batches, *others], len(batches), state, "cpu", executor)
        self.batches, self.roots = list(batches), list(map(_roots, batches))
        self._transposed: np.ndarray | None = None

    def update(self, batches: Sequence[Batch]) -> None:
        """To other points or weights."""
        self.batches, self.roots = list(batches), list(map(_roots, batches))
        self.executor.update_all(batches)

    def value(self, weights: np.ndarray) -> float:
        self.executor.load(weights[None])
        with np.errstate(all="ignore"):
            loss = self.executor.loss(range(len(self.batches)))[0]
        return float(loss) if np.isfinite(loss) else np.inf

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        self.executor.load(weights[None])
        return self.executor.gradient()[0]

    def value_and_gradient(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        self.executor.load(weights[None])
        with np.errstate(all="ignore"):
            (loss,), (gradient,) = self.executor.loss_and_gradient()
        return float(loss) if np.isfinite(loss) else np.inf, gradient

    def residuals(self, weights: np.ndarray) -> np.ndarray:
        """By batch, component and point."""
        self.executor.load(weights[None])
        with np.errstate(all="ignore"):
            return np.concatenate(
                [(root * self.executor.residuals(index)[0]).ravel() for index, root in enumerate(self.roots)]
            )

    def jacobian(self, weights: np.ndarray) -> np.ndarray:
        """[residuals, size]. The next call writes over it."""
        if self._transposed is None:  # fresh pages would cost as much as filling them
            self._transposed = np.zeros((self.network.size, sum(root.size for root in self.roots)))
        self.executor.load(weights[None])
        ends = np.cumsum([root.size for root in self.roots])
        for index, (root, block) in enumerate(zip(self.roots, np.split(self._transposed, ends, axis=1))):
            positions, values = self.executor.jacobian(index)
            with np.errstate(all="ignore"):
                if len(positions) == len(block):
                    np.multiply(values, root, out=block.reshape(values.shape, copy=False))
                else:
                    block[positions] = (values * root).reshape(len(positions), -1)
        return self._transposed.T

    def jacobian_blocks(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each batch: the weights that it depends on, and its slopes [those weights, its residuals]."""
        self.executor.load(weights[None])
        for index, root in enumerate(self.roots):
            positions, values = self.executor.jacobian(index)
            with np.errstate(all="ignore"):
                values = values * root
            yield positions, values.reshape(len(positions), -1)


def _roots(batch: Batch) -> np.ndarray:
    """[components, rows]: the factor of each residual."""
    by_point = np.ones(batch.rows) if batch.point_weights is None else batch.point_weights[batch.draw[0]]
    return np.sqrt(batch.weights[0][:, None] / batch.rows * by_point)
