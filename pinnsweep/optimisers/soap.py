"""SOAP (Vyas and others 2024): Adam, in the eigenvectors of each weight matrix's row and column statistics.

Those follow the gradient's outer products, as in Shampoo. They turn slowly, by a power iteration now and then.
"""

from collections.abc import Sequence

import numpy as np

from pinnsweep.executors.base import Executor, State
from pinnsweep.models.base import Network
from pinnsweep.optimisers.base import FirstOrder, Workload
from pinnsweep.settings import Config

BETA1, BETA2, EPSILON = 0.95, 0.95, 1e-8
TURN_EVERY = 10  # steps


class Soap(FirstOrder):
    """Matrices of one shape are stepped together. Its arrays are [runs, matrices, rows, columns], on the host."""

    def __init__(self, configs: Sequence[Config], network: Network) -> None:
        super().__init__(configs, network)
        by_shape: dict[tuple[int, ...], list[np.ndarray]] = {}
        for block in (*network.blocks, *np.arange(network.parameters, network.size).reshape(-1, 1, 1)):
            by_shape.setdefault(block.shape, []).append(block)
        self._positions = list(map(np.array, by_shape.values()))
        self._arrays: list[dict[str, np.ndarray]] = []

    def start(self, weights: np.ndarray) -> State:
        shapes = {
            f"{name} {group}": shape
            for group, each in enumerate(self._positions)
            for name, shape in _shapes(*each.shape).items()
        }
        return State(
            weights, {name: np.zeros((len(weights), np.prod(shape)), weights.dtype) for name, shape in shapes.items()}
        )

    def share(self, state: State) -> State:
        self._arrays = [
            {
                name: state.named[f"{name} {group}"].reshape(-1, *shape).copy()
                for name, shape in _shapes(*each.shape).items()
            }
            for group, each in enumerate(self._positions)
        ]
        return State(state.weights)

    def kept(self) -> dict[str, np.ndarray]:
        return {
            f"{name} {group}": each.reshape(len(each), -1).copy()
            for group, own in enumerate(self._arrays)
            for name, each in own.items()
        }

    def advance(self, executor: Executor, epoch: int, steps: int, active: np.ndarray) -> None:
        weights = executor.state().weights
        rates = self.learning_rates(epoch, steps).astype(weights.dtype)
        with np.errstate(all="ignore"):
            for step, rate in enumerate(rates[..., None, None, None], epoch):
                gradient = executor.gradient()
                for positions, arrays in zip(self._positions, self._arrays):
                    weights[:, positions] -= rate * _direction(arrays, gradient.take(positions, 1), step)
                executor.load(weights)

    @staticmethod
    def flops(work: Workload) -> float:
        return work.gradient_flops + 1e7 + 20 * work.size**1.5

    @staticmethod
    def numbers(work: Workload) -> float:
        return 10 * work.size


def _shapes(count: int, rows: int, columns: int) -> dict[str, tuple[int, int, int]]:
    sizes = {"mean": (rows, columns), "variance": (rows, columns)}
    sizes |= dict.fromkeys(["left", "left basis"], (rows, rows)) | dict.fromkeys(
        ["right", "right basis"], (columns, columns)
    )
    return {name: (count, *size) for name, size in sizes.items()}


def _direction(arrays: dict[str, np.ndarray], gradient: np.ndarray, step: int) -> np.ndarray | float:
    """The first gradient only sets the bases up."""
    direction: np.ndarray | float = 0.0
    if step:
        left, right = arrays["left basis"], arrays["right basis"]
        arrays["mean"] += (1 - BETA1) * (gradient - arrays["mean"])
        arrays["variance"] += (1 - BETA2) * (np.square(left.mT @ gradient @ right) - arrays["variance"])
        turned = left.mT @ arrays["mean"] @ right / (np.sqrt(arrays["variance"]) + EPSILON)
        direction = left @ turned @ right.mT * ((1 - BETA2**step) ** 0.5 / (1 - BETA1**step))
    for side, own, axis in (("left", gradient, -2), ("right", gradient.mT, -1)):
        arrays[side] += (1 - BETA2) * (own @ own.mT - arrays[side])
        if step % TURN_EVERY == 0:
            _turn(arrays, side, axis, is_first=not step)
    return direction


def _turn(arrays: dict[str, np.ndarray], side: str, axis: int, is_first: bool) -> None:
    """The basis is ordered by falling eigenvalue, and the variances move with it."""
    statistics, basis = np.nan_to_num(arrays[side], posinf=0, neginf=0), arrays[f"{side} basis"]
    if is_first:
        basis[:] = np.linalg.eigh(statistics)[1][..., ::-1]
        return
    images = statistics @ basis
    order = np.argsort(-(basis * images).sum(-2), kind="stable")
    arrays["variance"] = np.take_along_axis(arrays["variance"], np.expand_dims(order, -3 - axis), axis)
    basis[:] = np.linalg.qr(np.take_along_axis(images, order[..., None, :], -1))[0]
