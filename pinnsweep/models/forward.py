"""The network's forward pass on whole arrays, for torch and NumPy alike."""

from collections.abc import Iterator
from typing import Any

from pinnsweep.models.network import Network
from pinnsweep.models.rules import Stream, derive_rules
from pinnsweep.symbolic.program import Operations


def forward_layers(
    network: Network, weights: Any, inputs: Any, streams: tuple[Stream, ...], region: int, ops: Operations
) -> Iterator[tuple[list[Any], list[Any]]]:
    """weights [..., size] and inputs [..., coordinates, points].

    For each layer: the streams that enter it (for the first, only the inputs), and those of its linear output.
    """
    first, *later = network.matrices(weights, region)
    zero = 0 * first[..., -1:]
    z = [first[..., :-1] @ inputs + first[..., -1:]]
    z += [first[..., stream.index(1), None] if sum(stream) == 1 else zero for stream in streams[1:]]
    yield [inputs], z
    for layer, matrix in enumerate(later):
        values = {("z", index): stream for index, stream in enumerate(z)}
        h = derive_rules(network.activation_of(layer), streams).forward.run(values.__getitem__, float, ops)
        z = [matrix[..., :-1] @ stream for stream in h]
        z[0] = z[0] + matrix[..., -1:]
        yield h, z
