"""An eigenvalue problem has many solutions. A network starts from a sketch of the one that is nearest to the guess."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.executors.choice import build_executor
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.scoring import sketch_batches
from pinnsweep.models.base import network_for
from pinnsweep.models.scaling import starts_from_sketch
from pinnsweep.optimisers.adam import Adam
from pinnsweep.settings import Run

_SCHEDULE = {"epochs": 2000, "lr": 1e-2, "lr_decay": 0.1}


def sketched(maker: BatchMaker, runs: Sequence[Run], weights: np.ndarray, device: str) -> np.ndarray:
    """The runs' initial weights, with those of the runs that start from the pilot's sketch fitted to it."""
    chosen = [at for at, run in enumerate(runs) if starts_from_sketch(maker.outline, run.config, maker.scaling(run))]
    if not chosen:
        return weights
    network = network_for(maker.outline, config := runs[0].config)
    adam, batches = Adam([_SCHEDULE] * len(chosen), network), sketch_batches(maker, [runs[at] for at in chosen])
    executor = build_executor(network, batches, len(batches), adam.start(weights[chosen]), device, config["executor"])
    adam.advance(executor, 0, int(_SCHEDULE["epochs"]), np.ones(len(chosen), bool))
    weights = weights.copy()
    weights[chosen] = executor.state().weights
    return weights
