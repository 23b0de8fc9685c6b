from pathlib import Path

import numpy as np
import steel

from pinnsweep import Problem

rod = Problem({"x": (0, 1)}, ["u"], {"k": 1.0})


@rod.data
def load(x, k):
    return np.loadtxt(Path(__file__).with_name(f"load_{k:g}.txt")) * np.exp(x)


@rod.equation
def balance(u_xx, load, k):
    return stiffness(steel) * k * u_xx + load


@rod.condition(x=[0, 1])
def ends(u):
    return u


def stiffness(material):
    return material.E
