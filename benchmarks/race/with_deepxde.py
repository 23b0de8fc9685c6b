"""DeepXDE on PyTorch in float64: Adam, then L-BFGS."""

import functools

import deepxde as dde
import numpy as np
import torch

from benchmarks.race.clock import Clock

clock = Clock()
contest = clock.contest
dde.config.set_default_float("float64")
dde.config.set_random_seed(clock.seed)


def equation(at, u):
    u_x, u_xx = functools.partial(dde.grad.jacobian, u, at, j=0), dde.grad.hessian(u, at, i=0, j=0)
    if contest.start:
        return dde.grad.jacobian(u, at, j=1) + contest.balance(u, u_x, u_xx)
    laplacian = u_xx + dde.grad.hessian(u, at, i=1, j=1)
    return contest.balance(u, u_x, laplacian) - contest.source(torch, at[:, :1], at[:, 1:])


class Readings(dde.callbacks.Callback):
    def on_epoch_end(self):
        self.model.stop_training = clock.is_over(lambda: self.model.predict(clock.points(*contest.domain)))


def held(shape):
    return dde.icbc.DirichletBC(shape, lambda _: 0, lambda _, is_on: is_on)


if contest.start:
    strip = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 1))
    start = dde.icbc.IC(strip, lambda at: contest.start(np, at[:, :1]), lambda _, is_on: is_on)
    data, weights = dde.data.TimePDE(strip, equation, [held(strip), start], 2540, 80, 160), [1, 1, 1]
else:
    square = dde.geometry.Rectangle([0, 0], [1, 1])
    data, weights = dde.data.PDE(square, equation, [held(square)], 1000, 200), [1, 100]
model = dde.Model(data, dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal"))
model.compile("adam", lr=3e-3, loss_weights=weights, verbose=0)
model.train(iterations=500, verbose=0)
dde.optimizers.set_LBFGS_options(ftol=0, gtol=0, maxiter=10**6)
dde.optimizers.LBFGS_options |= {"iter_per_step": 250, "fun_per_step": 320}
model.compile("L-BFGS", loss_weights=weights, verbose=0)
model.train(callbacks=[Readings()], verbose=0)
