"""What the torch and Triton executors share: state in tensors, and a step that replays as a CUDA graph."""

import abc
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from pinnsweep.executors.base import Executor, State, UpdateRule
from pinnsweep.executors.batch import Batch


class DeviceArrays(dict):
    """Tensors that keep their addresses when they are refilled, since a CUDA graph has recorded those."""

    def __init__(self, device: torch.device | str) -> None:
        self.device, self.moves = device, 0

    def put(self, key: object, values: np.ndarray, dtype: torch.dtype | None = None) -> None:
        tensor = torch.tensor(values, dtype=dtype)
        if key in self and self[key].shape == tensor.shape:
            self[key].copy_(tensor)
        else:
            self[key], self.moves = tensor.to(self.device), self.moves + 1


class TensorExecutor(Executor):
    def _hold(self, state: State, device: str) -> None:
        self.weights = torch.tensor(state.weights, device=device)
        self._named = {name: torch.tensor(array, device=device) for name, array in state.named.items()}
        self._step_for: tuple[UpdateRule, int] | None = None
        self._pooling = DeviceArrays(device)
        self._hold_integrals()

    @abc.abstractmethod
    def _residuals(self, batch: int) -> torch.Tensor: ...

    @abc.abstractmethod
    def _gradient(self) -> torch.Tensor: ...

    @abc.abstractmethod
    def _moves(self) -> int:
        """How often a tensor of a trained batch has been given a new address."""

    def _can_capture(self) -> bool:
        return self.weights.is_cuda

    def update(self, index: int, batch: Batch) -> None:
        super().update(index, batch)
        if batch.pooling:
            self._hold_integrals()

    def _hold_integrals(self) -> None:
        for members in self.trained_integrals:
            self._pooling.put(("gains", members[0]), self.integral_gains(members), self.weights.dtype)
            for index, pooling in ((index, self.batches[index].pooling) for index in members):
                assert pooling
                self._pooling.put(index, pooling.weights.reshape(pooling.rows, -1), self.weights.dtype)

    def _seeds(self) -> Iterator[tuple[int, torch.Tensor]]:
        """For each trained batch of an integral: the loss's slope in each of its residuals, [runs, points]."""
        for members in self.trained_integrals:
            weights = {index: self._pooling[index] for index in members}
            totals = sum(
                (self._residuals(index).reshape(-1, *own.shape) * own).sum(-1) for index, own in weights.items()
            )
            slopes = self._pooling["gains", members[0]][:, None] * totals
            yield from ((index, (slopes[..., None] * own).flatten(1)) for index, own in weights.items())

    def _pointwise(self, batch: int) -> np.ndarray:
        return self._residuals(batch).cpu().numpy()

    def _norms(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        residuals = self._residuals(batch).double()
        return residuals.square().mean(-1).cpu().numpy(), residuals.abs().amax(-1).cpu().numpy()

    def gradient(self) -> np.ndarray:
        return self._gradient().cpu().numpy()

    def load(self, weights: np.ndarray) -> None:
        self.weights.copy_(torch.tensor(weights))

    def state(self) -> State:
        named = {name: tensor.cpu().numpy().copy() for name, tensor in self._named.items()}
        return State(self.weights.cpu().numpy().copy(), named)

    def advance(self, rule: UpdateRule, coefficients: np.ndarray, active: np.ndarray) -> None:
        if self._step_for != (rule, self._moves()):
            self._coefficients = self.weights.new_zeros(coefficients.shape[1:])
            held = [self.weights, *(self._named[name] for name in rule.named)]
            self._replay = self._captured(rule, held) if self._can_capture() else lambda: self._step(rule, held)
            self._step_for = (rule, self._moves())
        for row in torch.tensor(coefficients).to(self.weights):
            self._coefficients.copy_(row)
            self._replay()
        if self.weights.is_cuda:
            torch.cuda.synchronize()  # the trainer times this call

    def _step(self, rule: UpdateRule, held: Sequence[torch.Tensor]) -> None:
        for tensor, value in zip(held, rule.apply(*held, self._gradient(), *self._coefficients.split(1, dim=1))):
            tensor.copy_(value)

    def _captured(self, rule: UpdateRule, held: Sequence[torch.Tensor]) -> Callable[[], None]:
        # Kernels must be compiled before capture. Steps on copies do that without changing the state.
        warm_up = torch.cuda.Stream()
        warm_up.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warm_up):
            for _ in range(3):
                self._step(rule, [tensor.clone() for tensor in held])
        torch.cuda.current_stream().wait_stream(warm_up)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self._step(rule, held)
        return graph.replay
