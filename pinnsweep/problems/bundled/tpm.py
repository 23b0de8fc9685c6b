"""The column of the Biot problem, by the nonlinear theory of porous media (Mandl et al. 2023, eqs. 25-26)."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from pinnsweep.errors import InputError
from pinnsweep.problems.bundled import biot
from pinnsweep.problems.problem import Problem

_DEGREES = (24, 36, 54, 80, 120, 180)
_TOLERANCE = 1e-8  # between two degrees, relative to the load

Series = Callable[[np.ndarray], np.ndarray]  # times -> Chebyshev coefficients [degree + 1, times]

problem = Problem(biot.problem.domain, biot.problem.fields, biot.problem.constants)


@problem.equation
def momentum(u_z: Any, u_zz: Any, p: Any, p_z: Any, alpha: Any) -> Any:
    return (alpha + p) * u_zz - p_z * (1 - u_z)


@problem.equation
def mass(u_z: Any, u_zz: Any, u_zt: Any, p_z: Any, p_zz: Any, beta: Any) -> Any:
    return u_zt - beta * ((1 - u_z) * p_zz - p_z * u_zz)


@problem.data
def g(t: np.ndarray, alpha: float, beta: float, a: float) -> np.ndarray:
    return solution(np.zeros_like(t), t, alpha, beta, a)["u"]


problem.condition(z=0)(biot.top)
problem.condition(z=1)(biot.bottom)
problem.condition(t=0)(biot.initial)


@problem.exact
def solution(z: np.ndarray, t: np.ndarray, alpha: float, beta: float, a: float) -> dict[str, np.ndarray]:
    """With the load f, eq. 25 integrates to (alpha + p)(1 - u_z) = alpha + f.

    Eq. 26 is then a diffusion equation for the effective stress a q = -alpha u_z alone.
    """
    if alpha <= 0 or beta <= 0 or alpha + a <= 0:
        raise InputError(f"alpha, beta and alpha + a must be positive, got {alpha:g}, {beta:g} and {alpha + a:g}")
    depth, series = _converged(alpha * beta, a / alpha)
    coefficients, x = series(t), 2 * np.minimum(z / depth, 1) - 1
    q = chebyshev.chebval(x, coefficients, tensor=False)
    integral = chebyshev.chebval(x, chebyshev.chebint(coefficients, lbnd=1, scl=-depth / 2), tensor=False)
    return {"u": a / alpha * integral, "p": a * (np.sin(biot.OMEGA * t) - q) / (1 + a / alpha * q)}


@functools.lru_cache(64)
def _converged(diffusivity: float, strain: float) -> tuple[float, Series]:
    """Raises the degree until the answer stands still. Only the depth that the load reaches is resolved."""
    depth = min(1.0, 10 * np.sqrt(diffusivity * max(1, 1 + strain, 1 / (1 + strain))))
    times, x = np.geomspace(1e-3, 1, 30), np.cos(np.linspace(0, np.pi, 61))
    previous: Any = np.inf
    for degree in _DEGREES:
        series = _solve(diffusivity * (2 / depth) ** 2, strain, degree)
        values = chebyshev.chebval(x, series(times))
        if abs(values - previous).max() < _TOLERANCE:
            return depth, series
        previous = values
    raise InputError(f"the reference solution does not converge for a / alpha = {strain:g}")


def _solve(diffusivity: float, strain: float, degree: int) -> Series:
    """Chebyshev collocation on [-1, 1], and an implicit method in time."""
    from scipy.integrate import solve_ivp

    nodes = chebyshev.chebpts2(degree + 1)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(nodes, degree))
    first = chebyshev.chebvander(nodes, degree - 1) @ chebyshev.chebder(to_coefficients)
    second = (first @ first)[1:-1]
    # All the nodes' values from the load and the inner nodes', such that the bottom is sealed.
    extend = np.vstack([np.eye(degree), -first[-1, :-1] / first[-1, -1]])

    def stress(t: Any, inner: np.ndarray) -> np.ndarray:
        return extend @ np.concatenate([[np.sin(biot.OMEGA * t)], inner])

    def rate(t: float, inner: np.ndarray) -> np.ndarray:
        q = stress(t, inner)
        return diffusivity * (1 + strain * q[0]) * (second @ (np.log1p(strain * q) / strain if strain else q))

    def jacobian(t: float, inner: np.ndarray) -> np.ndarray:
        q = stress(t, inner)
        return diffusivity * (1 + strain * q[0]) * (second / (1 + strain * q)) @ extend[:, 1:]

    start = np.zeros(degree - 1)
    inner = solve_ivp(rate, (0, 1), start, "Radau", dense_output=True, jac=jacobian, rtol=1e-9, atol=1e-11).sol
    return lambda t: to_coefficients @ stress(t, inner(t))
