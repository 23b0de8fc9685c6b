"""What the GPU's compiled executors share: padded parameters, and one kernel for each batch."""

import abc
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch

from pinnsweep.executors.base import State, Unsupported, UpdateRule
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.layout import Arrangement, Layout
from pinnsweep.executors.ptx import driver
from pinnsweep.executors.ptx.update import apply_rule
from pinnsweep.executors.tensors import DeviceArrays, TensorExecutor
from pinnsweep.executors.tracing import trace_residuals
from pinnsweep.models.base import Network
from pinnsweep.models.mlp import Mlp
from pinnsweep.models.streams import derive_rules


class Launcher(abc.ABC):
    """One batch on the device, in tiles of `tile` points."""

    def __init__(self, network: Mlp, layout: Layout, batch: Batch, device: str, tile: int) -> None:
        self._network, self._layout, self._batch = network, layout, batch
        self._traced, self._rules = trace_residuals(batch, network), derive_rules(network.activation, batch.streams)
        self._first_rules = derive_rules(network.activation_of(0), batch.streams)
        self._tiles = math.ceil(batch.points / tile)
        self.padded_points = self._tiles * tile
        self.tables = DeviceArrays(device)
        self.tables.put("offsets", layout.offsets[list(batch.regions)])
        self.take(batch, True, True)

    def take(self, batch: Batch, has_new_points: bool, has_new_scalars: bool) -> None:
        single = np.dtype(np.float32)
        self.tables.put("draw", np.arange(len(batch.draw)) if batch.pooling else batch.draw.astype(np.int64))
        if batch.pooling:  # each run has its own seeds, and so its own columns
            self.tables.put("columns", self._traced.columns(batch, self.padded_points, single)[batch.draw])
        elif has_new_points:
            self.tables.put("columns", self._traced.columns(batch, self.padded_points, single))
        if has_new_scalars:  # padded, since an empty tensor has no address
            self.tables.put("scalars", np.pad(self._traced.scalars(batch, single), [(0, 0), (0, 1)]))

    def seed(self, seeds: torch.Tensor) -> None:
        self.tables["columns"][:, self._traced.first_column, : self._batch.points] = seeds

    @abc.abstractmethod
    def score(self, weights: torch.Tensor, residuals: torch.Tensor) -> None:
        """Fill in the residuals: [runs, components, padded points]."""

    @abc.abstractmethod
    def train(self, weights: torch.Tensor, slices: torch.Tensor) -> None:
        """Add to the slices [runs, slices, size], whose sum is the gradient."""

    def slices(self) -> int:
        """How many it needs."""
        return 1


def _mapped(change: Callable[[np.ndarray], np.ndarray], state: State) -> State:
    return State(change(state.weights), {name: change(array) for name, array in state.named.items()})


class LaunchingExecutor(TensorExecutor):
    arranged: Arrangement

    def __init__(
        self, network: Network, batches: Sequence[Batch], trained: int, state: State, device: str = "cuda"
    ) -> None:
        if not isinstance(network, Mlp) or state.weights.dtype != np.float32:
            raise Unsupported("the kernel knows only the MLP, in float32")
        super().__init__(network, batches, trained, state, device)
        self._layout = Layout(network, type(self).arranged)
        self._hold(_mapped(self._layout.spread, state), device)
        self._launchers = [self._launcher(network, batch, device) for batch in batches]
        self._trained = self._launchers[:trained]

    @abc.abstractmethod
    def _launcher(self, network: Mlp, batch: Batch, device: str) -> Launcher: ...

    def gradient(self) -> np.ndarray:
        return super().gradient()[:, self._layout.positions]

    def load(self, weights: np.ndarray) -> None:
        super().load(self._layout.spread(weights))

    def state(self) -> State:
        return _mapped(lambda padded: padded[:, self._layout.positions], super().state())

    def _update(self, index: int, has_new_points: bool, has_new_scalars: bool) -> None:
        self._launchers[index].take(self.batches[index], has_new_points, has_new_scalars)

    def _moves(self) -> int:
        return sum(launcher.tables.moves for launcher in self._trained)

    def _residuals(self, batch: int) -> torch.Tensor:
        launcher, source = self._launchers[batch], self.batches[batch]
        result = self.weights.new_empty(len(self.weights), source.components, launcher.padded_points)
        launcher.score(self.weights, result)
        return result[..., : source.points]

    def _gradient(self) -> torch.Tensor:
        for index, seeds in self._seeds():
            self._launchers[index].seed(seeds)
        counts = [launcher.slices() for launcher in self._trained]
        slices = self.weights.new_zeros(len(self.weights), sum(counts), self._layout.size)
        self._side_by_side(
            [functools.partial(each.train, self.weights, own) for each, own in zip(self._trained, slices.split(counts, 1))]
        )
        return slices.sum(1)

    def _side_by_side(self, launches: Sequence[Callable[[], None]]) -> None:
        """In a graph, each is a branch of its own: a small pack's batches fill the GPU only together."""
        if not (self.weights.is_cuda and torch.cuda.is_current_stream_capturing()):
            for launch in launches:
                launch()
            return
        main, branches = torch.cuda.current_stream(), [torch.cuda.Stream() for _ in launches]
        for branch, launch in zip(branches, launches):
            branch.wait_stream(main)
            with torch.cuda.stream(branch):
                launch()
        for branch in branches:
            main.wait_stream(branch)

    def _apply(self, rule: UpdateRule, held: Sequence[torch.Tensor], gradient: torch.Tensor) -> None:
        if driver.can_launch(self.weights):
            apply_rule(rule, [*held, gradient], self._coefficients)
        else:
            super()._apply(rule, held, gradient)
