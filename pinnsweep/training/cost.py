"""Rough needs of one run, from its shape. They size the first pack; measurements take over from there."""

from dataclasses import dataclass

import numpy as np

from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Config, dtype_of, resampling
from pinnsweep.training.batches import training_groups
from pinnsweep.training.view import network_for

_SCORED_POINTS = 16_000
_TILE_ROW_BYTES = 3000  # of the CPU kernels, for each neuron and batch
_PYTHON_FLOPS = 2e7  # what an iteration's Python overhead could have computed


@dataclass(frozen=True)
class Cost:
    epochs: int
    epoch_flops: float  # with its share of the scoring
    finish_flops: float  # for an iteration
    log_flops: float
    weight_bytes: int
    result_bytes: float  # what a checkpoint sends to the driver
    memory_bytes: float  # for each run of a pack
    peak_bytes: float  # for a run alone, with its finish and the copies on its way to the store

    def flops(self, start: float, stop: float) -> float:
        adam = min(stop, self.epochs) - min(start, self.epochs)
        return adam * self.epoch_flops + (stop - start - adam) * self.finish_flops + self.log_flops


def residual_count(formulation: Formulation, config: Config) -> int:
    groups = training_groups(formulation, config)
    return sum(group.count * len(term.needs.components) for group in groups for term in group.terms)


def cost_of(formulation: Formulation, config: Config) -> Cost:
    network, groups = network_for(formulation.frame, config), training_groups(formulation, config)
    size, residuals = network.size, residual_count(formulation, config)
    per_value = sum(2 * rows * columns + 40 * rows for rows, columns in network.shapes)  # products, then activations
    values = sum(each.count * len(each.first.regions) * len(each.streams(network.inputs)) for each in groups)
    # Ten times the points are candidates for a draw by residual, and as many again judge a finish that resamples.
    is_judged = config["finish"] != "none" and resampling(config, finishing=True) != "none"
    extra = 10 * ((resampling(config, finishing=True) == "residual") + is_judged)
    points = sum(group.count for group in groups) * (1 + extra) + _SCORED_POINTS
    step, log = 3 * per_value * values, per_value * (2 * values + _SCORED_POINTS)
    algebra = {"gauss-newton": 30 * step + 3 * residuals * size * min(size, residuals), "slsqp": 200 * size**2}
    weight_bytes = np.dtype(dtype_of(config)).itemsize * size
    result_bytes = 3 * weight_bytes + 8 * (config["epochs"] / config["log_every"] + 2) * (
        4 + len(groups) + 2 * network.outputs
    )
    memory_bytes = 4 * result_bytes + 64 * points * (network.inputs + network.outputs)
    numbers_in_finish = {
        "gauss-newton": 2 * residuals * size + 3 * min(size, residuals) ** 2,
        "broyden": 2 * size**2,
        "slsqp": 12 * size**2,
        "lbfgs": 140 * size,
    }
    tile_bytes = _TILE_ROW_BYTES * network.layers * network.width * (2 * len(groups) + 1)
    return Cost(
        epochs=config["epochs"],
        epoch_flops=step + log / config["log_every"],
        finish_flops=4 * step
        + _PYTHON_FLOPS
        + algebra.get(config["finish"], 30 * size**2 * (config["finish"] == "broyden")),
        log_flops=log,
        weight_bytes=weight_bytes,
        result_bytes=result_bytes,
        memory_bytes=memory_bytes,
        peak_bytes=memory_bytes + 4 * result_bytes + tile_bytes + 8 * numbers_in_finish.get(config["finish"], 0),
    )
