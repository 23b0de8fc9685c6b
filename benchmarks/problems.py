"""Problems of every order and dimension. Their residuals are plain arithmetic, so JAX can run them too."""

import numpy as np

from pinnsweep import Ball, Box, Problem, d


def _problem(coordinates, equation, exact, source=None):
    """`exact` holds on the lower face of each coordinate. Only the amount of work matters here."""
    problem = Problem(dict.fromkeys(coordinates, (0, 1)), ["u"])

    def solution(x=0.0, y=0.0, z=0.0, t=0.0):
        return {"u": exact(x, y, z, t)}

    def known(x=0.0, y=0.0, z=0.0, t=0.0):
        return exact(x, y, z, t)

    def f(x=0.0, y=0.0, z=0.0, t=0.0):
        return source(x, y, z, t) if source else 0.0

    def boundary(u, known):
        return u - known

    problem.data(known)
    problem.data(f)
    problem.equation(equation)
    problem.condition(**{name: [0] for name in coordinates})(boundary)
    problem.exact(solution)
    return problem


def _decay(u, u_t):
    return u_t + u


def _oscillator(u, u_tt):
    return u_tt + 4 * u


def _at_rest(u_t):
    return u_t


def _beam(u_xxxx, f):
    return u_xxxx - f


def _advection(u_t, u_x):
    return u_t + u_x


def _poisson(u_xx, u_yy, f):
    return u_xx + u_yy - f


def _kdv(u, u_t, u_x, u_xxx):
    return u_t + 6 * u * u_x + u_xxx


def _plate(u_xxxx, u_xxyy, u_yyyy, f):
    return u_xxxx + 2 * u_xxyy + u_yyyy - f


def _heat2(u_t, u_xx, u_yy):
    return u_t - u_xx - u_yy


def _heat3(u_t, u_xx, u_yy, u_zz):
    return u_t - u_xx - u_yy - u_zz


def _transport3(u_t, u_x, u_y, u_z):
    return u_t + u_x + u_y + u_z


def _waves(x, y, z, t):
    return np.sin(x) * np.sin(y)


decay = _problem("t", _decay, lambda x, y, z, t: np.exp(-t))
oscillator = _problem("t", _oscillator, lambda x, y, z, t: np.cos(2 * t))
oscillator.condition(t=0)(_at_rest)
beam = _problem("x", _beam, lambda x, y, z, t: np.sin(x), lambda x, y, z, t: np.sin(x))
advection = _problem("xt", _advection, lambda x, y, z, t: np.sin(x - t))
poisson = _problem("xy", _poisson, _waves, lambda *point: -2 * _waves(*point))
kdv = _problem("xt", _kdv, lambda x, y, z, t: 0.5 / np.cosh((x - t) / 2) ** 2)
plate = _problem("xy", _plate, _waves, lambda *point: 4 * _waves(*point))
heat2 = _problem("xyt", _heat2, lambda x, y, z, t: np.exp(-2 * t) * np.cos(x) * np.cos(y))
heat3 = _problem("xyzt", _heat3, lambda x, y, z, t: np.exp(-3 * t) * np.cos(x) * np.cos(y) * np.cos(z))
transport3 = _problem("xyzt", _transport3, lambda x, y, z, t: np.sin(x + y + z - 3 * t))


def _elastic(shape):
    """Plane stress, with a traction on the whole boundary."""
    problem = Problem(shape, ["u", "v"])

    @problem.equation
    def equilibrium(u_xx, u_xy, u_yy, v_xx, v_xy, v_yy):
        return u_xx + 0.35 * u_yy + 0.65 * v_xy, v_yy + 0.35 * v_xx + 0.65 * u_xy

    @problem.condition(on="boundary")
    def traction(u_x, u_y, v_x, v_y, n_x, n_y):
        shear = 0.35 * (u_y + v_x)
        return (u_x + 0.3 * v_y - 1) * n_x + shear * n_y, shear * n_x + (v_y + 0.3 * u_x) * n_y

    return problem


holed = _elastic(Box(x=(-1, 1), y=(-1, 1)) - Ball(x=0, y=0, radius=0.3))
unholed = _elastic(Box(x=(-1, 1), y=(-1, 1)))

body = Problem((Box(x=(0, 1), y=(0, 1), z=(0, 1)) - Ball(x=1, y=1, z=1, radius=0.6)) * Box(t=(0, 1)), ["u"])
body.equation(_heat3)


@body.condition(on="boundary")
def cooled(u, u_n):
    return u_n + u


@body.condition(t=0)
def warm(u):
    return u - 1


_TEN = [f"x{axis}" for axis in range(10)]
poisson10 = Problem(dict.fromkeys(_TEN, (0, 1)), ["u"])


@poisson10.equation
def loaded(u):
    return sum(d(u, axis, axis) for axis in _TEN) + 1


@poisson10.condition(on="boundary")
def grounded(u):
    return u
