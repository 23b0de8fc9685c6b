"""Classical solvers, which share nothing with pinnsweep. Each reference is one table of points and fields."""

import numpy as np
from scipy import fft
from scipy.integrate import solve_ivp


def grid(**axes):
    return dict(zip(axes, (each.ravel() for each in np.meshgrid(*axes.values(), indexing="ij"))))


def closed_form(problem, solution, count=None):
    """At the centres of a grid's cells, since some solutions have no value at a corner."""
    count = count or {1: 2000, 2: 200, 3: 45}[len(problem.domain)]
    centres = (np.arange(count) + 0.5) / count
    points = grid(**{name: low + (high - low) * centres for name, (low, high) in problem.domain.items()})
    return points | solution(**points)


def trajectory(problem, rates, start, times=None):
    times = np.linspace(*problem.domain["t"], 1000) if times is None else times
    solved = solve_ivp(
        lambda _, state: rates(*state), problem.domain["t"], start, "DOP853", times, rtol=1e-12, atol=1e-12
    )
    return {"t": times} | dict(zip(problem.fields, solved.y))


def noisy(table, deviation, seed=0):
    generator = np.random.default_rng(seed)
    return {name: own + (name != "t") * deviation * generator.normal(size=len(own)) for name, own in table.items()}


def periodic(problem, linear, rest, start, modes=512, steps=10_000, times=101, at=None):
    """u_t = linear(d/dx) u + rest(u, u_x, x, t), in Fourier modes, by Runge-Kutta with an integrating factor.

    The table has so many `times`, and the solver's own points unless others are given as `at`.
    """
    (low, high), (_, end) = problem.domain.values()
    x, dt = np.linspace(low, high, modes, endpoint=False), end / steps
    slope = 2j * np.pi * fft.rfftfreq(modes, (high - low) / modes)
    half = np.exp(np.array(linear(slope)) * dt / 2)

    def push(u, t):
        return dt * fft.rfft(rest(fft.irfft(u), fft.irfft(slope * u), x, t))

    u, kept = fft.rfft(np.atleast_2d(start(x))), []
    for step in range(steps + 1):
        if step % (steps // (times - 1)) == 0:
            kept.append(u)
        a = push(u, t := step * dt)
        b = push(half * (u + a / 2), t + dt / 2)
        c = push(half * u + b / 2, t + dt / 2)
        d = push(half * (half * u + c), t + dt)
        u = half**2 * (u + a / 6) + half * (b + c) / 3 + d / 6
    at, counts = x if at is None else at, np.r_[1, np.full(modes // 2 - 1, 2), 1]  # a real series folds its modes
    values = (np.array(kept) * counts / modes @ np.exp(np.outer(slope, at - low))).real
    fields = np.moveaxis(values, 1, 0).reshape(len(problem.fields), -1)
    return grid(t=np.linspace(0, end, times), x=at) | dict(zip(problem.fields, fields))


def insulated_plate(problem, diffusivity, heating, shape=(320, 160), steps=1000):
    """The rise in temperature, in cosine modes, each of which is integrated exactly over a step."""
    (*sides, (_, end)), rates = problem.domain.values(), 0
    x, y = (low + (high - low) * (np.arange(count) + 0.5) / count for (low, high), count in zip(sides, shape))
    for axis, ((low, high), count) in enumerate(zip(sides, shape)):
        rates = rates + np.expand_dims(diffusivity * (np.pi * np.arange(count) / (high - low)) ** 2 + 1e-12, 1 - axis)
    modes, kept, dt = np.zeros(shape), [], end / steps
    for step in range(steps):
        source = fft.dctn(heating(x[:, None], y, (step + 0.5) * dt))
        modes = modes * np.exp(-rates * dt) - source * np.expm1(-rates * dt) / rates
        if step % 50 == 24:
            kept.append(fft.idctn(modes)[::2, ::2])
    return grid(t=dt * np.arange(25, steps, 50), x=x[::2], y=y[::2]), np.ravel(kept)


def driven_cavity(viscosity, cells=160, end=20.0):
    """Stream function and vorticity in central differences, stepped to the steady state."""
    h = 1 / cells
    dt, waves = 0.2 * h**2 / viscosity, (2 * np.sin(np.pi * np.arange(1, cells) * h / 2) / h) ** 2
    psi, omega = np.zeros((2, cells + 1, cells + 1))
    inner, east, west, north, south = (np.s_[1 + i : cells + i, 1 + j : cells + j] for i, j in _NEIGHBOURS)
    for _ in range(round(end / dt)):
        psi[inner] = fft.idstn(fft.dstn(omega[inner], 1) / (waves[:, None] + waves), 1)
        omega[[0, -1]], omega[:, [0, -1]] = -2 * psi[[1, -2]] / h**2, -2 * psi[:, [1, -2]] / h**2 - [0, 2 / h]
        u, v = (psi[north] - psi[south]) / (2 * h), (psi[west] - psi[east]) / (2 * h)
        carried = (u * (omega[east] - omega[west]) + v * (omega[north] - omega[south])) / (2 * h)
        spread = (omega[east] + omega[west] + omega[north] + omega[south] - 4 * omega[inner]) / h**2
        omega[inner] += dt * (viscosity * spread - carried)
    return grid(x=h * np.arange(1, cells), y=h * np.arange(1, cells)) | {"u": u.ravel(), "v": v.ravel()}


_NEIGHBOURS = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
