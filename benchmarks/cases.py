"""Problems of the kinds that PINN users get stuck on, stated with no scale set by hand."""

import numpy as np
from scipy.special import erf

from pinnsweep import Problem, Unknown

long_domain = Problem({"x": (0, 100)}, ["u"])
long_domain.exact(lambda x: {"u": x})


@long_domain.equation
def straight(u_xx):
    return u_xx


@long_domain.condition(x=[0, 100])
def ends(u, x):
    return u - x


clamped_beam = Problem({"x": (0, 1)}, ["u"])
clamped_beam.exact(lambda x: {"u": -(x**2) * (1 - x) ** 2 / 24})


@clamped_beam.equation
def bending(u_xxxx):
    return u_xxxx + 1


@clamped_beam.condition(x=[0, 1])
def clamped(u, u_x):
    return u, u_x


thin_layer = Problem({"x": (0, 10), "t": (0, 1)}, ["u"], {"D": 0.0486})
thin_layer.exact(lambda x, t, D: {"u": np.where(t >= 0.01, erf(x / (2 * np.sqrt(D * t))), np.nan)})


@thin_layer.equation
def diffusion(u_t, u_xx, D):
    return u_t - D * u_xx


@thin_layer.condition(x=0)
def drained(u):
    return u


@thin_layer.condition(x=10)
def sealed(u_x):
    return u_x


@thin_layer.condition(t=0)
def full(u):
    return u - 1


two_materials = Problem(
    {"x": (0, 1), "y": (0, 1)},
    ["T"],
    {"k": {"lower": 1.38, "upper": 400}},
    regions={"lower": {"y": (0, 0.5)}, "upper": {"y": (0.5, 1)}},
)
two_materials.exact(lambda y: {"T": 293.15 + 200 * np.minimum(y, 0.5) / 1.38 + 0.5 * np.maximum(y - 0.5, 0)})
two_materials.continuous("T", "q")


@two_materials.observable
def q(T_y, k):
    return k * T_y


@two_materials.equation
def laplace(T_xx, T_yy):
    return T_xx + T_yy


@two_materials.condition(y=0)
def cooled(T):
    return T - 293.15


@two_materials.condition(y=1)
def heated(q):
    return q - 200


@two_materials.condition(x=[0, 1])
def insulated(T_x):
    return T_x


ARRHENIUS = np.exp(-111000 / (8.314 * 371))
far_unknown = Problem({"t": (0, 2000)}, ["D"], unknowns={"A": Unknown(1e6, log=True)})
far_unknown.exact(lambda t, A: {"D": 1 / (1e-3 + A * ARRHENIUS * t)})


@far_unknown.equation
def ageing(D, D_t, A):
    return D_t + A * ARRHENIUS * D**2


@far_unknown.condition(t=0)
def fresh(D):
    return D - 1000


fast_wave = Problem({"x": (0, 0.02)}, ["p"], {"k": 1500.0})
fast_wave.exact(lambda x, k: {"p": 1e5 + 20 * np.sin(k * x)})


@fast_wave.equation
def forced(p_xx, x, k):
    return p_xx + 20 * k**2 * (k * x).sin()


@fast_wave.condition(x=[0, 0.02])
def held(p, x, k):
    return p - 1e5 - 20 * (k * x).sin()


boundary_layer = Problem({"x": (0, 1)}, ["u"], {"D": 0.005})
boundary_layer.exact(lambda x, D: {"u": 1 - np.exp((x - 1) / D)})


@boundary_layer.equation
def transport(u_x, u_xx, D):
    return u_x - D * u_xx


@boundary_layer.condition(x=[0, 1])
def inflow_and_wall(u, x):
    return u - (1 - x)
