"""Adam, with torch's default coefficients, written once for every executor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


@dataclass(frozen=True)
class State:
    """All that training changes. Each array is [runs, size]."""

    weights: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    guide: np.ndarray | None = None  # the weights whose residuals chose the present points, if any did

    @classmethod
    def fresh(cls, weights: np.ndarray) -> "State":
        return cls(weights, np.zeros_like(weights), np.zeros_like(weights))


def adam_update(
    weights: Any, mean: Any, variance: Any, gradient: Any, step_size: Any, epsilon: Any
) -> tuple[Any, Any, Any]:
    mean = BETA1 * mean + (1 - BETA1) * gradient
    variance = BETA2 * variance + (1 - BETA2) * gradient * gradient
    return weights - step_size * mean / (variance.sqrt() + epsilon), mean, variance


def adam_schedule(rates: np.ndarray, steps_done: int) -> np.ndarray:
    """Learning rates [steps, runs] -> the step size and epsilon, bias-corrected: [steps, runs, 2]."""
    step = steps_done + 1 + np.arange(len(rates))[:, None]
    correction = np.sqrt(1 - BETA2**step)
    step_size = rates * correction / (1 - BETA1**step)
    return np.stack(np.broadcast_arrays(step_size, EPSILON * correction), axis=-1)
