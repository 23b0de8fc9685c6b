"""One run's residuals and their Jacobian, in NumPy and float64."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pinnsweep.models.batch import Batch, HeadInputs
from pinnsweep.models.forward import forward_layers
from pinnsweep.models.network import Network
from pinnsweep.models.rules import derive_rules
from pinnsweep.symbolic.program import apply_to_arrays, numpy_operation

_STEP = 1e-5  # of the central differences through a head, whose inputs are of order one
_POINTS_AT_ONCE = 8192


def fill_jacobian(network: Network, batch: Batch, weights: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Backpropagate each residual, keeping the points apart: out is [residuals, points, size], and zero."""
    passes = _passes(network, batch, weights)
    outputs = np.array([layers[-1][1] for layers in passes])  # [sides, streams, fields, points]
    slopes = _head_slopes(network, batch, _head_inputs(network, outputs, weights)) * factors[:, None]
    count = outputs[..., 0].size
    out[..., network.parameters :] = slopes[:, count:].swapaxes(1, 2)
    for residual, side in np.ndindex(batch.residuals, len(passes)):
        cotangents = slopes[residual, :count].reshape(outputs.shape)[side]
        if cotangents.any():
            _backpropagate(network, batch, weights, batch.regions[side], passes[side], cotangents, out[residual])


def evaluate_batch(network: Network, batch: Batch, weights: np.ndarray) -> np.ndarray:
    """One run's residuals [residuals, points], in NumPy: for the odd evaluation that is not worth compiling."""
    parts = []
    for start in range(0, batch.points, _POINTS_AT_ONCE):
        points = slice(start, start + _POINTS_AT_ONCE)
        outputs = np.array([layers[-1][1] for layers in _passes(network, batch, weights, points)])
        parts.append(_apply_head(network, batch, _head_inputs(network, outputs, weights)[:, None], points)[:, 0])
    return np.hstack(parts)


def _passes(network: Network, batch: Batch, weights: np.ndarray, points: slice = slice(None)) -> list[list[Any]]:
    sides = zip(batch.inputs[0, ..., points], batch.regions)
    return [list(forward_layers(network, weights, at, batch.streams, region, numpy_operation)) for at, region in sides]


def _head_inputs(network: Network, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A row for each side, stream and field, and then for each unknown."""
    count = outputs.shape[-1]
    return np.vstack([outputs.reshape(-1, count), np.repeat(weights[network.parameters :, None], count, 1)])


def _apply_head(network: Network, batch: Batch, rows: np.ndarray, points: slice = slice(None)) -> np.ndarray:
    """rows [inputs, trials, points] -> [residuals, trials, points]."""
    values = {name: each[0, points] for name, each in batch.columns.items()}
    values |= {name: each[0] for name, each in {**batch.constants, **batch.scalars}.items()}

    def residuals(wrap: Callable[[Any], Any]) -> Sequence[Any]:
        inputs = map(wrap, rows)
        table = [[[next(inputs) for _ in range(network.outputs)] for _ in batch.streams] for _ in batch.regions]
        fields = [[dict(zip(batch.streams, field)) for field in zip(*side)] for side in table]
        fixed = {name: wrap(np.broadcast_to(each, (1, rows.shape[-1]))) for name, each in values.items()}
        return batch.head(HeadInputs(fields, list(inputs), fixed))

    return np.array([np.broadcast_to(each, rows.shape[1:]) for each in apply_to_arrays(residuals)])


def _head_slopes(network: Network, batch: Batch, centre: np.ndarray) -> np.ndarray:
    """[residuals, inputs, points]. Differences also serve the heads that cannot be traced."""
    steps, signs = _STEP * (1 + abs(centre)), np.hstack([np.eye(len(centre)), -np.eye(len(centre))])
    ahead, behind = np.split(
        _apply_head(network, batch, centre[:, None] + signs[..., None] * steps[:, None]), 2, axis=1
    )
    return (ahead - behind) / (2 * steps)


def _backpropagate(
    network: Network,
    batch: Batch,
    weights: np.ndarray,
    region: int,
    layers: list[Any],
    cotangents: np.ndarray,
    out: np.ndarray,
) -> None:
    matrices, targets = network.matrices(weights, region), network.matrices(out, region)
    for layer in range(network.layers, -1, -1):
        entering, target = np.array(layers[layer][0]), targets[layer]
        target[..., :-1] += cotangents[: len(entering)].transpose(2, 1, 0).copy() @ entering.transpose(2, 0, 1).copy()
        target[..., -1] += cotangents[0].T
        if layer == 0:
            for stream, cotangent in zip(batch.streams, cotangents):
                if sum(stream) == 1:
                    target[..., stream.index(1)] += cotangent.T
        else:
            rules = derive_rules(network.activation_of(layer - 1), batch.streams)
            named = {
                "kept": layers[layer - 1][1] if rules.keeps_inputs else entering,
                "cotangent": matrices[layer][:, :-1].T @ cotangents,
            }
            values = {(kind, index): stream for kind, streams in named.items() for index, stream in enumerate(streams)}
            cotangents = np.array(rules.backward.evaluate(values))
