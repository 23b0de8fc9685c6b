"""What the GPU's compiled executors share: padded parameters, and one kernel for each batch."""

import abc
import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from pinnsweep.executors.base import KernelCrash, State, Unsupported, UpdateRule, first_line
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.checking import disagreement
from pinnsweep.executors.layout import Arrangement, Layout
from pinnsweep.executors.ptx import driver
from pinnsweep.executors.ptx.update import apply_rule
from pinnsweep.executors.tensors import DeviceArrays, TensorExecutor
from pinnsweep.executors.tracing import trace_residuals
from pinnsweep.executors.verdicts import Verdict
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

    @abc.abstractmethod
    def identity(self) -> object:
        """All that its kernels are compiled from."""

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

    def prove(self) -> None:
        if fault := self._verdict.fault:
            raise Unsupported(fault)
        try:
            if self._verdict.has_passed:
                self._load_kernels()
                return
            error, wrong = disagreement(self)
        except torch.OutOfMemoryError:
            raise
        except Exception as failure:
            if not driver.is_sound():
                raise self._crash(failure) from failure
            raise Unsupported(f"it cannot be launched ({first_line(failure)})") from failure
        self._verdict.record(fault := f"its {wrong} are wrong on this card, by {error:.0e}" if wrong else "")
        if fault:
            raise Unsupported(fault)

    @functools.cached_property
    def _verdict(self) -> Verdict:
        kernels = self.name, driver.card(), torch.__version__, [each.identity() for each in self._launchers]
        return Verdict(kernels, (self._layout.size, len(self.weights), [batch.points for batch in self.batches]))

    def _load_kernels(self) -> None:
        """Only trying tells whether a compiler is still there."""
        for batch in range(len(self.batches)):
            self._residuals(batch).sum().item()
        if self.trained:
            self._gradient().sum().item()

    def _crash(self, error: Exception) -> KernelCrash:
        self._verdict.record(fault := f"it crashed on this card ({first_line(error)})")
        return KernelCrash(f"the {self.name} executor is set aside, as {fault}")

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise self._crash(error) from error

    def advance(self, rule: UpdateRule, coefficients: np.ndarray, active: np.ndarray) -> None:
        with self._watched():
            super().advance(rule, coefficients, active)

    def _norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        with self._watched():
            return super()._norms(batch)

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
            [
                functools.partial(each.train, self.weights, own)
                for each, own in zip(self._trained, slices.split(counts, 1))
            ]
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
