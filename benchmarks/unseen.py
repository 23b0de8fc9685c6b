"""More problems of the kinds in hard.py. No rule or constant of the estimate, or of `auto`, was chosen on them."""

import numpy as np
from scipy.special import airy

from benchmarks import references
from benchmarks.hard import NU, E, in_plane_stress
from benchmarks.published.flows import steady_flow
from pinnsweep import Problem, Unknown

REFERENCES, OBSERVATIONS = {}, {}


def known(name, problem, solution):
    REFERENCES[name] = lambda: references.closed_form(problem, solution)


def given(problem, name, solution, **place):
    """A condition that the field u has these values."""

    def values(x, y=None, t=None):
        return solution(*(each for each in (x, y, t) if each is not None))["u"]

    def condition(u, values):
        return u - values

    condition.__name__ = name
    if "values" not in problem.data_functions:
        problem.data(values)
    problem.condition(**place)(condition)


def _front(x, t):
    return {"u": (1 + np.exp(x - 5 * t)) ** -2}


fisher = Problem({"x": (-5, 20), "t": (0, 3)}, ["u"])
known("fisher", fisher, _front)
given(fisher, "behind_and_ahead", _front, x=[-5, 20])
given(fisher, "at_first", _front, t=0)


@fisher.equation
def invasion(u, u_t, u_xx):
    return u_t - u_xx - 6 * u * (1 - u)


def _seed(x, t=0):
    return {"u": 0.2 * np.cos(x / 4) * np.sin(x) + 0.1 * np.cos(0.75 * x)}


swift_hohenberg = Problem({"x": (0, 8 * np.pi), "t": (0, 10)}, ["u"])
swift_hohenberg.periodic("x")
given(swift_hohenberg, "seeded", _seed, t=0)
REFERENCES["swift_hohenberg"] = lambda: references.periodic(
    swift_hohenberg, lambda d: 0.5 - (1 + d**2) ** 2, lambda u, *_: -(u**3), lambda x: _seed(x)["u"], 256
)


@swift_hohenberg.equation
def rolls(u, u_t, u_xx, u_xxxx):
    return u_t + 0.5 * u + 2 * u_xx + u_xxxx + u**3


def _reactions(u, v):
    return 1 - 4 * u + u**2 * v, 3 * u - u**2 * v


brusselator = Problem({"x": (0, 1), "t": (0, 10)}, ["u", "v"])
brusselator.periodic("x")
REFERENCES["brusselator"] = lambda: references.periodic(
    brusselator,
    lambda d: 0.005 * d**2,
    lambda fields, *_: _reactions(*fields),
    lambda x: [1 + 0.5 * np.sin(2 * np.pi * x), 3 + 0 * x],
    256,
)


@brusselator.equation
def reacting(u, v, u_t, v_t, u_xx, v_xx):
    return u_t - 0.005 * u_xx - _reactions(u, v)[0], v_t - 0.005 * v_xx - _reactions(u, v)[1]


@brusselator.condition(t=0)
def stirred(u, v, x):
    return u - 1 - 0.5 * (2 * np.pi * x).sin(), v - 3


def _pulse(x, t):
    return {"u": np.exp(3 * np.cos(2 * np.pi * (x - 6 * t)))}


pulse = Problem({"x": (0, 1), "t": (0, 1)}, ["u"])
pulse.periodic("x")
known("pulse", pulse, _pulse)
given(pulse, "released", _pulse, t=0)


@pulse.equation
def circling(u_t, u_x):
    return u_t + 6 * u_x


def _solitons(x, t=0):
    return {"u": 2 / np.cosh(x + 6) ** 2 + 0.5 / np.cosh(x / 2) ** 2}


solitons = Problem({"x": (-15, 15), "t": (0, 4)}, ["u"])
solitons.periodic("x")
given(solitons, "apart", _solitons, t=0)
REFERENCES["solitons"] = lambda: references.periodic(
    solitons, lambda d: -(d**3), lambda u, u_x, *_: -6 * u * u_x, lambda x: _solitons(x)["u"], 256
)


@solitons.equation
def overtaking(u, u_t, u_x, u_xxx):
    return u_t + 6 * u * u_x + u_xxx


def _breather(x, t):
    return {"u": 4 * np.arctan(0.75 * np.sin(0.8 * t) / np.cosh(0.6 * x))}


breather = Problem({"x": (-12, 12), "t": (0, 25)}, ["u"])
known("breather", breather, _breather)
given(breather, "far_away", _breather, x=[-12, 12])


@breather.equation
def sine_gordon(u, u_tt, u_xx):
    return u_tt - u_xx + u.sin()


@breather.condition(t=0)
def kicked(u, u_t, x):
    return u, u_t - 2.4 / (0.6 * x).cosh()


def _membrane(x, y):
    return {"u": np.sin(np.pi * x) * np.sin(8 * np.pi * y)}


membrane = Problem({"x": (-1, 1), "y": (-1, 1)}, ["u"])
known("membrane", membrane, _membrane)
given(membrane, "rim", _membrane, x=[-1, 1], y=[-1, 1])


@membrane.equation
def shaken(u, u_xx, u_yy, values):
    return u_xx + u_yy + u - (1 - 65 * np.pi**2) * values


def _rippled(x):
    return {"u": np.sin(2 * np.pi * x) + 0.1 * np.sin(50 * np.pi * x)}


rippled = Problem({"x": (0, 1)}, ["u"])
known("rippled", rippled, _rippled)
given(rippled, "pinned", _rippled, x=[0, 1])


@rippled.equation
def loaded(u_xx, x):
    return u_xx + np.pi**2 * (4 * (2 * np.pi * x).sin() + 250 * (50 * np.pi * x).sin())


def _fin(x, y):
    return {"u": 60 * np.cos(30 * y) * np.cosh(30 * (0.1 - x)) / np.cosh(3)}


fin = Problem({"x": (0, 0.1), "y": (0, 0.001)}, ["u"])
known("fin", fin, _fin)
given(fin, "base", _fin, x=0)


@fin.equation
def conducted(u_xx, u_yy):
    return u_xx + u_yy


@fin.condition(y=[0, 0.001])
def cooled(u, u_y, y):
    return u_y + 30 * (30 * y).tan() * u


@fin.condition(x=0.1)
def tip(u_x):
    return u_x


strip = Problem({"x": (0, 2), "y": (-0.05, 0.05)}, ["u", "v"])
known("strip", strip, lambda x, y: {"u": 1e9 / E * x * y, "v": -0.5e9 / E * (x**2 + NU * y**2)})
in_plane_stress(strip)


@strip.condition(x=0)
def held(u, v, y):
    return u, v + 0.5e9 / E * NU * y**2


@strip.condition(x=2)
def couple(sxx, sxy, y):
    return sxx - 1e9 * y, sxy


def _spot(x, y):
    return {"u": -np.log(((x - 0.3) ** 2 + (y - 0.6) ** 2) + 0.01**2)}


spot = Problem({"x": (0, 1), "y": (0, 1)}, ["u"])
known("spot", spot, _spot)
given(spot, "frame", _spot, x=[0, 1], y=[0, 1])


@spot.equation
def charged(u_xx, u_yy, values):
    return u_xx + u_yy + 4 * 0.01**2 * (2 * values).exp()


laser = Problem({"x": (0, 1), "t": (0, 1)}, ["u"])
laser.periodic("x")
REFERENCES["laser"] = lambda: references.periodic(
    laser, lambda d: 0.01 * d**2, lambda u, u_x, x, t: [beam(x, t)] - 2 * u, lambda x: 0 * x
)


@laser.data
def beam(x, t):
    return 100 * np.exp(-(((x - 0.5 - 0.3 * np.sin(2 * np.pi * t)) / 0.01) ** 2))


@laser.equation
def scanned(u, u_t, u_xx, beam):
    return u_t - 0.01 * u_xx + 2 * u - beam


@laser.condition(t=0)
def dark(u):
    return u


def _chirp(x):
    return {"u": airy(-x)[0]}


chirp = Problem({"x": (-3, 20)}, ["u"])
known("chirp", chirp, _chirp)
given(chirp, "ends", _chirp, x=[-3, 20])


@chirp.equation
def turning(u, u_xx, x):
    return u_xx + x * u


toppling = Problem({"t": (0, 25)}, ["u"])
REFERENCES["toppling"] = lambda: references.trajectory(toppling, lambda u, v: (v, np.sin(u) - v / 5), [0.01, 0])


@toppling.equation
def inverted_pendulum(u, u_t, u_tt):
    return u_tt + u_t / 5 - u.sin()


@toppling.condition(t=0)
def nearly_upright(u, u_t):
    return u - 0.01, u_t


def _hunting(u, v, a=1.5, b=1.0, c=3.0):
    return u * (a - b * v), v * (u - c)


predators = Problem({"t": (0, 12)}, ["u", "v"], unknowns=dict.fromkeys("abc", Unknown(0.2)))
REFERENCES["predators"] = lambda: references.trajectory(predators, _hunting, [1, 1])
OBSERVATIONS["predators"] = lambda: references.noisy(
    references.trajectory(predators, _hunting, [1, 1], np.linspace(0, 12, 80)), 0.05
)


@predators.equation
def hunting(u, v, u_t, v_t, a, b, c):
    return u_t - _hunting(u, v, a, b, c)[0], v_t - _hunting(u, v, a, b, c)[1]


def _wake(x, y):
    decay = np.exp((rate := 20 - np.hypot(20, 2 * np.pi)) * x)
    return {
        "u": 1 - decay * np.cos(2 * np.pi * y),
        "v": rate / (2 * np.pi) * decay * np.sin(2 * np.pi * y),
        "p": (1 - decay**2) / 2,
    }


kovasznay = steady_flow({"x": (0, 2), "y": (-0.5, 1.5)}, 1 / 40)
known("kovasznay", kovasznay, _wake)


@kovasznay.data
def u_outside(x, y):
    return _wake(x, y)["u"]


@kovasznay.data
def v_outside(x, y):
    return _wake(x, y)["v"]


@kovasznay.condition(x=[0, 2], y=[-0.5, 1.5])
def surrounded(u, v, u_outside, v_outside):
    return u - u_outside, v - v_outside


@kovasznay.condition(x=0, y=0)
def level(p):
    return p


def _hot_side(x, y):
    n = np.pi * np.arange(1, 2000, 2)[:, None]
    return {"u": (4 / n * np.sin(n * x) * np.exp(n * (y - 1)) * np.expm1(-2 * n * y) / np.expm1(-2 * n)).sum(0)}


hot_side = Problem({"x": (0, 1), "y": (0, 1)}, ["u"])
known("hot_side", hot_side, _hot_side)
hot_side.equation(conducted)


@hot_side.condition(y=1)
def hot(u):
    return u - 1


@hot_side.condition(x=[0, 1], y=[0])
def iced(u):
    return u


def _layer(x):
    return {"u": x - np.exp((x - 1) * 1000)}


layer = Problem({"x": (0, 1)}, ["u"], {"D": 1e-3})
known("layer", layer, _layer)
given(layer, "banks", _layer, x=[0, 1])


@layer.equation
def swept(u_x, u_xx, D):
    return u_x - D * u_xx - 1
