"""Steady flow past a cylinder in a channel, at a Reynolds number of 10."""

from typing import Any

from pinnsweep import Ball, Box, Problem, d

channel = Box(x=(0, 6), y=(-2, 2)) - Ball(x=2, y=0, radius=0.5, name="cylinder")
problem = Problem(channel, ["u", "v", "p"], {"nu": 0.1})


@problem.equation
def flow(u: Any, v: Any, p: Any, x: Any, y: Any, nu: Any) -> Any:
    def momentum(w: Any, along: Any) -> Any:
        return u * d(w, x) + v * d(w, y) + d(p, along) - nu * (d(w, x, x) + d(w, y, y))

    return momentum(u, x), momentum(v, y), d(u, x) + d(v, y)


@problem.condition(x=0)
def inflow(u: Any, v: Any, y: Any) -> Any:
    return u - 1.5 * (1 - y**2 / 4), v


@problem.condition(on="cylinder")
@problem.condition(y=[-2, 2])
def no_slip(u: Any, v: Any) -> Any:
    return u, v


@problem.condition(x=6)
def outflow(u_x: Any, v_x: Any, p: Any, nu: Any) -> Any:
    return nu * u_x - p, v_x
