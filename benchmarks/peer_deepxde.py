"""DeepXDE on PyTorch. Its scoring is not counted."""

import deepxde as dde
import numpy as np

from benchmarks.timing import seconds_per_call
from pinnsweep.models.modules.architectures import Modified
from pinnsweep.problems.bundled.biot import g


def equations(x, y):
    def second(field, axis):
        return dde.grad.hessian(y, x, component=field, i=0, j=axis)

    return [second(0, 0) - dde.grad.jacobian(y, x, i=1, j=0), second(0, 1) - second(1, 0)]


def rate(budget):
    """The paper's Biot run, as the paper made it."""
    column = dde.geometry.GeometryXTime(dde.geometry.Interval(0, 1), dde.geometry.TimeDomain(0, 1))

    def at(depth):
        return lambda x, on_boundary: on_boundary and abs(x[0] - depth) < 0.5

    def zero(x):
        return 0

    conditions = [
        dde.icbc.DirichletBC(column, lambda x: g(x[:, 1].astype(float), 1, 1, 0.1)[:, None], at(0), component=0),
        dde.icbc.DirichletBC(column, zero, at(0), component=1),
        dde.icbc.DirichletBC(column, zero, at(1), component=0),
        dde.icbc.NeumannBC(column, zero, at(1), component=1),
        *(dde.icbc.IC(column, zero, lambda _, on_initial: on_initial, component=field) for field in (0, 1)),
    ]
    net = dde.nn.FNN([2, *[40] * 12, 2], "tanh", "Glorot normal")
    net.apply_output_transform(lambda _, y: 1e-2 * y + 1e-2)
    data = dde.data.TimePDE(column, equations, conditions, num_domain=1000, num_boundary=100, num_initial=100)
    return _timed(data, net, budget)


def modified_rate(budget):
    class Net(dde.nn.NN):
        def __init__(self):
            super().__init__()
            self.module = Modified(2, 1, layers=4, width=64)

        def forward(self, x):
            return self.module(x)

    def burgers(x, u):
        return dde.grad.jacobian(u, x, j=1) + u * dde.grad.jacobian(u, x, j=0) - 0.01 / np.pi * dde.grad.hessian(u, x)

    strip = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 1))
    conditions = [
        dde.icbc.DirichletBC(strip, lambda x: 0, lambda _, on_boundary: on_boundary),
        dde.icbc.IC(strip, lambda x: -np.sin(np.pi * x[:, :1]), lambda _, on_initial: on_initial),
    ]
    data = dde.data.TimePDE(strip, burgers, conditions, num_domain=2000, num_boundary=100, num_initial=100)
    return _timed(data, Net(), budget)


def _timed(data, net, budget):
    model = dde.Model(data, net)
    model.compile("adam", lr=1e-3, verbose=0)
    model.train(iterations=5, verbose=0)
    state = model.train_state

    def steps(count):
        for _ in range(count):  # the body of `train`, without the test losses that it computes first and last
            model._train_step(state.X_train, state.y_train, state.train_aux_vars)
        next(net.parameters()).sum().item()  # waits for a GPU

    return {"seconds": seconds_per_call(steps, budget)}
