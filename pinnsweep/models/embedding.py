"""The features that a network reads: its inputs, of which a periodic one becomes a sine and a cosine."""

import functools
from typing import Any

import numpy as np

from pinnsweep.models.steps import elementwise
from pinnsweep.models.streams import SecondSum, Stream
from pinnsweep.problems.outline import Outline
from pinnsweep.settings import AUTO, Config
from pinnsweep.symbolic.expression import call, symbol
from pinnsweep.symbolic.program import Operations, Program

Periods = tuple[tuple[int, float], ...]  # the inputs that repeat, each with its period


def periods_of(outline: Outline, config: Config) -> Periods:
    domain = outline.domain
    spans = np.full(len(domain), 2.0) if config["scaling"] == AUTO else domain.box.extents
    embedded = map(domain.axis, outline.periodic if config.get("embed") == "periodic" else ())
    return tuple((axis, float(spans[axis])) for axis in embedded)


@functools.cache
def embedding(inputs: int, periods: Periods, streams: tuple[Stream, ...]) -> Program:
    """From ("input", axis) to each stream of each feature. A sine takes its input's place; the cosines come last."""

    def derivative(axis: int, quarter_turns: int, stream: Stream) -> Any:
        if isinstance(stream, SecondSum):
            return sum(weight * derivative(axis, quarter_turns, part) for part, weight in stream.parts().items())
        value, order = symbol(("input", axis)), stream[axis]
        if sum(stream) > order:
            return 0
        if axis not in dict(periods):
            return (value, 1, 0)[min(order, 2)]
        rate, turns = 2 * np.pi / dict(periods)[axis], quarter_turns + order
        return (-1) ** (turns // 2) * rate**order * call("cos" if turns % 2 else "sin", rate * value)

    features = [*((axis, 0) for axis in range(inputs)), *((axis, 1) for axis, _ in periods)]
    return Program.of(derivative(*feature, stream) for feature in features for stream in streams)


def embedded(inputs: Any, periods: Periods, streams: tuple[Stream, ...], ops: Operations) -> list[Any]:
    """For each stream: [..., features, points], from inputs [..., coordinates, points]."""
    coordinates = [inputs[..., axis, :] for axis in range(inputs.shape[-2])]
    rows = elementwise(embedding(len(coordinates), periods, streams), coordinates, ops)
    if isinstance(inputs, np.ndarray):
        return [np.stack(rows[index :: len(streams)], -2) for index in range(len(streams))]
    import torch

    return [torch.stack(rows[index :: len(streams)], -2) for index in range(len(streams))]
