"""The Triton executor. It trains only once it has proved itself on the card."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from pinnsweep.executors import devices
from pinnsweep.executors.base import KernelCrash, State, Unsupported, UpdateRule, first_line
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.checking import disagreement
from pinnsweep.executors.tensors import TensorExecutor
from pinnsweep.executors.triton.launcher import SMALLEST_BLOCK, Launcher
from pinnsweep.executors.triton.layout import Layout
from pinnsweep.executors.verdicts import Verdict
from pinnsweep.models.base import Network
from pinnsweep.models.mlp import Mlp


def _mapped(change: Callable[[np.ndarray], np.ndarray], state: State) -> State:
    return State(change(state.weights), {name: change(array) for name, array in state.named.items()})


class TritonExecutor(TensorExecutor):
    name = "triton"

    def __init__(
        self, network: Network, batches: Sequence[Batch], trained: int, state: State, device: str = "cuda"
    ) -> None:
        if not isinstance(network, Mlp) or state.weights.dtype != np.float32:
            raise Unsupported("the kernel knows only the MLP, in float32")
        super().__init__(network, batches, trained, state, device)
        self._layout = Layout(network)
        self._hold(_mapped(self._layout.spread, state), device)
        self._launchers = [
            Launcher(network, self._layout, batch, device, self._precision(network, device)) for batch in batches
        ]
        self._trained = self._launchers[:trained]

    def _precision(self, network: Mlp, device: str) -> str:
        """Six bfloat16 products on the tensor cores keep all 24 bits of float32, and its range."""
        if not self.weights.is_cuda or torch.cuda.get_device_capability(device) < (8, 0):
            return "ieee"
        return "tf32" if network.tf32 else "bf16x6" if network.width > SMALLEST_BLOCK else "ieee"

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
            if self.weights.is_cuda and not devices.is_sound():
                raise self._crash(failure) from failure
            raise Unsupported(f"it cannot be launched ({first_line(failure)})") from failure
        self._verdict.record(fault := f"its {wrong} are wrong on this card, by {error:.0e}" if wrong else "")
        if fault:
            raise Unsupported(fault)

    @functools.cached_property
    def _verdict(self) -> Verdict:
        kernels = (
            self.name,
            devices.card(str(self.weights.device)),
            torch.__version__,
            [each.identity() for each in self._launchers],
        )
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
        except RuntimeError as error:
            if "out of memory" in str(error):  # Triton and CUDA graphs say so with errors of their own
                raise torch.OutOfMemoryError(str(error)) from error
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
        gradient = torch.zeros_like(self.weights)
        self._side_by_side([functools.partial(each.train, self.weights, gradient) for each in self._trained])
        return gradient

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


class PlainTritonExecutor(TritonExecutor):
    """The same kernel without the tensor cores, where most of Triton's known faults lie."""

    name = "triton-plain"

    def _precision(self, network: Mlp, device: str) -> str:
        return "ieee"
