"""What `auto` does for a tolerance far below the default: finishes that go on until they have met it.

Once the shape is right, an equation's residual is so fine that it averages out, and a condition's does not. So the
equations weigh less, and the faces get more points.
"""

import math

from pinnsweep.models.windows import has_windows
from pinnsweep.search.findings import QUICK_START, Changes, Findings, Remedy, rounded

EXACTING = 1e-3  # a tolerance below this

_LIGHTER, _ON_FACES = 0.1, 2.5
_FIRST_STEPS, _WITHIN_REACH = 6000, 3e-5
_SHORT_NEWTON = {"finish": "gauss-newton", "finish_steps": 200, "resample_every": 10}
# The time limit cuts these down.
_LONG_BROYDEN = {"finish_steps": 200_000, "finish": "broyden", "resample_every": 250}
_LONG_NEWTON = {"finish": "gauss-newton", "finish_steps": 5000, "resample_every": 10}
_WINDOW_CYCLES = 4, 1.5  # in time: from so many on there are windows, with about so many in each
_LEAST_FREQUENCY = 0.4  # cycles per unit of the network's input


def exacting_start(found: Findings) -> Changes:
    """For the first attempt."""
    if found.tolerance >= EXACTING or found.config["finish"] != "broyden":
        return {}
    # Where it may well suffice, it is worth more steps than where it only finds the shape.
    finish = {"finish_steps": _FIRST_STEPS * (2 if found.tolerance >= _WITHIN_REACH else 1), "resample_every": 200}
    return {**QUICK_START, **found.shape(4, 16), **finish, **_exacting(found, 1.5)}


def _exacting(found: Findings, points: float) -> Changes:
    """`points` is a factor on the default's."""
    plain = found.with_defaults
    weights = {name: own for name, own in plain.weighed_equations(_LIGHTER).items() if found.config[name] == 1}
    return {**plain.points(points, _ON_FACES), **weights, "finish_error": found.tolerance, "sampling": "quasi-random"}


def _long(found: Findings, boldness: int) -> Changes:
    """More digits take more points, or the network would hide its error between them."""
    points = (2 + math.log10(EXACTING / found.tolerance) / 3) * 1.5 ** (boldness - 1)
    return {**_exacting(found, points), **found.focus}


def _plane_waves(found: Findings, boldness: int) -> Changes:
    """One layer of sines is a Fourier series that chooses its own frequencies. It is soon exact, or never."""
    cycles, time = dict(found.estimate.cycles), found.formulation.outline.domain.time
    if boldness > 1 or not found.is_wavy:
        return {}
    windows = {}
    if time and "windows" in found.config:
        windows["windows"] = math.ceil(cycles[time] / _WINDOW_CYCLES[1]) if cycles[time] > _WINDOW_CYCLES[0] else 1
        cycles[time] /= windows["windows"]
    frequencies = {f"fourier.{name}": rounded(max(own / 2, _LEAST_FREQUENCY)) for name, own in cycles.items()}
    return {**_SHORT_NEWTON, **found.shape(1, 64), **frequencies, **windows, "epochs": 0, **_exacting(found, 1)}


def _deeper(found: Findings, boldness: int) -> Changes:
    """For as many weights, depth follows fronts and curved edges more closely than width does."""
    if has_windows(found.config):
        return {}
    return {**_LONG_NEWTON, **found.shape(5, 14 * 1.3 ** (boldness - 1)), **_long(found, boldness)}


def _to_the_end(found: Findings, boldness: int) -> Changes:
    if has_windows(found.config):
        return {}
    return {**_LONG_BROYDEN, **found.shape(4, 16 * 1.3**boldness), **_long(found, boldness)}


REFINEMENTS: dict[str, Remedy] = {"plane waves": _plane_waves, "deeper": _deeper, "to the end": _to_the_end}
