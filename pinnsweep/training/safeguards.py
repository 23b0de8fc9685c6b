"""Keeps a second-order finish from fitting its points and not its problem."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from pinnsweep.models.batch import Batch, HeadInputs
from pinnsweep.problems.geometry import graded_shares
from pinnsweep.training.batches import BatchMaker, training_groups
from pinnsweep.training.objective import Objective
from pinnsweep.training.pack import Run
from pinnsweep.training.view import network_for

_JUDGING_DRAW, _JUDGING_FACTOR = 2**41, 10


def tempered(batch: Batch) -> Batch:
    """Beyond its natural scale a residual counts in proportion, not squared.

    Near a singular corner it cannot be small, and a single point there would otherwise undo the whole fit.
    """

    def head(inputs: HeadInputs) -> list[Any]:
        return [
            residual / (1 + inputs.values[f"#weight.{index}"] * residual * residual).sqrt().sqrt()
            for index, residual in enumerate(batch.head(inputs))
        ]

    weights = {f"#weight.{index}": column for index, column in enumerate(batch.weights.T)}
    return dataclasses.replace(batch, head=head, scalars={**batch.scalars, **weights})


def mean_residual_on_new_points(maker: BatchMaker, run: Run) -> Callable[[np.ndarray], float]:
    """Losses on different draws cannot be compared. These points crowd the edges, where a jump could hide."""
    graded, batches, parts = dataclasses.replace(run, config={**run.config, "sampling": "graded"}), [], []
    for group in training_groups(maker.formulation, run.config):
        points = maker.points(group, graded, _JUDGING_DRAW, _JUDGING_FACTOR)
        batches.append(maker.training([run], group, chosen=[points]))
        count = points.shape[1]
        own = graded_shares(group.first.place, points) if group.first.is_sampled else np.full(count, 1 / count)
        parts.append(np.tile(own * count**0.5, batches[-1].residuals))
    objective = Objective(network_for(maker.frame, run.config), batches, (), run.config["executor"])
    shares = np.concatenate(parts)
    return lambda weights: float(np.nan_to_num(abs(objective.residuals(weights)) @ shares, nan=np.inf))
