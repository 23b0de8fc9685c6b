"""Rough needs of one run, from its shape. They size the first pack; measurements take over from there."""

from dataclasses import dataclass

import numpy as np

from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Config, dtype_of
from pinnsweep.training.batches import network_of, streams_of, training_groups

_SCORED_POINTS = 16_000


@dataclass(frozen=True)
class Cost:
    step_flops: float
    log_flops: float
    weight_bytes: int
    result_bytes: float  # what a checkpoint sends to the driver
    memory_bytes: float

    def flops(self, steps: float, log_every: int) -> float:
        return steps * self.step_flops + (steps / log_every + 1) * self.log_flops


def cost_of(formulation: Formulation, config: Config) -> Cost:
    network, groups = network_of(formulation, config), training_groups(formulation, config)
    per_value = 2 * network.size + 40 * network.layers * network.width  # products, then activations
    values = sum(count * len(streams_of(formulation, terms)) for terms, count in groups)
    points = sum(count for _, count in groups) + _SCORED_POINTS
    log_points = config["epochs"] / config["log_every"] + 2
    weight_bytes = np.dtype(dtype_of(config)).itemsize * network.size
    result_bytes = 3 * weight_bytes + 8 * log_points * (4 + len(groups) + 2 * network.outputs)
    return Cost(
        step_flops=3 * per_value * values,
        log_flops=per_value * (2 * values + _SCORED_POINTS),
        weight_bytes=weight_bytes,
        result_bytes=result_bytes,
        memory_bytes=4 * result_bytes + 64 * points * (network.inputs + network.outputs),
    )
