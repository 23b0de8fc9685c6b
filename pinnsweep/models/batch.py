"""What an executor is given: points, and the pointwise function to apply to the network's streams there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.models.rules import Stream


@dataclass(frozen=True)
class HeadInputs:
    """Tensors of shape [runs, points], or symbols that stand for them."""

    outputs: Sequence[Sequence[Mapping[Stream, Any]]]  # by side, field and stream
    unknowns: Sequence[Any]
    values: Mapping[str, Any]  # the batch's columns, constants and scalars


@dataclass(frozen=True)
class Batch:
    """A set of points for each run. Runs with the same seed and constants share a draw of them.

    The network is evaluated once per side: an interface has two, all else one. The batch adds
    sum(weights * mean(residuals**2)) to a run's loss.
    """

    head: Callable[[HeadInputs], Sequence[Any]]  # returns the residuals
    streams: tuple[Stream, ...]
    regions: tuple[int, ...]  # by side
    inputs: np.ndarray  # [draws, sides, coordinates, points]
    columns: Mapping[str, np.ndarray]  # each [draws, points]
    constants: Mapping[str, np.ndarray]  # each [draws]
    draw: np.ndarray  # [runs]
    scalars: Mapping[str, np.ndarray]  # each [runs]
    weights: np.ndarray  # [runs, residuals]

    @property
    def points(self) -> int:
        return self.inputs.shape[-1]

    @property
    def residuals(self) -> int:
        return self.weights.shape[1]
