"""Adam (Kingma and Ba 2015), with torch's default coefficients.

Each weight steps by a running mean of its gradient, over the root of a running mean of its square.
"""

from typing import Any

import numpy as np

from pinnsweep.executors.base import Executor, State, UpdateRule
from pinnsweep.optimisers.base import FirstOrder, Workload

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def _update(weights: Any, mean: Any, variance: Any, gradient: Any, step_size: Any, epsilon: Any) -> tuple[Any, ...]:
    mean = BETA1 * mean + (1 - BETA1) * gradient
    variance = BETA2 * variance + (1 - BETA2) * gradient * gradient
    return weights - step_size * mean / (variance.sqrt() + epsilon), mean, variance


_RULE = UpdateRule(_update, ("mean", "variance"))


class Adam(FirstOrder):
    def start(self, weights: np.ndarray) -> State:
        return State(weights, {name: np.zeros_like(weights) for name in _RULE.named})

    def advance(self, executor: Executor, epoch: int, steps: int, active: np.ndarray) -> None:
        """The means start at 0. The correction for that goes into the step size and epsilon."""
        step = epoch + 1 + np.arange(steps)[:, None]
        correction, coefficients = np.sqrt(1 - BETA2**step), np.empty((steps, len(active), 2))
        coefficients[..., 0] = self.learning_rates(epoch, steps) * correction / (1 - BETA1**step)
        coefficients[..., 1] = EPSILON * correction
        executor.advance(_RULE, coefficients, active)

    @staticmethod
    def flops(work: Workload) -> float:
        return work.gradient_flops

    @staticmethod
    def numbers(work: Workload) -> float:
        return 2 * work.size
