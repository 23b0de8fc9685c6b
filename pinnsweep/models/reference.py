"""The torch executor: the reference for the other two, and the home of whatever they cannot hold."""

from collections.abc import Iterator, Sequence

import torch

from pinnsweep.models.adam import State
from pinnsweep.models.batch import Batch, HeadInputs
from pinnsweep.models.forward import forward_layers
from pinnsweep.models.head import trace_head
from pinnsweep.models.network import Network
from pinnsweep.models.tensors import TensorExecutor
from pinnsweep.symbolic.expression import Untraceable
from pinnsweep.symbolic.program import torch_operation

_NUMBERS_PER_CHUNK = 2**26  # activations alive at once; more points than that are taken in turns


class TensorBatch:
    """A batch on a device."""

    def __init__(self, network: Network, batch: Batch, like: torch.Tensor) -> None:
        self.network, self.batch = network, batch
        self._draw = torch.tensor(batch.draw, device=like.device)
        self._inputs = like.new_tensor(batch.inputs)
        self._columns = {name: like.new_tensor(values) for name, values in batch.columns.items()}
        per_run = {name: values[batch.draw] for name, values in batch.constants.items()} | dict(batch.scalars)
        self._per_run = {name: like.new_tensor(values)[:, None] for name, values in per_run.items()}
        self.gains = like.new_tensor(batch.weights / batch.points)

    def chunks(self) -> Iterator[slice]:
        streams = len(self.batch.streams) * len(self.batch.regions)
        per_point = len(self._draw) * streams * self.network.width * self.network.layers
        size = max(1, _NUMBERS_PER_CHUNK // per_point)
        return (slice(start, start + size) for start in range(0, self.batch.points, size))

    def residuals(self, weights: torch.Tensor, points: slice = slice(None)) -> torch.Tensor:
        """[runs, residuals, points]."""
        inputs, streams = self._inputs[..., points][self._draw], self.batch.streams
        shape = (len(weights), inputs.shape[-1])
        outputs = []
        for side, region in enumerate(self.batch.regions):
            *_, (_, z) = forward_layers(self.network, weights, inputs[:, side], streams, region, torch_operation)
            outputs.append(
                [{s: each[:, field] for s, each in zip(streams, z)} for field in range(self.network.outputs)]
            )
        unknowns = [value[:, None].expand(shape) for value in weights[:, self.network.parameters :].unbind(1)]
        values = {name: column[:, points][self._draw] for name, column in self._columns.items()}
        values |= {name: value.expand(shape) for name, value in self._per_run.items()}
        residuals = self.batch.head(HeadInputs(outputs, unknowns, values))
        zero = weights.new_zeros(shape)
        return torch.stack([zero + residual for residual in residuals], dim=1).as_subclass(torch.Tensor).to(weights)


class TorchExecutor(TensorExecutor):
    name = "torch"

    def __init__(
        self, network: Network, batches: Sequence[Batch], trained: int, state: State, device: str = "cpu"
    ) -> None:
        self._hold(state, device)
        self._batches = [TensorBatch(network, batch, self.weights) for batch in batches]
        self._trained = self._batches[:trained]

    def _can_capture(self) -> bool:
        """A residual that could not be traced may read values back from the device, which a graph forbids."""
        if not super()._can_capture():
            return False
        try:
            for held in self._trained:
                trace_head(held.batch, held.network)
        except Untraceable:
            return False
        return True

    @torch.no_grad()
    def _residuals(self, batch: int) -> torch.Tensor:
        held = self._batches[batch]
        return torch.cat([held.residuals(self.weights, points) for points in held.chunks()], dim=-1)

    @torch.enable_grad()
    def _gradient(self) -> torch.Tensor:
        weights = self.weights.detach().requires_grad_()
        total = torch.zeros_like(self.weights)
        for held in self._trained:
            for points in held.chunks():
                loss = (held.gains * held.residuals(weights, points).square().sum(-1)).sum()
                if loss.requires_grad:
                    total += torch.autograd.grad(loss, weights)[0]
        return total
