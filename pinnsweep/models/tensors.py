"""What the torch and Triton executors share: state in tensors, and a step that replays as a CUDA graph."""

import abc
from collections.abc import Callable

import numpy as np
import torch

from pinnsweep.models.adam import State, adam_update
from pinnsweep.models.executor import Executor


class TensorExecutor(Executor):
    def _hold(self, state: State, device: str) -> None:
        self.weights, self._mean, self._variance = (
            torch.tensor(array, device=device) for array in (state.weights, state.mean, state.variance)
        )
        self._rates = self.weights.new_zeros(len(self.weights), 2)
        self._replay: Callable[[], None] | None = None

    @abc.abstractmethod
    def _residuals(self, batch: int) -> torch.Tensor: ...

    @abc.abstractmethod
    def _gradient(self) -> torch.Tensor: ...

    def _can_capture(self) -> bool:
        return self.weights.is_cuda

    def residuals(self, batch: int) -> np.ndarray:
        return self._residuals(batch).cpu().numpy()

    def norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        residuals = self._residuals(batch).double()
        return residuals.square().mean(-1).cpu().numpy(), residuals.abs().amax(-1).cpu().numpy()

    def gradient(self) -> np.ndarray:
        return self._gradient().cpu().numpy()

    def load(self, weights: np.ndarray) -> None:
        self.weights.copy_(torch.tensor(weights))

    def state(self) -> State:
        return State(*(tensor.cpu().numpy().copy() for tensor in (self.weights, self._mean, self._variance)))

    def advance(self, schedule: np.ndarray, active: np.ndarray) -> None:
        if self._replay is None:
            self._replay = self._captured_step() if self._can_capture() else self._step
        for rates in torch.tensor(schedule).to(self.weights):
            self._rates.copy_(rates)
            self._replay()
        if self.weights.is_cuda:
            torch.cuda.synchronize()  # the trainer times this call

    def _step(self) -> None:
        held = (self.weights, self._mean, self._variance)
        updated = adam_update(*held, self._gradient(), self._rates[:, :1], self._rates[:, 1:])
        for tensor, value in zip(held, updated):
            tensor.copy_(value)

    def _captured_step(self) -> Callable[[], None]:
        # Kernels must be compiled before capture. A gradient does that without changing the state.
        warm_up = torch.cuda.Stream()
        warm_up.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warm_up):
            for _ in range(3):
                self._gradient()
        torch.cuda.current_stream().wait_stream(warm_up)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self._step()
        return graph.replay
