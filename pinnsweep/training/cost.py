"""Rough needs of one run, from its shape. They size the first pack; measurements take over from there."""

from dataclasses import dataclass

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import Config, dtype_of
from pinnsweep.training.batches import training_groups
from pinnsweep.training.optimisers import MOST_JACOBIAN_ENTRIES, MOST_PARAMETERS
from pinnsweep.training.view import network_for

_SCORED_POINTS = 16_000
_PYTHON_FLOPS = 2e7  # what an iteration's Python overhead could have computed


@dataclass(frozen=True)
class Cost:
    epochs: int
    epoch_flops: float  # with its share of the scoring
    finish_flops: float  # for an iteration
    log_flops: float
    weight_bytes: int
    result_bytes: float  # what a checkpoint sends to the driver
    memory_bytes: float

    def flops(self, start: float, stop: float) -> float:
        adam = min(stop, self.epochs) - min(start, self.epochs)
        return adam * self.epoch_flops + (stop - start - adam) * self.finish_flops + self.log_flops


def _residual_count(formulation: Formulation, config: Config) -> int:
    groups = training_groups(formulation, config)
    return sum(group.count * len(term.needs.components) for group in groups for term in group.terms)


def cost_of(formulation: Formulation, config: Config) -> Cost:
    network, groups = network_for(formulation.frame, config), training_groups(formulation, config)
    size, residuals = network.size, _residual_count(formulation, config)
    per_value = sum(2 * rows * columns + 40 * rows for rows, columns in network.shapes)  # products, then activations
    values = sum(each.count * len(each.first.regions) * len(each.streams(network.inputs)) for each in groups)
    points = sum(group.count for group in groups) * (11 if config["resample"] == "residual" else 1) + _SCORED_POINTS
    step, log = 3 * per_value * values, per_value * (2 * values + _SCORED_POINTS)
    algebra = {"gauss-newton": 30 * step + 3 * residuals * size * min(size, residuals), "slsqp": 200 * size**2}
    weight_bytes = np.dtype(dtype_of(config)).itemsize * size
    result_bytes = 3 * weight_bytes + 8 * (config["epochs"] / config["log_every"] + 2) * (
        4 + len(groups) + 2 * network.outputs
    )
    return Cost(
        epochs=config["epochs"],
        epoch_flops=step + log / config["log_every"],
        finish_flops=4 * step
        + _PYTHON_FLOPS
        + algebra.get(config["finish"], 30 * size**2 * (config["finish"] == "broyden")),
        log_flops=log,
        weight_bytes=weight_bytes,
        result_bytes=result_bytes,
        memory_bytes=4 * result_bytes + 64 * points * (network.inputs + network.outputs),
    )


def require_feasible(formulation: Formulation, config: Config) -> None:
    size, finish = network_for(formulation.frame, config).size, config["finish"]
    if size > MOST_PARAMETERS.get(finish, size):
        fitting = " or ".join(name for name in ("broyden", "lbfgs") if size <= MOST_PARAMETERS.get(name, size))
        raise InputError(
            f"finish: {finish} is dense, and takes at most {MOST_PARAMETERS[finish]:,} parameters, "
            f"but this network has {size:,}; use {fitting}, or a smaller network"
        )
    if finish == "gauss-newton" and size * _residual_count(formulation, config) > MOST_JACOBIAN_ENTRIES:
        raise InputError("finish: gauss-newton would need a Jacobian of more than 2 GiB; use broyden, or fewer points")
