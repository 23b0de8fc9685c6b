"""Problems with curved domains, integrals, unknown functions or many coordinates.

No problem knows its solution: `REFERENCES` only scores a run afterwards. Those in `UNSEEN` were not tuned on.
"""

import numpy as np
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import h1vp, hankel1, j0, j1, jn_zeros, jvp

from benchmarks import references
from pinnsweep import Ball, Box, Polygon, Problem, Unknown, d
from pinnsweep.problems.bundled.burgers import problem as burgers
from pinnsweep.problems.bundled.conductivity import solution as heated_rod

REFERENCES, OBSERVATIONS, TOLERANCES, TRUE_UNKNOWNS = {}, {}, {}, {}


def known(name, problem, solution, tolerance):
    def table():
        points = dict(zip(problem.domain, problem.domain.everywhere.drawn_points(20_000, 7)[0]))
        return points | solution(*points.values())

    REFERENCES[name], TOLERANCES[name] = table, tolerance


def _multipoles(x, y):
    """A series about each disc and about the centre, fitted to the boundary values."""

    def terms(z):
        orders, turns = np.arange(1, 25)[:, None], (z / 1.5) ** np.arange(60)[:, None]
        poles = [(0.2 / (z - at)) ** orders for at in (-0.5, 0.5, -1.5, 1.5)]
        return np.vstack([np.log(abs(z + 0.5)), np.log(abs(z - 0.5)), *poles, turns]).real.T

    along, ring = np.cos(np.linspace(0, np.pi, 400)), 0.2 * np.exp(1j * np.linspace(0, np.pi, 200))
    edge = np.concatenate([along + 1j, 1 + 1j * along, -1 + 1j * along, ring - 0.5, ring + 0.5])
    values = np.repeat([0, 1, -1], [1200, 200, 200])
    return {"u": terms(x + 1j * y) @ np.linalg.lstsq(terms(edge), values)[0]}


_discs = Ball(x=-0.5, y=0, radius=0.2, name="plus") | Ball(x=0.5, y=0, radius=0.2, name="minus")
electrodes = Problem(Box(x=(-1, 1), y=(-1, 1), name="square") - _discs, ["u"])
known("electrodes", electrodes, _multipoles, 1e-3)


@electrodes.equation
def laplace(u_xx, u_yy):
    return u_xx + u_yy


@electrodes.condition(on="square")
def grounded(u):
    return u


@electrodes.condition(on="plus")
def raised(u):
    return u - 1


@electrodes.condition(on="minus")
def lowered(u):
    return u + 1


well = Problem({"x": (0, 1)}, ["u"], unknowns={"E": Unknown(4)})
known("well", well, lambda x: {"u": np.sqrt(2) * np.sin(np.pi * x)}, 1e-5)
TRUE_UNKNOWNS["well"] = np.pi**2 / 2
well.condition(x=[0, 1])(grounded)


@well.equation
def schrodinger(u, u_xx, E):
    return u_xx / 2 + E * u


@well.integral(equals=1)
def normalised(u):
    return u**2


def _boltzmann(x):
    return np.exp(1.2 * x**2 - x**4)


density = Problem({"x": (-2.2, 2.2)}, ["u"])
known("density", density, lambda x: {"u": _boltzmann(x) / quad(_boltzmann, -2.2, 2.2)[0]}, 1e-3)
density.condition(x=[-2.2, 2.2])(grounded)


@density.equation
def fokker_planck(u, u_xx, x):
    return d((0.3 * x - 0.5 * x**3) * u, x) - u_xx / 8


@density.integral(equals=1)
def total(u):
    return u


conductivity = Problem({"x": (0, 1)}, ["T"], unknowns={"k": Unknown(20, log=True, of="x")})
known("conductivity", conductivity, heated_rod, 0.1)
OBSERVATIONS["conductivity"] = lambda: {
    "x": (x := np.arange(1, 41) / 41),
    "T": heated_rod(x)["T"] + np.random.default_rng(0).normal(size=40),
}


@conductivity.equation
def conduction(T_x, k, x):
    return d(k * T_x, x) + 2000


@conductivity.condition(x=0)
def heated(T_x, k):
    return -k * T_x - 1000


@conductivity.condition(x=1)
def held(T):
    return T - 300


G, LAME, M, MOBILITY, FORCE, WIDTH = 2.475e9, 1.65e9, 1.65e10, 9.869e-11, 6e8, 100


def _mandel(x, y, t):
    """Cheng and Detournay's series."""
    drained, undrained = (each / (2 * (each + G)) for each in (LAME, LAME + M))
    skempton, ratio = M / (LAME + M + 2 * G / 3), (1 - drained) / (undrained - drained)
    starts = np.pi * np.arange(300)
    roots = np.array([[brentq(lambda a: np.tan(a) - ratio * a, at + 1e-6, at + np.pi / 2 - 1e-12)] for at in starts])
    diffusivity = MOBILITY * M * (LAME + 2 * G) / (LAME + M + 2 * G)
    sin, cos = np.sin(roots), np.cos(roots)
    decay = np.exp(-(roots**2) * diffusivity * t / WIDTH**2) / (roots - sin * cos)
    both, load = (sin * cos * decay).sum(0), FORCE / G / WIDTH
    return {
        "p": 2
        * FORCE
        * skempton
        * (1 + undrained)
        / 3
        / WIDTH
        * (sin * (np.cos(roots * x / WIDTH) - cos) * decay).sum(0),
        "u": load * (drained / 2 - undrained * both) * x + FORCE / G * (cos * np.sin(roots * x / WIDTH) * decay).sum(0),
        "v": load * ((1 - undrained) * both - (1 - drained) / 2) * y,
    }


mandel = Problem({"x": (0, WIDTH), "y": (0, 10), "t": (0, 10_747)}, ["u", "v", "p"])
known("mandel", mandel, _mandel, 2e-2)


@mandel.observable
def sxx(u_x, v_y, p):
    return (LAME + 2 * G) * u_x + LAME * v_y - p


@mandel.observable
def syy(u_x, v_y, p):
    return (LAME + 2 * G) * v_y + LAME * u_x - p


@mandel.observable
def sxy(u_y, v_x):
    return G * (u_y + v_x)


@mandel.observable
def content(u_x, v_y, p):
    return p / M + u_x + v_y


@mandel.equation
def consolidation(sxx_x, sxy_x, sxy_y, syy_y, content_t, p_xx, p_yy):
    return sxx_x + sxy_y, sxy_x + syy_y, content_t - MOBILITY * (p_xx + p_yy)


@mandel.condition(x=[0], y=[0])
def mirrored(u, v, sxy, p_n, n_x, n_y):
    return u * n_x + v * n_y, sxy, p_n


@mandel.condition(x=WIDTH)
def drained_and_free(p, sxx, sxy):
    return p, sxx, sxy


@mandel.condition(y=10)
def rigid_plate(v_x, sxy, p_y):
    return v_x, sxy, p_y


@mandel.integral(y=10, equals=-FORCE)
def load(syy):
    return syy


@mandel.condition(t=0)
def undrained(content):
    return content


def _scattered(x, y):
    orders, size = np.arange(25)[:, None], 2 * np.pi / 4
    weights = -(2 - (orders == 0)) * 1j**orders * jvp(orders, size) / h1vp(orders, size)
    wave = (weights * hankel1(orders, 2 * np.hypot(x, y)) * np.cos(orders * np.arctan2(y, x))).sum(0)
    return {"u": wave.real, "v": wave.imag}


_air = Ball(x=0, y=0, radius=np.pi, name="far") - Ball(x=0, y=0, radius=np.pi / 4, name="disc")
scatterer = Problem(_air, ["u", "v"])
known("scatterer", scatterer, _scattered, 1e-3)


@scatterer.data
def far_u(x, y):
    return _scattered(x, y)["u"]


@scatterer.data
def far_v(x, y):
    return _scattered(x, y)["v"]


@scatterer.equation
def helmholtz(u, v, u_xx, u_yy, v_xx, v_yy):
    return u_xx + u_yy + 4 * u, v_xx + v_yy + 4 * v


@scatterer.condition(on="disc")
def hard(u_n, v_n, n_x, x):
    return u_n - 2 * n_x * (2 * x).sin(), v_n + 2 * n_x * (2 * x).cos()


@scatterer.condition(on="far")
def radiating(u, v, far_u, far_v):
    return u - far_u, v - far_v


def given(problem, solution, **place):
    """A condition that the field u has these values."""

    def values(x, y):
        return solution(x, y)["u"]

    @problem.condition(**place)
    def edge(u, values):
        return u - values

    problem.data(values)


def _wedge(x, y):
    return {"u": np.hypot(x, y) ** (2 / 3) * np.sin(2 / 3 * ((np.arctan2(y, x) + 0.1) % (2 * np.pi) - 0.1))}


l_shape = Problem(Box(x=(-1, 1), y=(-1, 1)) - Box(x=(0, 1), y=(-1, 0)), ["u"])
known("l_shape", l_shape, _wedge, 1e-2)
l_shape.equation(laplace)
given(l_shape, _wedge, on="boundary")


def _cole_hopf(x, t, nu):
    each = [burgers.exact_solution(x[at : at + 1], t[at : at + 1], nu[at])["u"] for at in range(len(x))]
    return {"u": np.concatenate(each)}


surrogate = Problem({"x": (-1, 1), "t": (0, 1), "nu": (0.01, 0.1)}, ["u"])
known("surrogate", surrogate, _cole_hopf, 2e-3)
surrogate.condition(on="boundary")(grounded)


@surrogate.equation
def momentum(u, u_t, u_x, u_xx, nu):
    return u_t + u * u_x - nu * u_xx


@surrogate.condition(t=0)
def start(u, x):
    return u + (np.pi * x).sin()


AXES = [f"x{index}" for index in range(1, 11)]


def _ridge(*x):
    return {"u": (mean := sum(x) / len(x)) ** 2 + np.sin(mean)}


ten_dimensions = Problem(dict.fromkeys(AXES, (-1, 1)), ["u"])
known("ten_dimensions", ten_dimensions, _ridge, 1e-2)


@ten_dimensions.observable
def mean(x1, x2, x3, x4, x5, x6, x7, x8, x9, x10):
    return (x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8 + x9 + x10) / 10


@ten_dimensions.equation
def poisson(u, mean):
    return sum(d(u, axis, axis) for axis in AXES) - (2 - mean.sin()) / 10


@ten_dimensions.condition(on="boundary")
def faces(u, mean):
    return u - mean**2 - mean.sin()


DEVELOPED_ON = list(REFERENCES)


def _around_inclusion(x, y):
    squared = x**2 + y**2
    return {"u": x * np.where(squared < 0.16, 2 / 11, 1 - 9 / 11 * 0.16 / squared)}


_square, _core = Box(x=(-1, 1), y=(-1, 1)), Ball(x=0, y=0, radius=0.4)
inclusion = Problem(
    _square, ["u"], {"k": {"core": 10, "matrix": 1}}, regions={"core": _core, "matrix": _square - _core}
)
known("inclusion", inclusion, _around_inclusion, 1e-3)
inclusion.equation(laplace)
given(inclusion, _around_inclusion, on="boundary")


@inclusion.interface("core", "matrix")
def bonded(inner, outer):
    return inner.u - outer.u, inner.k * inner.u_n - outer.k * outer.u_n


def _cooling_disc(x, y, t):
    root = brentq(lambda at: at * j1(at) - 2 * j0(at), 0.1, 2.4)
    return {"u": j0(root * np.hypot(x, y)) * np.exp(-(root**2) * t)}


cooling_disc = Problem(Ball(x=0, y=0, radius=1) * Box(t=(0, 1)), ["u"])
known("cooling_disc", cooling_disc, _cooling_disc, 1e-3)


@cooling_disc.data
def warm(x, y):
    return _cooling_disc(x, y, 0)["u"]


@cooling_disc.equation
def heat(u_t, u_xx, u_yy):
    return u_t - u_xx - u_yy


@cooling_disc.condition(on="boundary")
def convection(u, u_n):
    return u_n + 2 * u


@cooling_disc.condition(t=0)
def at_first(u, warm):
    return u - warm


def _in_shell(x, y, z):
    return {"u": z / np.sqrt(x**2 + y**2 + z**2) ** 3}


shell = Problem(Ball(x=0, y=0, z=0, radius=1) - Ball(x=0, y=0, z=0, radius=0.9, name="inner"), ["u"])
known("shell", shell, _in_shell, 1e-3)


@shell.equation
def potential(u_xx, u_yy, u_zz):
    return u_xx + u_yy + u_zz


@shell.condition(on="boundary")
def dipole(u, x, y, z):
    return u - z / (x**2 + y**2 + z**2) ** 1.5


def _twisted(x, y):
    return {"u": -(x**2 + y**2 - (x**3 - 3 * x * y**2) / 3 - 4 / 3) / 2}


torsion = Problem(Polygon(x=[2, -1, -1], y=[0, np.sqrt(3), -np.sqrt(3)]), ["u"])
known("torsion", torsion, _twisted, 1e-4)
torsion.condition(on="boundary")(grounded)


@torsion.equation
def prandtl(u_xx, u_yy):
    return u_xx + u_yy + 2


_ROOT = jn_zeros(0, 1)[0]
round_drum = Problem(Ball(x=0, y=0, radius=1), ["u"], unknowns={"E": Unknown(5)})
known("round_drum", round_drum, lambda x, y: {"u": j0(_ROOT * np.hypot(x, y)) / np.sqrt(np.pi) / j1(_ROOT)}, 1e-3)
TRUE_UNKNOWNS["round_drum"] = _ROOT**2
round_drum.condition(on="boundary")(grounded)
round_drum.integral(equals=1)(normalised)


@round_drum.equation
def membrane(u, u_xx, u_yy, E):
    return u_xx + u_yy + E * u


oscillator = Problem({"x": (-6, 6)}, ["u"], unknowns={"E": Unknown(1.3)})
known("oscillator", oscillator, lambda x: {"u": np.sqrt(2) * np.pi**-0.25 * x * np.exp(-(x**2) / 2)}, 1e-4)
TRUE_UNKNOWNS["oscillator"] = 1.5
oscillator.condition(x=[-6, 6])(grounded)
oscillator.integral(equals=1)(normalised)


@oscillator.equation
def first_excited(u, u_xx, x, E):
    return u_xx / 2 + (E - x**2 / 2) * u


def _with_source(x, t):
    return {"u": np.sin(np.pi * x) * (1 + np.sin(3 * t)), "f": 3 * np.cos(3 * t) + 1 + np.sin(3 * t)}


source = Problem({"x": (0, 1), "t": (0, 2)}, ["u"], unknowns={"f": Unknown(0, of="t")})
known("source", source, _with_source, 0.1)
source.condition(on="boundary")(grounded)
OBSERVATIONS["source"] = lambda: {
    **(at := references.grid(x=[0.3, 0.6], t=np.linspace(0.05, 2, 40))),
    "u": _with_source(**at)["u"] + 0.01 * np.random.default_rng(0).normal(size=80),
}


@source.equation
def driven(u_t, u_xx, f, x):
    return u_t - u_xx / np.pi**2 - f * (np.pi * x).sin()


@source.condition(t=0)
def bump(u, x):
    return u - (np.pi * x).sin()


def _in_hyperball(*x):
    return {"u": np.exp(x[0] * x[1]) + np.cos(2 * x[2]) * x[3] + x[4] * x[5]}


hyperball = Problem(Ball(**dict.fromkeys(AXES[:6], 0), radius=1), ["u"])
known("hyperball", hyperball, _in_hyperball, 1e-2)


@hyperball.observable
def wanted(x1, x2, x3, x4, x5, x6):
    return (x1 * x2).exp() + (2 * x3).cos() * x4 + x5 * x6


@hyperball.equation
def screened(u, wanted):
    return sum(d(u - wanted, axis, axis) for axis in AXES[:6]) - (u - wanted)


@hyperball.condition(on="boundary")
def sphere(u, wanted):
    return u - wanted
