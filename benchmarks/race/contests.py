"""The problems of the race, in a form that every contestant can state. Nothing was tuned on the last three.

Each is  [u_t] + advection u u_x - diffusion Δu + reaction(u) = source,  with u = 0 on the boundary.
"""

import functools
from collections.abc import Callable
from math import pi
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

SQUARE, STRIP = {"x": (0, 1), "y": (0, 1)}, {"x": (-1, 1), "t": (0, 1)}


class Contest(NamedTuple):
    """`source` and `start` take the library whose functions they are to call."""

    reference: Callable[[], dict]
    source: Callable | None = None  # of a steady problem, on the square
    start: Callable | None = None  # of an unsteady one, on the strip
    diffusion: float = 1.0
    advection: float = 0.0
    reaction: Callable | None = None

    @property
    def domain(self):
        return STRIP if self.start else SQUARE

    def balance(self, u, u_x, laplacian):
        """The terms that are neither u_t nor the source. `u_x` is called only if it is needed."""
        total = -self.diffusion * laplacian
        total = total + self.advection * u * u_x() if self.advection else total
        return total + self.reaction(u) if self.reaction else total


def _on_square(solution):
    x, y = (each.ravel() for each in np.meshgrid(*[np.linspace(0, 1, 101)] * 2))
    return {"x": x, "y": y, "u": solution(np, x, y)}


def _checkerboard(lib, x, y):
    return lib.sin(2 * pi * x) * lib.sin(2 * pi * y)


def _stripes(lib, x, y):
    return lib.sin(pi * x) * lib.sin(3 * pi * y)


def _hill(lib, x, y):
    return lib.exp(x) * lib.sin(pi * x) * lib.sin(pi * y)


def _under_the_hill(lib, x, y):
    hill = _hill(lib, x, y)
    return (2 * pi**2 - 1) * hill - 2 * pi * lib.exp(x) * lib.cos(pi * x) * lib.sin(pi * y) + 10 * hill**3


def _front():
    from benchmarks.records import RECORDS

    return RECORDS["burgers"].reference()


def _two_humps(lib, x):
    return 0.3 * lib.sin(pi * x) + 0.2 * lib.sin(2 * pi * x)


def _grown():
    """The start and the reaction are odd, so the periodic solution vanishes at both ends."""
    from benchmarks.references import periodic

    outline, start = SimpleNamespace(domain=STRIP, fields=["u"]), functools.partial(_two_humps, np)
    return periodic(outline, lambda d: 0.02 * d**2, lambda u, *_: 4 * u * (1 - u**2), start, 256, 2000)


CONTESTS = {
    "poisson": Contest(lambda: _on_square(_checkerboard), lambda *at: 8 * pi**2 * _checkerboard(*at)),
    "burgers": Contest(_front, start=lambda lib, x: -lib.sin(pi * x), diffusion=0.01 / pi, advection=1),
    "helmholtz": Contest(
        lambda: _on_square(_stripes), lambda *at: (10 * pi**2 - 30) * _stripes(*at), reaction=lambda u: -30 * u
    ),
    "cubic": Contest(lambda: _on_square(_hill), _under_the_hill, reaction=lambda u: 10 * u**3),
    "bistable": Contest(_grown, start=_two_humps, diffusion=0.02, reaction=lambda u: 4 * u**3 - 4 * u),
}
