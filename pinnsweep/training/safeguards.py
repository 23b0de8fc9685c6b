"""Keeps a second-order finish from fitting its points and not its problem."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pinnsweep.executors.batch import Batch
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.losses.points import TrainingPoints
from pinnsweep.models.base import network_for
from pinnsweep.models.fields import PointValues
from pinnsweep.settings import Run

_JUDGING_DRAW, _JUDGING_FACTOR = 2**41, 10


@dataclasses.dataclass(frozen=True)
class _Weight:
    """Names a component's weight among a batch's scalars."""

    component: int


def tempered(batch: Batch) -> Batch:
    """Beyond its natural scale a residual counts in proportion, not squared.

    Near a singular corner it cannot be small, and a single point there would otherwise undo the whole fit.
    """

    weights = {_Weight(component): column for component, column in enumerate(batch.weights.T)}
    function = functools.partial(_tempered_residuals, batch.residuals_at)
    return dataclasses.replace(batch, residuals_at=function, scalars={**batch.scalars, **weights})


def _tempered_residuals(residuals_at: Callable[[PointValues], Sequence[Any]], known: PointValues) -> list[Any]:
    return [
        residual / (1 + known.values[_Weight(component)] * residual * residual).sqrt().sqrt()
        for component, residual in enumerate(residuals_at(known))
    ]


def mean_residual_on_new_points(maker: BatchMaker, run: Run) -> Callable[[np.ndarray], float]:
    """Losses on different draws cannot be compared. These points crowd the edges, where a jump could hide."""
    training, batches, parts = TrainingPoints(maker, [run]), [], []
    for group in training.groups:
        if group.first.is_sampled:
            points, shares = group.first.place.graded_points(_JUDGING_FACTOR * group.count, run.seed, _JUDGING_DRAW)
        else:
            points = maker.formulation.fixed_points(group.first, group.count)
            shares = np.full(group.rows, 1 / group.rows)
        batches.append(training.at(group, [points[None]]))
        parts.append(np.tile(shares * len(shares) ** 0.5, len(group.components)))
    loss = LeastSquares(network_for(maker.outline, run.config), batches, (), run.config["executor"])
    factors = np.concatenate(parts)
    return lambda weights: float(np.nan_to_num(abs(loss.residuals(weights)) @ factors, nan=np.inf))
