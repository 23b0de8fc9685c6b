"""`val_loss`: an estimate of the squared error that needs no exact solution."""

import itertools
from collections.abc import Sequence

import numpy as np

from pinnsweep.executors.base import Executor
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.groups import groups_of
from pinnsweep.losses.weights import EMPHASIS, natural_weights
from pinnsweep.settings import Run

VALIDATION_POINTS = (1024, 128)  # in a volume, and on faces
_SMOOTH_DEGREE = 2
# Solving an equation averages its residual, so what oscillates in it causes far less error than its trend does.
_ROUGH_SHARE = 1 / 64


class Validation:
    def __init__(self, maker: BatchMaker, runs: Sequence[Run]) -> None:
        groups = groups_of(maker.formulation.terms, lambda term: term.count(*VALIDATION_POINTS))
        self.batches, self._are_equations, self._modes = [], [], []
        for group in groups:
            points = maker.formulation.fixed_points(group.first, group.count)
            weights = [natural_weights(group, maker.scaling(run)) for run in runs]
            self.batches.append(maker.of_terms(runs, group, [points[None]] * len(runs), weights))
            self._are_equations.append(np.array([term.kind == "equation" for term in group.components]))
            self._modes.append(smooth_modes(points))

    def loss(self, executor: Executor, first: int) -> np.ndarray:
        """For each run. The executor holds our batches from `first` on."""
        total = 0
        for index, (batch, is_equation, modes) in enumerate(zip(self.batches, self._are_equations, self._modes), first):
            if is_equation.any():
                squares = squares_that_count(executor.residuals(index).astype(float), is_equation, modes)
            else:
                squares, _ = executor.norms(index)
            total += (batch.weights * squares).sum(1)
        return np.asarray(total)


def squares_that_count(residuals: np.ndarray, is_equation: np.ndarray | bool, modes: np.ndarray) -> np.ndarray:
    """[runs, components, points] -> [runs, components]."""
    squares = np.vecdot(residuals, residuals) / residuals.shape[-1]
    smooth = (np.vecdot(residuals[:, :, None], modes) ** 2).sum(-1) / residuals.shape[-1]
    damped = ((1 - _ROUGH_SHARE) * smooth + _ROUGH_SHARE * squares) / EMPHASIS["equation"] ** 2
    return np.where(is_equation, damped, squares)


def smooth_modes(points: np.ndarray) -> np.ndarray:
    """[modes, points]: the lowest cosines, made orthonormal."""
    varying = points[np.ptp(points, axis=1) > 0]
    angles = np.pi * (varying - varying.min(1, keepdims=True)) / np.ptp(varying, axis=1, keepdims=True)
    chosen = itertools.combinations_with_replacement(range(len(angles) + 1), _SMOOTH_DEGREE)  # the last is no axis
    degrees = (np.bincount(each, minlength=len(angles) + 1)[:-1, None] for each in chosen)
    waves = [np.cos(each * angles).prod(0) for each in degrees]
    return np.linalg.qr(np.transpose(waves))[0].T.copy()
