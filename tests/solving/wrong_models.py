"""Small problems with closed forms, and networks of any quality for them."""

import numpy as np

from pinnsweep import Problem
from pinnsweep.diagnosis.correction import estimate_errors
from pinnsweep.models.model import Model
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.settings import Run
from pinnsweep.training.pack import Pack
from pinnsweep.training.trainer import Trainer


def poisson(waves=1.0, size=1.0, length=1.0):
    problem, k = Problem({"x": (0, length)}, ["u"]), waves * np.pi / length
    problem.exact(lambda x: {"u": size * np.sin(k * x)})

    @problem.equation
    def loaded(u_xx, x):
        return u_xx + size * k**2 * (k * x).sin()

    @problem.condition(x=[0, length])
    def held(u, x):
        return u - size * (k * x).sin()

    return problem


def travelling(speed=1.0, **regions):
    problem = Problem({"x": (0, 2 * np.pi), "t": (0, 1)}, ["u"], {"c": speed}, regions=regions or None)
    problem.exact(lambda x, t, c: {"u": np.sin(x - c * t)})
    problem.periodic("x")
    if regions:
        problem.continuous()

    @problem.equation
    def carried(u_t, u_x, c):
        return u_t + c * u_x

    @problem.condition(t=0)
    def start(u, x):
        return u - x.sin()

    return problem


def spring(end=20.0):
    problem = Problem({"t": (0, end)}, ["u"], {"k": 1.0})
    problem.exact(lambda t, k: {"u": np.cos(k**0.5 * t)})

    @problem.equation
    def motion(u, u_tt, k):
        return u_tt + k * u

    @problem.condition(t=0)
    def start(u, u_t):
        return u - 1, u_t

    return problem


def trained(problem, seed=0, **settings):
    formulation = Formulation(problem)
    config = formulation.catalog.defaults() | {"layers": 2, "width": 8, "epochs": 0} | settings
    config |= {name: min(count, 150) for name, count in config.items() if "points_" in name}
    trainer, run = Trainer(formulation), Run("", config, seed)
    weights = trainer.segments(Pack((run,), 0, last_epoch(config)))[-1].weights
    return Model(formulation.outline, config, trainer.maker.scaling(run), weights)


def estimate(problem, model):
    return next(estimate_errors(Formulation(problem), Case.of(model.config), [model]))


def true_error(problem, model):
    reference = Formulation(problem).reference(problem.constants)
    values = model(**dict(zip(problem.domain, reference.points)))
    exact = {name: reference.values[name] for name in problem.fields}
    return max(np.sqrt(np.mean((values[name] - own) ** 2)) / own.std() for name, own in exact.items())
