"""Refuses a network that lacks the derivatives which a problem asks for."""

import functools

import numpy as np

from pinnsweep.errors import InputError, user_code
from pinnsweep.models.modules.network import ModuleNetwork
from pinnsweep.models.streams import close_streams
from pinnsweep.symbolic.program import numpy_operation

_INTERVALS, _ZOOMS = 255, 4
_ORDINALS = ("value", "first derivative", "second derivative", "third derivative", "fourth derivative")


@functools.lru_cache(1024)
def require_smooth(network: ModuleNetwork, axis: int, order: int, coordinate: str) -> None:
    """Along a line, the derivative of that order must add up to the change in the one below it.

    It closes in on the interval where it does so least. Only across a kink does a difference remain.
    """
    random, weights = np.random.default_rng(1), network.nudged_weights()
    streams = close_streams([tuple(order * (each == axis) for each in range(network.inputs))], network.inputs)
    points, ends = random.uniform(-1, 1, (network.inputs, 1)).repeat(_INTERVALS + 1, 1), np.array([-0.97, 1.0])
    size, advice = 0.0, "as with ReLU; use a smooth activation, such as tanh"
    for zoom in range(_ZOOMS):
        points[axis] = line = np.linspace(ends[0], ends[1], _INTERVALS + 1)
        with user_code("differentiating it"), np.errstate(all="ignore"):
            *_, lower, highest = network.streams(weights, points, streams, 0, numpy_operation)
        if not np.isfinite(highest).all():
            raise InputError(f"its {_ORDINALS[order]} in {coordinate} is not finite for inputs between -1 and 1")
        if not zoom and not highest.any():
            raise InputError(
                f"the problem needs its {_ORDINALS[order]} in {coordinate}, which is zero everywhere, {advice}"
            )
        size = max(size, abs(lower).max())
        changes = np.diff(lower)
        misses = abs(changes - np.diff(line) * (highest[:, 1:] + highest[:, :-1]) / 2).max(0)
        if zoom == 1 and np.median(misses) > 1e-2 * abs(changes).max() + 1e-12 * size:
            raise InputError(f"torch's {_ORDINALS[order]} of it in {coordinate} is not the true one, as after `detach`")
        ends = line[misses.argmax() :][:2]
    if misses.max() > 1e-6 * size:
        raise InputError(
            f"the problem needs its {_ORDINALS[order]} in {coordinate}, but its {_ORDINALS[order - 1]} jumps, {advice}"
        )
