"""What a contestant's process is told, and what it reports."""

import json
import sys
import time

import numpy as np

from benchmarks.race.contests import CONTESTS


class Clock:
    """Wall time since the process was started, less the time taken to score."""

    def __init__(self):
        order = json.loads(sys.argv[1])
        self.contest, self.seed, self.target = CONTESTS[order["contest"]], order["seed"], order["target"]
        self._started, self.most_seconds = order["started"], order["most_seconds"]
        self._reference = np.load(order["reference"])

    def points(self, *axes):
        return np.column_stack([self._reference[axis] for axis in axes])

    def is_over(self, predict):
        """Reports the error of the model as it is now."""
        now, truth = time.time(), self._reference["u"]
        seconds, error = now - self._started, np.linalg.norm(np.ravel(predict()) - truth) / np.linalg.norm(truth)
        print("reading", seconds, error, flush=True)
        self._started += time.time() - now
        return seconds > self.most_seconds or not error > self.target / 2


def through_tanh(layers, points):
    """A peer's network, from its matrices and biases in turn."""
    *hidden, (matrix, bias) = zip(layers[::2], layers[1::2])
    for own_matrix, own_bias in hidden:
        points = np.tanh(points @ np.asarray(own_matrix).T + np.asarray(own_bias))
    return points @ np.asarray(matrix).T + np.asarray(bias)
