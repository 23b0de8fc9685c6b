"""Compares an executor, as it will train, with autograd in float64 on the CPU."""

from dataclasses import replace

import numpy as np

from pinnsweep.executors.base import Executor, State
from pinnsweep.executors.torch_executor import TorchExecutor

_TOLERANCES = {False: 1e-4, True: 2e-2}  # by whether products are rounded to TF32
_NEVER_ROUNDING = 0.1
_NUDGE = 0.03  # of the weights: fresh biases are zero, which would hide their faults


def disagreement(executor: Executor) -> tuple[float, str]:
    """The worst relative error of residuals and gradients; and if that is more than rounding explains, where it is.

    It takes fresh weights, since trained ones leave residuals that are all cancellation. The state ends as it was.
    """
    network, batches, held = executor.network, list(executor.batches), executor.state().weights
    runs, weights = sorted({0, len(held) // 2, len(held) - 1}), held.copy()
    for run in runs:
        fresh = network.initial_weights(run) + np.random.default_rng(run).normal(0, _NUDGE, network.size)
        weights[run, : network.parameters] = fresh[: network.parameters]
    own = [batch.of_runs(runs) for batch in batches]
    exact, plain = (
        TorchExecutor(network, own, executor.trained, State(weights[runs].astype(dtype)))
        for dtype in (float, held.dtype)
    )
    for index, batch in enumerate(batches[: executor.trained]):  # so that no term hides behind a heavier one
        squares, gains = exact.norms(index)[0], batch.weights.copy()
        gains[runs] = np.divide(1, squares, out=np.ones_like(squares), where=(squares > 1e-30) & (squares < 1e30))
        executor.update(index, evened := replace(batch, weights=gains))
        for reference in (exact, plain):
            reference.update(index, evened.of_runs(runs))
    executor.load(weights)
    with np.errstate(all="ignore"):
        found = {
            name: (_error(values[runs], right), _error(rounded, right))
            for (name, values), right, rounded in zip(
                _results(executor).items(), _results(exact).values(), _results(plain).values()
            )
        }
    executor.load(held)
    executor.update_all(batches[: executor.trained])
    # Where plain float32 loses digits, so may a kernel, but never so many that zeros would pass.
    tolerance = _TOLERANCES[getattr(network, "tf32", False)]
    wrong = (name for name, (error, own) in found.items() if error > min(_NEVER_ROUNDING, max(tolerance, 100 * own)))
    return max(error for error, _ in found.values()), next(wrong, "")


def _results(executor: Executor) -> dict[str, np.ndarray]:
    residuals = {f"residuals of batch {index + 1}": executor.residuals(index) for index in range(len(executor.batches))}
    return residuals | ({"gradients": executor.gradient()} if executor.trained else {})


def _error(values: np.ndarray, right: np.ndarray) -> float:
    """Of the worst component, over its largest magnitude. What float32 cannot hold is left out."""
    counts = abs(right) < 1e30
    errors = np.where(counts, np.nan_to_num(abs(values - right), nan=np.inf, posinf=np.inf), 0)
    others = (0, -1)
    return float((errors.max(others) / np.maximum(np.where(counts, abs(right), 0).max(others), 1e-30)).max())
