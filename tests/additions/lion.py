import numpy as np

from pinnsweep.executors.base import State, UpdateRule
from pinnsweep.optimisers.base import FirstOrder


def _update(weights, momentum, gradient, rate):
    return weights - rate * (0.9 * momentum + 0.1 * gradient).sign(), 0.99 * momentum + 0.01 * gradient


class Lion(FirstOrder):
    def start(self, weights):
        return State(weights, {"momentum": np.zeros_like(weights)})

    def advance(self, executor, epoch, steps, active):
        executor.advance(UpdateRule(_update, ("momentum",)), self.learning_rates(epoch, steps)[..., None] / 2, active)

    @staticmethod
    def flops(work):
        return work.gradient_flops

    @staticmethod
    def numbers(work):
        return work.size
