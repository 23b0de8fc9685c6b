"""What every optimiser can do. A run is trained by a first-order one, in its pack, and may then get a finish."""

import abc
import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from pinnsweep.executors.base import Executor, State
from pinnsweep.losses.least_squares import LeastSquares
from pinnsweep.models.base import Network
from pinnsweep.parts import FINISHES, OPTIMISERS, load_part
from pinnsweep.settings import AUTO, Config, choice_of

Iterates = Iterator[tuple[np.ndarray, float]]  # the weights and the loss after each iteration


class Workload(NamedTuple):
    size: int  # of a run's weights
    residuals: int
    gradient_flops: float


class Optimiser(abc.ABC):
    most_parameters: ClassVar[float] = math.inf

    @staticmethod
    @abc.abstractmethod
    def flops(work: Workload) -> float:
        """For one step, roughly."""

    @staticmethod
    @abc.abstractmethod
    def numbers(work: Workload) -> float:
        """How many it keeps for one run, at most."""

    @staticmethod
    def refusal(work: Workload) -> str:
        """Why it cannot take this on, if there is a reason besides `most_parameters`."""
        return ""


class FirstOrder(Optimiser):
    """Steps all the runs of a pack together. Its state is arrays by name, which a checkpoint stores."""

    def __init__(self, configs: Sequence[Config], network: Network) -> None:
        self._epochs = configs[0]["epochs"]
        self._rates, self._decays = (np.array([config[name] for config in configs]) for name in ("lr", "lr_decay"))

    @abc.abstractmethod
    def start(self, weights: np.ndarray) -> State: ...

    @abc.abstractmethod
    def advance(self, executor: Executor, epoch: int, steps: int, active: np.ndarray) -> None:
        """The executor holds the state as it was at `epoch`."""

    def share(self, state: State) -> State:
        """Returns what the executor is to hold, for an `UpdateRule`. The optimiser keeps the rest."""
        return state

    def kept(self) -> dict[str, np.ndarray]:
        """That rest, as it is now."""
        return {}

    def learning_rates(self, epoch: int, steps: int) -> np.ndarray:
        """[steps, runs]."""
        progress = (epoch + np.arange(steps)[:, None]) / max(1, self._epochs - 1)
        return self._rates * self._decays**progress


class Finish(Optimiser):
    """Minimises one run's loss in float64. An instance keeps what it learns of the curvature from draw to draw."""

    default_steps: ClassVar[int] = 2000
    overfits: ClassVar[bool] = False  # whether it needs its points drawn anew

    @abc.abstractmethod
    def iterate(self, loss: LeastSquares, weights: np.ndarray) -> Iterates:
        """For as long as it can lower the loss."""


def first_order_of(config: Config) -> type[FirstOrder]:
    return load_part(OPTIMISERS[choice_of(config, "optimiser", OPTIMISERS)])


def finish_of(config: Config) -> type[Finish] | None:
    return None if config["finish"] == "none" else load_part(FINISHES[config["finish"]])


def finish_steps(config: Config) -> int:
    if (finish := finish_of(config)) is None:
        return 0
    return finish.default_steps if config["finish_steps"] == AUTO else config["finish_steps"]


def last_epoch(config: Config) -> int:
    """A finish's iterations count as epochs after Adam's."""
    return config["epochs"] + finish_steps(config)


def resampling(config: Config, finishing: bool) -> str:
    if config["resample"] == "focused" and not finishing:
        return "none"
    if config["resample"] != AUTO:
        return config["resample"]
    finish = finish_of(config)
    return "residual" if finishing and finish and finish.overfits else "none"
