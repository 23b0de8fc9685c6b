"""Adapters to the libraries that suggest points. Each call starts afresh, so a resumed search needs no state."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pinnsweep.search.space import Dimension, Space

Observation = tuple[tuple[Any, ...], float]  # a point, and the value to minimise


def _encode(dimension: Dimension, value: Any) -> Any:
    """The libraries see a choice as its position, and a negative log range as its mirror image."""
    return dimension.choices.index(value) if dimension.choices else abs(value) if dimension.log else value


def _decode(dimension: Dimension, value: Any) -> Any:
    if dimension.choices:
        return dimension.choices[int(value)]
    return dimension.tidy(float(-value if dimension.log and dimension.bounds[0] < 0 else value))


def _bounds(dimension: Dimension) -> list[Any]:
    return sorted(_encode(dimension, bound) for bound in dimension.bounds)


@contextlib.contextmanager
def _quiet_optuna() -> Iterator[Any]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield optuna
    finally:
        optuna.logging.set_verbosity(verbosity)


def _optuna(sampler: str, space: Space, observations: Sequence[Observation], count: int, seed: int) -> list[tuple]:
    with _quiet_optuna() as optuna:

        def distribution(dimension: Dimension) -> Any:
            if dimension.choices:
                return optuna.distributions.CategoricalDistribution(range(len(dimension.choices)))
            kind = optuna.distributions.IntDistribution if dimension.whole else optuna.distributions.FloatDistribution
            return kind(*_bounds(dimension), log=dimension.log)

        distributions = {name: distribution(dimension) for name, dimension in space.items()}
        study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
        for point, value in observations:
            params = dict(zip(space, map(_encode, space.values(), point)))
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=value))
        # Trials that are left running push the later suggestions away from themselves.
        trials = [study.ask(distributions) for _ in range(count)]
    return [tuple(_decode(dimension, trial.params[name]) for name, dimension in space.items()) for trial in trials]


def _skopt(space: Space, observations: Sequence[Observation], count: int, seed: int) -> list[tuple]:
    """scikit-optimize's Gaussian process with its defaults, as in the AfPINN paper."""
    import skopt

    def axis(dimension: Dimension) -> Any:
        if dimension.choices:
            return skopt.space.Categorical(range(len(dimension.choices)))
        kind = skopt.space.Integer if dimension.whole else skopt.space.Real
        return kind(*_bounds(dimension), prior="log-uniform" if dimension.log else "uniform")

    with warnings.catch_warnings(action="ignore"):
        axes, random = list(map(axis, space.values())), np.random.RandomState(seed)
        # Left to build its own process, skopt gives it an `n_jobs` that scikit-learn refuses.
        process = skopt.utils.cook_estimator("GP", axes, random_state=random.randint(np.iinfo(np.int32).max))
        optimiser = skopt.Optimizer(axes, process, random_state=random, model_queue_size=1)
        if observations:
            points = [list(map(_encode, space.values(), point)) for point, _ in observations]
            optimiser.tell(points, [value for _, value in observations])
        return [tuple(map(_decode, space.values(), point)) for point in optimiser.ask(count)]


SAMPLERS: dict[str, Callable[[Space, Sequence[Observation], int, int], list[tuple]]] = {
    "gp": functools.partial(_optuna, "GPSampler"),
    "tpe": functools.partial(_optuna, "TPESampler"),
    "skopt": _skopt,
}
