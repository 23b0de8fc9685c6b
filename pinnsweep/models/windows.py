"""A chain of networks, each of which holds for one window of time. Together they act as one."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.models.base import Network, network_for
from pinnsweep.models.scaling import input_map
from pinnsweep.models.streams import Stream
from pinnsweep.problems.outline import Outline
from pinnsweep.settings import Config
from pinnsweep.symbolic.program import Operations


class Link(NamedTuple):
    """One window's network. It starts where the one before it ends."""

    end: float
    width: int
    weights: np.ndarray


def has_windows(config: Config) -> bool:
    return config.get("windows", 1) != 1


def joined(links: Sequence[Link]) -> np.ndarray:
    """As one run's weights: the count, every end, every width, and then each network's weights."""
    return np.concatenate([[len(links)], *(np.hstack(each) for each in zip(*links))], dtype=float)


def links_in(outline: Outline, config: Config, weights: np.ndarray) -> list[Link]:
    count = int(weights[0])
    ends, widths = weights[1 : 1 + count].tolist(), weights[1 + count : 1 + 2 * count].astype(int).tolist()
    sizes = [network_for(outline, {**config, "width": width}).size for width in widths]
    return list(map(Link, ends, widths, np.split(weights[1 + 2 * count :], np.cumsum(sizes))))


class _Piece(NamedTuple):
    network: Network
    own: slice  # of the weights
    start: float  # in the whole chain's input for time
    origin: float  # the network sees (that input - origin) * rate
    rate: float


@dataclass(frozen=True, eq=False)
class Chain(Network):
    """Beyond either end of time, the nearest window goes on."""

    inputs: int
    outputs: int
    regions: int
    axis: int  # of time
    pieces: Sequence[_Piece]
    unknowns: int = 0

    @classmethod
    def of(cls, outline: Outline, config: Config) -> "Chain":
        raise NotImplementedError("only training finds its shape; see `holding`")

    @classmethod
    def holding(cls, outline: Outline, config: Config, weights: np.ndarray) -> "Chain":
        links, axis, region = links_in(outline, config, weights), outline.domain.time_axis, next(iter(outline.regions))
        centre, radius = (each[axis] for each in input_map(outline, config, region))
        pieces, first, start = [], 1 + 2 * len(links), outline.domain.times[0]
        for end, width, own in links:
            own_centre, own_radius = (each[axis] for each in input_map(outline.during(start, end), config, region))
            places = (start - centre) / radius, (own_centre - centre) / radius, radius / own_radius
            network = network_for(outline, {**config, "width": width})
            pieces.append(_Piece(network, slice(first, first + len(own)), *map(float, places)))
            first, start = first + len(own), end
        return cls(len(outline.domain), len(outline.fields), len(outline.regions), axis, pieces)

    @property
    def parameters(self) -> int:
        return self.pieces[-1].own.stop

    @property
    def neurons(self) -> int:
        return max(piece.network.neurons for piece in self.pieces)

    def initial_weights(self, seed: int) -> np.ndarray:
        raise NotImplementedError("each window's network has its own")

    def streams(
        self, weights: Any, inputs: Any, streams: tuple[Stream, ...], region: int, ops: Operations
    ) -> list[Any]:
        of_piece = functools.partial(self._of_piece, weights, streams=streams, region=region, ops=ops)
        if isinstance(inputs, np.ndarray):
            results = np.empty((len(streams), self.outputs, inputs.shape[-1]))
            owners = np.searchsorted([piece.start for piece in self.pieces[1:]], inputs[self.axis])
            for owner in np.unique(owners):
                for result, own in zip(results, of_piece(self.pieces[owner], inputs[:, owners == owner])):
                    result[:, owners == owner] = own
            return list(results)
        # An exported program cannot choose its points by their values, so there each window takes them all.
        chosen = of_piece(self.pieces[0], inputs)
        for piece in self.pieces[1:]:
            has_begun = inputs[..., self.axis, None, :] > piece.start
            chosen = [own.where(has_begun, before) for own, before in zip(of_piece(piece, inputs), chosen)]
        return chosen

    def _of_piece(
        self, weights: Any, piece: _Piece, inputs: Any, streams: tuple[Stream, ...], region: int, ops: Operations
    ) -> list[Any]:
        array = np.array if isinstance(inputs, np.ndarray) else inputs.new_tensor
        is_time = array([[float(axis == self.axis)] for axis in range(self.inputs)])
        local = (inputs - piece.origin * is_time) * (1 + (piece.rate - 1) * is_time)
        results = piece.network.streams(weights[..., piece.own], local, streams, region, ops)
        return [result * piece.rate ** stream[self.axis] for result, stream in zip(results, streams)]
