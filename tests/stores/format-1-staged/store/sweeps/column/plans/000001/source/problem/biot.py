"""Consolidation of a column under a sine load, by Biot's theory (Mandl et al. 2023, eqs. 11-22).

z = 0 is the drained, loaded top. As in the paper, the network is given the top's displacement, not the load.
"""

from typing import Any

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.problems.problem import Problem

OMEGA = np.pi / 2

problem = Problem(domain={"z": (0, 1), "t": (0, 1)}, fields=["u", "p"], constants={"alpha": 1, "beta": 1, "a": 0.1})


@problem.equation
def momentum(u_zz: Any, p_z: Any, alpha: Any) -> Any:
    return alpha * u_zz - p_z


@problem.equation
def mass(u_zt: Any, p_zz: Any, beta: Any) -> Any:
    return u_zt - beta * p_zz


@problem.data
def g(t: np.ndarray, alpha: float, beta: float, a: float) -> np.ndarray:
    return series(np.zeros_like(t), t, alpha, beta, a)["u"]


@problem.condition(z=0)
def top(u: Any, p: Any, g: Any) -> Any:
    return u - g, p


@problem.condition(z=1)
def bottom(u: Any, p_z: Any) -> Any:
    return u, p_z


@problem.condition(t=0)
def initial(u: Any, p: Any) -> Any:
    return u, p


@problem.exact
def series(z: np.ndarray, t: np.ndarray, alpha: float, beta: float, a: float) -> dict[str, np.ndarray]:
    """The effective stress q = load - p diffuses in from the top, and alpha u is its integral from z to 1.

    The paper's series is summed in closed form but for its transient, which converges fast at late times.
    Its dual, a series of reflections, takes the early ones. Both reach rounding error in a few terms.
    """
    if alpha <= 0 or beta <= 0:
        raise InputError(f"alpha and beta must be positive, got {alpha:g} and {beta:g}")
    diffusivity = alpha * beta
    stress, strain = np.zeros((2, len(t)))
    late = diffusivity * t > 0.25
    for part, method in ((late, _modes), (~late & (t > 0), _reflections)):
        if part.any():
            stress[part], strain[part] = np.imag(method(z[part], t[part], diffusivity))
    return {"u": a * strain / alpha, "p": a * (np.sin(OMEGA * t) - stress)}


def _modes(z: np.ndarray, t: np.ndarray, diffusivity: float) -> tuple[np.ndarray, np.ndarray]:
    """The response to the load exp(i omega t), and its integral."""
    m = np.sqrt(1j * OMEGA / diffusivity)
    steady = np.exp(1j * OMEGA * t) / np.cosh(m)
    k = (np.arange(8)[:, None] + 0.5) * np.pi
    transient = 2 * k * np.exp(-diffusivity * k**2 * t) / (k**2 + m**2)
    return (
        steady * np.cosh(m * (1 - z)) - (transient * np.sin(k * z)).sum(0),
        steady * np.sinh(m * (1 - z)) / m - (transient * np.cos(k * z) / k).sum(0),
    )


def _reflections(z: np.ndarray, t: np.ndarray, diffusivity: float) -> tuple[np.ndarray, np.ndarray]:
    """The same, from the response of a half-space, mirrored at both ends."""
    from scipy.special import erfcx

    m, root = np.sqrt(1j * OMEGA / diffusivity), np.sqrt(1j * OMEGA * t)
    stress, strain = np.zeros((2, len(t)), complex)
    for bounce in range(4):
        for direction, distance in ((1, 2 * bounce + z), (-1, 2 * bounce + 2 - z)):
            depth = distance / (2 * np.sqrt(diffusivity * t))
            ahead, behind = (-1) ** bounce * np.exp(-(depth**2)) / 2 * erfcx([depth - root, depth + root])
            stress += ahead + behind
            strain += direction * (ahead - behind) / m
    return stress, strain
