"""What every network can do."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from pinnsweep.models.embedding import Periods, embedded, embedding
from pinnsweep.models.steps import Step, run_steps
from pinnsweep.models.streams import Stream
from pinnsweep.parts import MODULE_NETWORK, NETWORKS, load_part
from pinnsweep.problems.outline import Outline
from pinnsweep.settings import Config, choice_of
from pinnsweep.symbolic.program import Operations, Program


class Network(abc.ABC):
    """A shape, not its weights. A run keeps those in one flat vector: its parameters, then the problem's unknowns."""

    inputs: int
    outputs: int
    regions: int
    unknowns: int
    periods: Periods = ()

    @classmethod
    @abc.abstractmethod
    def of(cls, outline: Outline, config: Config) -> "Network":
        """Equal shapes must compare equal, as frozen dataclasses do."""

    @property
    @abc.abstractmethod
    def parameters(self) -> int: ...

    @property
    @abc.abstractmethod
    def neurons(self) -> int:
        """How many numbers each stream of a point keeps for the backward pass."""

    @abc.abstractmethod
    def initial_weights(self, seed: int) -> np.ndarray:
        """[size]. The unknowns start at 0."""

    def steps(self, region: int) -> Sequence[Step]:
        """The compiled kernels need these. A network that has none gives its `streams` in another way."""
        return ()

    def streams(
        self, weights: Any, inputs: Any, streams: tuple[Stream, ...], region: int, ops: Operations
    ) -> Sequence[Any]:
        """Each partial derivative of the outputs, [..., outputs, points], in NumPy or in torch.

        The weights are [..., size], and the inputs [..., coordinates, points].
        """
        return run_steps(self.steps(region), weights, embedded(inputs, self.periods, streams, ops), streams, ops)

    def embedding(self, streams: tuple[Stream, ...]) -> Program:
        return embedding(self.inputs, self.periods, streams)

    @property
    def features(self) -> int:
        return self.inputs + len(self.periods)

    @property
    def carries_sums(self) -> bool:
        """Whether `streams` may be asked for a `SecondSum`."""
        return bool(self.steps(0))

    @property
    def blocks(self) -> list[np.ndarray]:
        """The positions of the trained parameters, as matrices. A preconditioner treats each as a whole."""
        return list(np.arange(self.parameters).reshape(-1, 1, 1))

    @property
    def size(self) -> int:
        return self.parameters + self.unknowns

    @property
    def flops(self) -> float:
        """For one stream of one point, forward."""
        return 2 * self.parameters + 40 * self.neurons

    @property
    def scales_inputs_by_region(self) -> bool:
        """Only regions that each own the first layer can each have their inputs scaled to their own extent."""
        return False

    def taking_over(self, other: "Network", weights: np.ndarray, seed: int) -> np.ndarray:
        """Weights to start from, given those of a network that may differ in width."""
        return weights if other == self else self.initial_weights(seed)

    def parameters_of(self, region: int) -> np.ndarray:
        """The positions of those that a region's outputs depend on."""
        return np.arange(self.parameters)


def network_for(outline: Outline, config: Config) -> Network:
    name = choice_of(config, "network", NETWORKS)
    kind: type[Network] = load_part(NETWORKS.get(name, MODULE_NETWORK))
    return kind.of(outline, config)
