"""Rough needs of one run, from its shape. They size the first pack; measurements take over from there."""

from dataclasses import dataclass

import numpy as np

from pinnsweep.losses.groups import training_groups
from pinnsweep.models.base import network_for
from pinnsweep.optimisers.base import Workload, finish_of, first_order_of, resampling
from pinnsweep.problems.formulation import Formulation
from pinnsweep.settings import AUTO, Config, dtype_of

_TYPICAL_PASSES = 20  # over all of a run's `auto` windows
_SCORED_POINTS = 16_000
_TILE_ROW_BYTES = 3000  # of the CPU kernels, for each neuron and batch
_POINTS_IN_FLIGHT = 2**15  # of one batch, on the largest GPUs
_PYTHON_FLOPS = 2e7  # what a finish's Python overhead could have computed in an iteration


@dataclass(frozen=True)
class Cost:
    work: Workload
    epochs: int
    passes: int  # through its epochs and its finish
    epoch_flops: float  # with its share of the scoring
    finish_flops: float  # for an iteration
    log_flops: float
    weight_bytes: int
    result_bytes: float  # what a checkpoint sends to the driver
    memory_bytes: float  # for each run of a pack
    stash_bytes: float  # for a whole pack on a GPU: the activations that its kernels keep
    peak_bytes: float  # for a run alone, with its finish and the copies on its way to the store

    def flops(self, start: float, stop: float) -> float:
        adam = min(stop, self.epochs) - min(start, self.epochs)
        return self.passes * (adam * self.epoch_flops + (stop - start - adam) * self.finish_flops) + self.log_flops


def cost_of(formulation: Formulation, config: Config) -> Cost:
    network, groups = network_for(formulation.outline, config), training_groups(formulation, config)
    optimiser, finish = first_order_of(config), finish_of(config)
    streams = [len(each.first.regions) * len(each.streams(network.inputs)) for each in groups]
    values = sum(each.count * own for each, own in zip(groups, streams))
    work = Workload(network.size, sum(each.rows * len(each.components) for each in groups), 3 * network.flops * values)
    log_flops = network.flops * (2 * values + _SCORED_POINTS)

    # Ten times the points are candidates for a draw by residual, and as many again judge a finish that resamples.
    draws = resampling(config, finishing=True)
    extra = 10 * ((draws in ("residual", "focused")) + (finish is not None and draws != "none"))
    points = sum(group.count for group in groups) * (1 + extra) + _SCORED_POINTS
    number_bytes = np.dtype(dtype_of(config)).itemsize
    history_bytes = 8 * (config["epochs"] / config["log_every"] + 2) * (4 + len(groups) + 2 * network.outputs)
    result_bytes = number_bytes * (network.size + optimiser.numbers(work)) + history_bytes
    memory_bytes = 4 * result_bytes + 64 * points * (network.inputs + network.outputs)
    tile_bytes = _TILE_ROW_BYTES * network.neurons * (2 * len(groups) + 1)
    passes = _passes(config)
    return Cost(
        work=work,
        epochs=config["epochs"],
        passes=passes,
        epoch_flops=optimiser.flops(work) + log_flops / config["log_every"],
        finish_flops=_PYTHON_FLOPS + (finish.flops(work) if finish else 0),
        log_flops=log_flops,
        weight_bytes=passes * number_bytes * network.size,
        result_bytes=result_bytes,
        memory_bytes=memory_bytes,
        stash_bytes=4 * _POINTS_IN_FLIGHT * network.neurons * sum(streams),
        peak_bytes=memory_bytes + 4 * result_bytes + tile_bytes + 8 * (finish.numbers(work) if finish else 0),
    )


def _passes(config: Config) -> int:
    if config.get("windows") != AUTO:
        return config.get("windows", 1)
    return _TYPICAL_PASSES if config.get("window_passes", AUTO) == AUTO else config["window_passes"]
