"""`val_loss`: an estimate of the squared error that needs no exact solution."""

import itertools
from collections.abc import Sequence

import numpy as np

from pinnsweep.models.executor import Executor
from pinnsweep.training.batches import BatchMaker, groups_of
from pinnsweep.training.pack import Run
from pinnsweep.training.scales import EMPHASIS

_POINTS = (1024, 128)  # in a volume, and on faces
_SMOOTH_DEGREE = 2
# Solving an equation averages its residual, so what oscillates in it causes far less error than its trend does.
_ROUGH_SHARE = 1 / 64


class Validation:
    def __init__(self, maker: BatchMaker, runs: Sequence[Run]) -> None:
        groups = groups_of(maker.formulation.terms, lambda term: term.count(*_POINTS))
        self.batches = [maker.validation(runs, group) for group in groups]
        self._are_equations = [
            np.array([term.kind == "equation" for term in group.terms for _ in term.needs.components])
            for group in groups
        ]
        self._modes = [_smooth_modes(maker.formulation.fixed_points(group.first, group.count)) for group in groups]

    def loss(self, executor: Executor, first: int) -> np.ndarray:
        """For each run. The executor holds our batches from `first` on."""
        total = 0
        for index, (batch, is_equation, modes) in enumerate(zip(self.batches, self._are_equations, self._modes), first):
            if is_equation.any():
                residuals = executor.residuals(index).astype(float)
                squares = np.vecdot(residuals, residuals) / batch.points
                smooth = (np.vecdot(residuals[:, :, None], modes) ** 2).sum(-1) / batch.points
                damped = ((1 - _ROUGH_SHARE) * smooth + _ROUGH_SHARE * squares) / EMPHASIS["equation"] ** 2
                squares = np.where(is_equation, damped, squares)
            else:
                squares, _ = executor.norms(index)
            total += (batch.weights * squares).sum(1)
        return np.asarray(total)


def _smooth_modes(points: np.ndarray) -> np.ndarray:
    """[modes, points]: the lowest cosines, made orthonormal."""
    varying = points[np.ptp(points, axis=1) > 0]
    angles = np.pi * (varying - varying.min(1, keepdims=True)) / np.ptp(varying, axis=1, keepdims=True)
    degrees = itertools.product(range(_SMOOTH_DEGREE + 1), repeat=len(angles))
    waves = [np.cos(np.reshape(each, (-1, 1)) * angles).prod(0) for each in degrees if sum(each) <= _SMOOTH_DEGREE]
    return np.linalg.qr(np.transpose(waves))[0].T.copy()
