"""How an activation acts on derivative streams, and the adjoint of that, derived once for every executor.

A stream is one partial derivative, written as its order in each coordinate: (2, 1) is d3/dx2 dt.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pinnsweep.symbolic.calculus import pull_back, push_forward
from pinnsweep.symbolic.expression import Expr, call, lift, symbol
from pinnsweep.symbolic.program import Program

Stream = tuple[int, ...]
Jet = Mapping[Stream, Expr]


class SecondSum(tuple[int, ...]):
    """One stream for a weighted sum of second derivatives. As a tuple, it has a 2 for each of its coordinates."""

    weights: tuple[float, ...]

    def __new__(cls, weights: Iterable[float]) -> "SecondSum":
        own = tuple(weights)
        stream = super().__new__(cls, (2 * bool(each) for each in own))
        stream.weights = own
        return stream

    def __getnewargs__(self) -> tuple[tuple[float, ...]]:
        return (self.weights,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SecondSum) and other.weights == self.weights

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.weights)

    def parts(self, order: int = 2) -> dict[Stream, float]:
        """The derivative of that order along each of its coordinates, with its weight."""
        return {_moved((0,) * len(self), axis, order): weight for axis, weight in enumerate(self.weights) if weight}


@dataclass(frozen=True)
class Rules:
    forward: Program  # ("z", s) -> the activated streams
    backward: Program  # ("kept", s), ("cotangent", s) -> the cotangents of z
    keeps_inputs: bool  # whether "kept" is z; otherwise it is the output, which the next layer keeps anyway


def close_streams(wanted: Iterable[Stream], dimensions: int) -> tuple[Stream, ...]:
    """The wanted streams with all the lower ones that they are computed from, the value first."""
    closed = {part for stream in [(0,) * dimensions, *wanted] for part, _, _ in _splits(stream)}
    return tuple(sorted(closed, key=lambda stream: (sum(stream), stream[::-1])))


def with_sums(streams: tuple[Stream, ...], sums: Iterable[SecondSum]) -> tuple[Stream, ...]:
    """Each sum takes the place of its parts."""
    for each in sums:
        streams = (*(stream for stream in streams if stream not in each.parts()), each)
    return streams


def read_stream(outputs: Mapping[Stream, Any], orders: Stream) -> Any:
    """Whoever reads only a sum cannot tell if its first part has all of it, and the others none."""
    if orders in outputs:
        return outputs[orders]
    total = next(each for each in outputs if isinstance(each, SecondSum) and orders in each.parts())
    return outputs[total] * ((orders == next(iter(total.parts()))) / total.parts()[orders])


@functools.cache
def derive_rules(activation: str | Program, streams: tuple[Stream, ...]) -> Rules:
    if isinstance(activation, Program):
        return _rules_of_formula(activation, streams)
    z, kept, cotangent = (
        {stream: symbol((name, index)) for index, stream in enumerate(streams)} for name in ("z", "kept", "cotangent")
    )
    keeps_inputs = activation != "tanh"
    slope = _compose(activation, kept, 1) if keeps_inputs else _tanh_slope(kept)
    # A change in z changes the output by the Leibniz product slope * change; this is its transpose.
    pulled = dict.fromkeys(streams, lift(0))
    for stream in streams:
        for part, rest, count in _splits(stream):
            pulled[part] += count * slope[rest] * cotangent[stream]
    return Rules(Program.of(_compose(activation, z, 0).values()), Program.of(pulled.values()), keeps_inputs)


def _rules_of_formula(formula: Program, streams: tuple[Stream, ...]) -> Rules:
    """It reads its arguments by number. In the rules, an index counts arguments and, within them, streams."""

    def derivatives(name: str) -> tuple[list[Expr], list[Expr]]:
        given = [symbol((name, index)) for index in range(len(formula.inputs) * len(streams))]
        jets = [dict(zip(streams, given[start:])) for start in range(0, len(given), len(streams))]

        @functools.cache
        def along(stream: Stream) -> Expr:
            """In terms of (argument, stream)."""
            if isinstance(stream, SecondSum):
                return lift(sum(weight * along(part) for part, weight in stream.parts().items()))
            if not any(stream):
                return formula.apply(lambda argument: symbol((argument, stream)), lift(0))[0]
            axis = next(axis for axis, count in enumerate(stream) if count)
            return push_forward(along(_moved(stream, axis, -1)), lambda key: symbol((key[0], _moved(key[1], axis, 1))))

        return given, Program.of(map(along, streams)).apply(lambda key: read_stream(jets[key[0]], key[1]), lift(0))

    kept, outputs = derivatives("kept")
    cotangents = [symbol(("cotangent", index)) for index in range(len(streams))]
    return Rules(Program.of(derivatives("z")[1]), Program.of(pull_back(outputs, cotangents, kept)), True)


def _splits(stream: Stream) -> Iterator[tuple[Stream, Stream, float]]:
    """The terms of Leibniz's rule: each way to share the derivatives between two factors, and its count."""
    if isinstance(stream, SecondSum):
        yield from [((0,) * len(stream), stream, 1), (stream, (0,) * len(stream), 1)]
        yield from ((slope, slope, 2 * weight) for slope, weight in stream.parts(1).items())
        return
    for part in itertools.product(*(range(order + 1) for order in stream)):
        rest = tuple(order - taken for order, taken in zip(stream, part))
        yield part, rest, math.prod(map(math.comb, stream, part))


def _compose(activation: str, z: Jet, order: int) -> Jet:
    """The streams of the activation's order-th derivative at z: Faa di Bruno's formula as a recurrence."""
    value = next(iter(z.values()))

    @functools.cache
    def derivative(order: int, stream: Stream) -> Expr:
        if not any(stream):
            if order == 0:
                return call(activation, value)
            return pull_back([derivative(order - 1, stream)], [1], [value])[0]
        if isinstance(stream, SecondSum):
            bends = (weight * derivative(order + 1, slope) * z[slope] for slope, weight in stream.parts(1).items())
            return sum(bends, derivative(order + 1, (0,) * len(stream)) * z[stream])
        axis = next(axis for axis, count in enumerate(stream) if count)
        return _sum_over_splits(
            _moved(stream, axis, -1), lambda part, rest: derivative(order + 1, part) * z[_moved(rest, axis, 1)]
        )

    return {stream: derivative(order, stream) for stream in z}


def _tanh_slope(h: Jet) -> Jet:
    """tanh' = 1 - tanh**2, so its streams follow from the output's alone."""
    slope = {}
    for stream in h:
        pairs = (
            -count * (1 if part == rest else 2) * h[part] * h[rest]
            for part, rest, count in _splits(stream)
            if part <= rest
        )
        slope[stream] = sum(pairs, lift(0)) if any(stream) else 1 - h[stream] * h[stream]
    return slope


def _sum_over_splits(stream: Stream, product: Callable[[Stream, Stream], Expr]) -> Expr:
    return sum((count * product(part, rest) for part, rest, count in _splits(stream)), lift(0))


def _moved(stream: Stream, axis: int, change: int) -> Stream:
    return (*stream[:axis], stream[axis] + change, *stream[axis + 1 :])
