"""From a network's outputs to the physics: the affine layer, hard constraints and unknowns."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.models.scaling import Affine, Pace, input_map, is_transformed
from pinnsweep.models.streams import Stream, read_stream
from pinnsweep.problems.outline import Outline
from pinnsweep.problems.problem import qualified
from pinnsweep.problems.terms import Column
from pinnsweep.settings import Config


@dataclass(frozen=True)
class PointValues:
    """All that is known at some points: tensors of shape [runs, points], or symbols that stand for them."""

    outputs: Sequence[Sequence[Mapping[Stream, Any]]]  # of the network, by side, field and stream
    unknowns: Sequence[Any]  # as they are trained
    values: Mapping[Any, Any]  # what training does not change: constants by name, columns, and a run's scalars


def by_field(streams: Sequence[Stream], outputs: Sequence[Any]) -> list[dict[Stream, Any]]:
    """From a network's streams, each [..., fields, points]."""
    return [
        {stream: values[..., field, :] for stream, values in zip(streams, outputs)}
        for field in range(outputs[0].shape[-2])
    ]


def coordinate_columns(outline: Outline, sides: Sequence[Any]) -> dict[Hashable, Any]:
    return {Column(side, name): row for side, points in enumerate(sides) for name, row in zip(outline.domain, points)}


class PhysicalFields:
    """What a residual may ask for, on each side of its points."""

    def __init__(self, outline: Outline, config: Config, regions: Sequence[str], known: PointValues) -> None:
        self._outline, self._config, self._regions, self._known = outline, config, regions, known
        self._scaled: dict[tuple[int, str, Stream], Any] = {}

    def derivative(self, side: int, name: str, orders: Stream) -> Any:
        if not is_transformed(self._outline, self._config, name):
            return self.before_transform(side, name, orders)
        program = self._outline.transformed(name, orders)
        return program.apply(lambda key: self._read(side, key, self.before_transform), self._like())[0]

    def before_transform(self, side: int, name: str, orders: Stream) -> Any:
        if (side, name, orders) not in self._scaled:
            region, values = self._regions[side], self._known.values
            _, radius = input_map(self._outline, self._config, region)
            chain_factor = float(np.prod(radius ** -np.array(orders, float)))
            output = read_stream(self._known.outputs[side][self._outline.fields.index(name)], orders)
            scaled = values[Affine("w", name, region)] * chain_factor * output
            self._scaled[side, name, orders] = scaled if any(orders) else scaled + values[Affine("b", name, region)]
        return self._scaled[side, name, orders]

    def value(self, side: int, name: str) -> Any:
        """An unknown, a constant, a coordinate or data."""
        region, values = self._regions[side], self._known.values
        if key := qualified(name, region, self._outline.trained):
            return self.unknown(key)
        return values[qualified(name, region, values) or Column(side, name)]

    def unknown(self, name: str) -> Any:
        start, rate = self._known.values[Pace("start", name)], self._known.values[Pace("rate", name)]
        if self._config["unknowns"] == "fixed":
            return start
        position = list(self._outline.trained).index(name)
        return self._outline.trained[name].from_free(start + rate * self._known.unknowns[position])

    def quantity(self, name: str, orders: Stream = ()) -> Any:
        """A field, or an observable that the outline holds a program for; or a derivative of either."""
        orders = orders or (0,) * len(self._outline.domain)
        if program := self._outline.observed(name, orders):
            return program.apply(lambda key: self._read(0, key, self.derivative), self._like())[0]
        return self.derivative(0, name, orders)

    def _read(self, side: int, key: tuple[Any, ...], derivative: Callable[..., Any]) -> Any:
        return derivative(side, *key) if len(key) == 2 else self.value(side, *key)

    def _like(self) -> Any:
        return next(iter(self._known.outputs[0][0].values()))
