"""A pack's training points, at first and when they are drawn anew."""

from collections.abc import Sequence

import numpy as np

from pinnsweep.models.adam import State
from pinnsweep.models.batch import Batch
from pinnsweep.models.choice import build_executor
from pinnsweep.training.batches import BatchMaker, Group, training_groups
from pinnsweep.training.pack import Run
from pinnsweep.training.view import network_for

_CANDIDATES_PER_POINT = 10


def training_batches(
    maker: BatchMaker, runs: Sequence[Run], draw: int = 0, weights: np.ndarray | None = None, device: str = "cpu"
) -> list[tuple[Group, Batch]]:
    """Given `weights`, the points favour the places where those leave large residuals."""
    batches = []
    for group in training_groups(maker.formulation, runs[0].config):
        is_guided = weights is not None and group.first.is_sampled
        chosen = _by_residual(maker, runs, group, draw, weights, device) if is_guided else ()  # type: ignore[arg-type]
        batches.append((group, maker.training(runs, group, draw, chosen=chosen)))
    return batches


def _by_residual(
    maker: BatchMaker, runs: Sequence[Run], group: Group, draw: int, weights: np.ndarray, device: str
) -> list[np.ndarray]:
    """Half of the chance is spread evenly, and half in proportion to the residual (Wu et al. 2023)."""
    config = runs[0].config
    candidates = maker.training(runs, group, draw, _CANDIDATES_PER_POINT)
    executor = build_executor(
        network_for(maker.frame, config), [candidates], 0, State.fresh(weights), device, config["executor"]
    )
    chosen = []
    for run, residuals, gains in zip(runs, executor.residuals(0), candidates.weights):
        with np.errstate(all="ignore"):
            size = np.sqrt(gains @ residuals.astype(float) ** 2)
            chance = 1 + np.nan_to_num(size / size.mean(), nan=0, posinf=0)
        picks = np.random.default_rng([run.seed, 3, draw]).choice(
            len(chance), group.count, False, chance / chance.sum()
        )
        chosen.append(maker.points(group, run, draw, _CANDIDATES_PER_POINT)[:, picks])
    return chosen
