"""What an executor is given: points, their weights, and the pointwise function to apply to the network there."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.models.fields import PointValues
from pinnsweep.models.streams import Stream


class Pooling(NamedTuple):
    """Makes a batch an integral: its residuals are weighted sums of the pointwise ones, each over a row of points."""

    rows: int
    weights: np.ndarray  # [points]
    is_first: bool  # otherwise it adds to the sums of the batch before it, and both have the totals as their residuals


@dataclass(frozen=True)
class Batch:
    """A set of points for each run. Runs with the same seed and constants share a draw of them.

    The network is evaluated once per side: an interface has two, all else one. The batch adds
    sum(weights * mean(point_weights * residuals**2)) to a run's loss.
    """

    residuals_at: Callable[[PointValues], Sequence[Any]]  # one for each component
    streams: tuple[Stream, ...]
    regions: tuple[int, ...]  # by side
    inputs: np.ndarray  # [draws, sides, coordinates, points]
    columns: Mapping[Hashable, np.ndarray]  # each [draws, points]
    constants: Mapping[str, np.ndarray]  # each [draws]
    draw: np.ndarray  # [runs]
    scalars: Mapping[Any, np.ndarray]  # each [runs]
    weights: np.ndarray  # [runs, components]
    point_weights: np.ndarray | None = None  # [draws, points]; None for all 1
    pooling: Pooling | None = None

    @property
    def points(self) -> int:
        return self.inputs.shape[-1]

    @property
    def rows(self) -> int:
        """The residuals that each component has."""
        return self.pooling.rows if self.pooling else self.points

    @property
    def components(self) -> int:
        return self.weights.shape[1]

    def of_runs(self, runs: Any) -> "Batch":
        """Of some of its runs, each with a draw of its own."""
        draws = self.draw[runs]
        return replace(
            self,
            inputs=self.inputs[draws],
            columns={name: values[draws] for name, values in self.columns.items()},
            constants={name: values[draws] for name, values in self.constants.items()},
            draw=np.arange(len(runs)),
            scalars={name: values[runs] for name, values in self.scalars.items()},
            weights=self.weights[runs],
            point_weights=None if self.point_weights is None else self.point_weights[draws],
        )

    def has_points_of(self, other: "Batch") -> bool:
        """Whether it holds the very same arrays, so that an executor need not lay them out again."""
        mine, others = ((each.inputs, each.columns, each.constants, each.point_weights) for each in (self, other))
        return all(own is theirs for own, theirs in zip(mine, others))

    def has_scalars_of(self, other: "Batch") -> bool:
        """A run keeps its constants from one draw to another."""
        return self.scalars is other.scalars and self.weights is other.weights and self.constants is other.constants
