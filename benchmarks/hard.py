"""Problems that one default run gets wrong. The estimate and `auto` were developed on these.

No problem knows its solution: `REFERENCES` only scores a run afterwards.
"""

import numpy as np
from scipy.linalg import eigh_tridiagonal

from benchmarks import records, references
from benchmarks.published import flows
from pinnsweep import Problem, Unknown

REFERENCES, OBSERVATIONS = {}, {}
PUBLISHED = ("allen_cahn", "advection", "kdv", "two_scale_heat")

allen_cahn, advection, kdv, two_scale_heat = (records.problem_of(name) for name in PUBLISHED)
REFERENCES |= {name: records.RECORDS[name].reference for name in PUBLISHED}

# A solute enters a thin channel.
channel = Problem({"x": (0, 0.02), "y": (0, 0.002), "t": (0, 0.1)}, ["c"], {"U": 0.2, "D": 0.01})


@channel.equation
def transport(c_t, c_x, c_xx, c_yy, U, D):
    return c_t + U * c_x - D * (c_xx + c_yy)


@channel.condition(t=0)
def clean(c):
    return c


@channel.condition(x=0)
def fed(c):
    return c - 1


@channel.condition(x=0.02)
def drained(c_x):
    return c_x


@channel.condition(y=[0, 0.002])
def sealed(c_y):
    return c_y


def _along_the_channel(x, y, t, cells=1000):
    """With 1 - c = w exp(10 x), w only diffuses and decays."""
    h = 0.02 / cells
    centres, diagonal = h * (np.arange(cells) + 0.5), np.full(cells, 2.0)
    diagonal[[0, -1]] = 3, 2 - (1 - 5 * h) / (1 + 5 * h)
    rates, modes = eigh_tridiagonal(diagonal, -np.ones(cells - 1))
    times, positions = np.unique(t, return_inverse=True)
    decayed = np.exp(-np.outer(0.01 * rates / h**2 + 1, times)) * (modes.T @ np.exp(-10 * centres))[:, None]
    return {"c": 1 - np.exp(10 * x) * (modes @ decayed)[(x / h).astype(int), positions]}


REFERENCES["channel"] = lambda: references.closed_form(channel, _along_the_channel)

# Timoshenko and Goodier's slender cantilever under an end shear, in SI units.
cantilever = Problem({"x": (0, 1), "y": (-0.05, 0.05)}, ["u", "v"])
E, NU, SHEAR = 210e9, 0.3, 1e5 / (0.1**3 / 12)  # the last is the load over the second moment of area


def _bent(x, y):
    u = -SHEAR * y / (6 * E) * ((6 - 3 * x) * x + (2 + NU) * (y**2 - 0.05**2))
    return {"u": u, "v": SHEAR / (6 * E) * (3 * NU * y**2 * (1 - x) + (4 + 5 * NU) * 0.05**2 * x + (3 - x) * x**2)}


REFERENCES["cantilever"] = lambda: references.closed_form(cantilever, _bent)


def in_plane_stress(problem):
    @problem.observable
    def sxx(u_x, v_y):
        return E / (1 - NU**2) * (u_x + NU * v_y)

    @problem.observable
    def sxy(u_y, v_x):
        return E / (2 + 2 * NU) * (u_y + v_x)

    @problem.equation
    def equilibrium(u_xx, u_xy, u_yy, v_xx, v_xy, v_yy):
        return 2 * u_xx + (1 - NU) * u_yy + (1 + NU) * v_xy, 2 * v_yy + (1 - NU) * v_xx + (1 + NU) * u_xy

    @problem.condition(y=list(problem.domain["y"]))
    def unloaded(u_x, v_y, sxy):
        return E / (1 - NU**2) * (v_y + NU * u_x), sxy


in_plane_stress(cantilever)


@cantilever.condition(x=0)
def built_in(u, v, y):
    return u - _bent(0, y)["u"], v - _bent(0, y)["v"]


@cantilever.condition(x=1)
def sheared(sxx, sxy, y):
    return sxx, sxy - SHEAR / 2 * (0.05**2 - y**2)


# A torch, a millimetre wide, crosses a steel plate. The reference leaves out the edges' small losses.
weld = Problem({"x": (-0.02, 0.02), "y": (-0.01, 0.01), "t": (0, 2)}, ["T"])
CAPACITY, ROOM = 4.005e6, 273.15


@weld.data
def torch(x, y, t):
    return 5e10 * np.exp(-3 * ((x + 0.01 - 0.01 * t) / 1.002e-3) ** 2 - 3 * (y / 1.67e-3) ** 2)


@weld.equation
def heated(T_t, T_xx, T_yy, torch):
    return CAPACITY * T_t - 50 * (T_xx + T_yy) - torch


@weld.observable
def given_off(T):
    return 20 * (T - ROOM) + 0.3 * 5.67e-8 * (T**4 - ROOM**4)


@weld.condition(t=0)
def at_rest(T):
    return T - ROOM


@weld.condition(x=[-0.02, 0.02])
def short_edges(T_x, x, given_off):
    return 50 * T_x * x.sign() + given_off


@weld.condition(y=[-0.01, 0.01])
def long_edges(T_y, y, given_off):
    return 50 * T_y * y.sign() + given_off


def _welded():
    points, rise = references.insulated_plate(weld, 50 / CAPACITY, lambda *at: torch(*at) / CAPACITY)
    return points | {"T": ROOM + rise}


REFERENCES["weld"] = _welded

# Five wavelengths of sound, a + ib, between a piston and an absorbing end.
duct, K = Problem({"x": (0, 3.4)}, ["a", "b"]), 2 * np.pi * 500 / 340
REFERENCES["duct"] = lambda: references.closed_form(
    duct, lambda x: {"a": 0.408 * np.cos(K * x), "b": -0.408 * np.sin(K * x)}
)


@duct.equation
def sound(a, b, a_xx, b_xx):
    return a_xx + K**2 * a, b_xx + K**2 * b


@duct.condition(x=0)
def driven(a_x, b_x):
    return a_x, b_x + 0.408 * K


@duct.condition(x=3.4)
def anechoic(a, b, a_x, b_x):
    return a_x - K * b, b_x + K * a


# Three constants of a chaotic system, from noisy observations and no initial state.
lorenz = Problem({"t": (0, 3)}, ["x", "y", "z"], unknowns=dict.fromkeys(["sigma", "rho", "beta"], Unknown(1.0)))


def _convection(x, y, z, sigma=10, rho=28, beta=8 / 3):
    return sigma * (y - x), x * (rho - z) - y, x * y - beta * z


@lorenz.equation
def convection(x, y, z, x_t, y_t, z_t, sigma, rho, beta):
    return [slope - rate for slope, rate in zip((x_t, y_t, z_t), _convection(x, y, z, sigma, rho, beta))]


REFERENCES["lorenz"] = lambda: references.trajectory(lorenz, _convection, [-8, 7, 27])
OBSERVATIONS["lorenz"] = lambda: references.noisy(
    references.trajectory(lorenz, _convection, [-8, 7, 27], np.linspace(0, 3, 100)), 0.5
)

# A lid at unit speed, with singular corners.
cavity = flows.cavity(0.01, lambda x: 1)
REFERENCES["cavity"] = lambda: references.driven_cavity(0.01)

# A network can follow the unstable branch, with tiny residuals.
van_der_pol = Problem({"t": (0, 20)}, ["u"])
REFERENCES["van_der_pol"] = lambda: references.trajectory(van_der_pol, lambda u, v: (v, 3 * (1 - u**2) * v - u), [2, 0])


@van_der_pol.equation
def relaxing(u, u_t, u_tt):
    return u_tt - 3 * (1 - u**2) * u_t + u


@van_der_pol.condition(t=0)
def let_go(u, u_t):
    return u - 2, u_t
