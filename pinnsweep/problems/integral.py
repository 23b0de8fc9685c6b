"""An integral constraint. Its residual is the mean, over space, of the measure times the integrand less the target."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.geometry.base import Geometry
from pinnsweep.geometry.place import Place
from pinnsweep.geometry.quadrature import instants, mean_rule

_INSTANTS = 32  # for each held axis
_NODES, _NODES_AT_INSTANTS = (1, 128, 1024), (1, 32, 144)  # on each part, by its dimension in space


@dataclass(frozen=True, eq=False)
class Integral:
    """The share of one region. Points come in `rows`, one for each instant, and their weights sum to that share."""

    place: Place
    held: tuple[int, ...]  # the axes of time and of parameters, at each of whose values it must hold
    measure: float  # in space, of all the regions' places
    is_first: bool  # of the regions' shares
    _rules: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @classmethod
    def over(cls, places: Sequence[Place], other_than_space: Sequence[int]) -> list["Integral"]:
        parts = [part for place in places for part in place.parts]
        spans = {tuple(part.bounds[axis] for axis in other_than_space) for part in parts}
        held = tuple(axis for axis in other_than_space if parts[0].extents[axis])
        if len(spans) > 1 or not all(set(held) <= set(part.free_axes) for part in parts):
            raise InputError("its place must be the same at every time, and for every value of a parameter")
        measure = sum(_in_space(part, held).measure for part in parts)
        return [cls(place, held, measure, not position) for position, place in enumerate(places)]

    @property
    def rows(self) -> int:
        return _INSTANTS * len(self.held) or 1

    @property
    def default_count(self) -> int:
        dimension = min(2, self.place.parts[0].dimension - len(self.held))
        return self.rows * len(self.place) * (_NODES_AT_INSTANTS if self.held else _NODES)[dimension]

    def rounded(self, count: int) -> int:
        return max(1, count // (least := self.rows * len(self.place))) * least

    def rule(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points [coordinates, count] and weights [count], for a `rounded` count."""
        if count not in self._rules:
            times = instants(self.place.parts[0], self.held, self.rows)
            self._rules[count] = self.rule_at(times, count // self.rows // len(self.place))
        return self._rules[count]

    def rule_at(self, times: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
        """With so many nodes on each part, at each of some values [held axes, rows]."""
        sections = [_in_space(part, self.held) for part in self.place.parts]
        rules = [mean_rule(section, nodes) for section in sections]
        points = np.tile(np.hstack([own for own, _ in rules]), times.shape[1])
        points[list(self.held)] = times.repeat(nodes * len(sections), axis=1)
        weights = np.concatenate([own * each.measure / self.measure for (_, own), each in zip(rules, sections)])
        return points, np.tile(weights, times.shape[1])


def _in_space(part: Geometry, held: Sequence[int]) -> Geometry:
    for axis in held:
        part = part.along(axis, (part.bounds[axis][0],) * 2)
    return part
