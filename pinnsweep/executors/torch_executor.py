"""The torch executor: plain autograd, against which the others are checked, and the home of what they cannot hold."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from pinnsweep.executors.base import Jacobian, State
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.tensors import DeviceArrays, TensorExecutor
from pinnsweep.executors.tracing import trace_residuals
from pinnsweep.models.base import Network
from pinnsweep.models.fields import PointValues, by_field
from pinnsweep.symbolic.expression import Untraceable
from pinnsweep.symbolic.program import torch_operation

_NUMBERS_PER_CHUNK = 2**26  # activations alive at once; more points than that are taken in turns


class OnDevice(torch.overrides.TorchFunctionMode):
    """Brings to the GPU whatever a residual keeps or makes on the host, and notes that a graph could not do so."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device, self.has_copied = device, False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.has_copied |= function.__name__ in ("tensor", "as_tensor", "new_tensor")
        args, kwargs = tree_map_only(torch.Tensor, self._moved, (args, kwargs or {}))
        return function(*args, **kwargs)

    def _moved(self, tensor: torch.Tensor) -> torch.Tensor:
        self.has_copied |= tensor.is_cpu
        return tensor.to(self._device)


class TensorBatch:
    """A batch on a device."""

    def __init__(self, network: Network, batch: Batch, like: torch.Tensor) -> None:
        self._network, self._dtype = network, like.dtype
        self.arrays, self.on_device = DeviceArrays(like.device), OnDevice(like.device)
        self.take(batch, True, True)

    def take(self, batch: Batch, has_new_points: bool, has_new_scalars: bool) -> None:
        self.batch = batch
        arrays: dict[Any, np.ndarray] = {}
        self.arrays.put("draw", batch.draw)
        if has_new_points:
            unweighted = np.ones((len(batch.inputs), batch.points))
            arrays["point weights"] = unweighted if batch.point_weights is None else batch.point_weights
            arrays["inputs"] = batch.inputs
            arrays |= {("column", key): values for key, values in batch.columns.items()}
        if has_new_scalars:
            per_run = {name: values[batch.draw] for name, values in batch.constants.items()} | dict(batch.scalars)
            self._scalar_keys = list(per_run)
            arrays["gains"] = batch.weights / batch.points
            arrays |= {("scalar", key): values for key, values in per_run.items()}
        for key, values in arrays.items():
            self.arrays.put(key, values, self._dtype)

    def chunks(self, numbers_per_point: int = 0) -> Iterator[slice]:
        streams = len(self.batch.streams) * len(self.batch.regions)
        size = max(
            1, _NUMBERS_PER_CHUNK // (len(self.batch.draw) * streams * (self._network.neurons + numbers_per_point))
        )
        return (slice(start, start + size) for start in range(0, self.batch.points, size))

    def loss(self, weights: torch.Tensor, points: slice, seeds: torch.Tensor | None) -> torch.Tensor:
        """Summed over the runs. For an integral, which has `seeds`, only its gradient is right."""
        if seeds is not None:
            return (seeds[:, None, points] * self.residuals(weights, points)).sum()
        squares = self.residuals(weights, points).square() * self._drawn("point weights", points)[:, None]
        return (self.arrays["gains"] * squares.sum(-1)).sum()

    def residuals(self, weights: torch.Tensor, points: slice) -> torch.Tensor:
        """[runs, components, points], for weights [runs, size]."""
        columns = {key: self._drawn(("column", key), points) for key in self.batch.columns}
        scalars = {key: self.arrays["scalar", key][:, None] for key in self._scalar_keys}
        return self._residuals(weights, self._drawn("inputs", points), columns | scalars)

    def jacobian(self, weights: torch.Tensor, points: slice) -> torch.Tensor:
        """[size, components, points] of the first run. Each point stands in for a run, with its own copy of them."""
        inputs = self._drawn("inputs", points)[0].movedim(-1, 0)[..., None]
        columns = {key: self._drawn(("column", key), points)[0, :, None] for key in self.batch.columns}
        scalars = {key: self.arrays["scalar", key][0] for key in self._scalar_keys}
        copies = weights[0].repeat(len(inputs), 1).requires_grad_()
        totals = self._residuals(copies, inputs, columns | scalars).sum((0, 2)) + 0 * copies[0, 0]
        return torch.stack([torch.autograd.grad(total, copies, retain_graph=True)[0].T for total in totals], dim=1)

    def _drawn(self, key: object, points: slice) -> torch.Tensor:
        return self.arrays[key][..., points][self.arrays["draw"]]

    def _residuals(self, weights: torch.Tensor, inputs: torch.Tensor, values: dict) -> torch.Tensor:
        network, streams, shape = self._network, self.batch.streams, (len(weights), inputs.shape[-1])
        outputs = [
            by_field(streams, network.streams(weights, inputs[:, side], streams, region, torch_operation))
            for side, region in enumerate(self.batch.regions)
        ]
        unknowns = [value[:, None].expand(shape) for value in weights[:, network.parameters :].unbind(1)]
        known = PointValues(outputs, unknowns, {key: value.expand(shape) for key, value in values.items()})
        zero = weights.new_zeros(shape)
        with contextlib.nullcontext() if weights.is_cpu else self.on_device:
            residuals = torch.stack([zero + residual for residual in self.batch.residuals_at(known)], dim=1)
        return residuals.as_subclass(torch.Tensor).to(weights)


class TorchExecutor(TensorExecutor):
    name = "torch"

    def __init__(
        self, network: Network, batches: Sequence[Batch], trained: int, state: State, device: str = "cpu"
    ) -> None:
        super().__init__(network, batches, trained, state, device)
        self._hold(state, device)
        self._held = [TensorBatch(network, batch, self.weights) for batch in batches]

    @torch.enable_grad()
    def _jacobian(self, batch: int) -> Jacobian:
        held, positions = self._held[batch], self._positions(batch)
        parts = [held.jacobian(self.weights, points)[positions] for points in held.chunks(self.network.size)]
        return Jacobian(positions, torch.cat(parts, dim=-1).cpu().numpy())

    def _update(self, index: int, has_new_points: bool, has_new_scalars: bool) -> None:
        self._held[index].take(self.batches[index], has_new_points, has_new_scalars)

    def _moves(self) -> int:
        return sum(held.arrays.moves for held in self._held[: self.trained])

    def _can_capture(self) -> bool:
        """A residual that could not be traced may read values back from the device, which a graph forbids."""
        steps = self.network.steps(0)  # other networks, and fixed matrices, copy constants from the host
        if not super()._can_capture() or not steps or any(getattr(step, "fixed", ()) for step in steps):
            return False
        try:
            for batch in self.batches[: self.trained]:
                trace_residuals(batch, self.network)
        except Untraceable:
            return False
        self._gradient()
        return not any(held.on_device.has_copied for held in self._held[: self.trained])

    @torch.no_grad()
    def _residuals(self, batch: int) -> torch.Tensor:
        held = self._held[batch]
        return torch.cat([held.residuals(self.weights, points) for points in held.chunks()], dim=-1)

    @torch.enable_grad()
    def _gradient(self) -> torch.Tensor:
        weights = self.weights.detach().requires_grad_()
        total = torch.zeros_like(self.weights)
        seeds = dict(self._seeds())
        for index, held in enumerate(self._held[: self.trained]):
            for loss in (held.loss(weights, points, seeds.get(index)) for points in held.chunks()):
                if loss.requires_grad:
                    total += torch.autograd.grad(loss, weights)[0]
        return total
