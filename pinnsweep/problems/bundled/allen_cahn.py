"""The Allen-Cahn equation, in which a mixture separates into two phases."""

import functools
from typing import Any

import numpy as np

from pinnsweep.problems.problem import Problem

_MODES, _STEPS, _KEPT_EVERY = 4096, 1000, 5

problem = Problem(domain={"x": (-1, 1), "t": (0, 1)}, fields=["u"], constants={"epsilon": 1e-4})
problem.periodic("x")


@problem.equation
def separation(u: Any, u_t: Any, u_xx: Any, epsilon: Any) -> Any:
    return u_t - epsilon * u_xx - 5 * u * (1 - u**2)


@problem.condition(t=0)
def start(u: Any, x: Any) -> Any:
    return u - x**2 * (np.pi * x).cos()


@problem.exact
def by_splitting(x: np.ndarray, t: np.ndarray, epsilon: float) -> dict[str, np.ndarray]:
    return {"u": _solution(epsilon).ev(t, x)}


@functools.lru_cache(4)
def _solution(epsilon: float) -> Any:
    """Strang's splitting. Both parts are exact: diffusion in Fourier modes, and the reaction at each point."""
    from scipy.interpolate import RectBivariateSpline

    x, step = np.linspace(-1, 1, _MODES + 1), 1 / _STEPS
    damping, decay = np.exp(-epsilon * (np.pi * np.arange(_MODES // 2 + 1)) ** 2 * step / 2), np.exp(-10 * step)
    states = [(x**2 * np.cos(np.pi * x))[:-1]]
    for _ in range(_STEPS):
        u = np.fft.irfft(damping * np.fft.rfft(states[-1]))
        states.append(np.fft.irfft(damping * np.fft.rfft(u / np.sqrt(decay + (1 - decay) * u**2))))
    kept = np.pad(states[::_KEPT_EVERY], [(0, 0), (0, 1)], "wrap")
    return RectBivariateSpline(np.linspace(0, 1, len(kept)), x, kept, kx=5, ky=5)
