"""One batch on the GPU, and the launches of its kernel."""

import functools
import inspect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from pinnsweep.executors.base import Unsupported
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.tensors import DeviceArrays
from pinnsweep.executors.tracing import trace_residuals
from pinnsweep.executors.triton import kernels
from pinnsweep.executors.triton.layout import Layout, aligned
from pinnsweep.executors.triton.source import triton_function
from pinnsweep.models.mlp import Mlp
from pinnsweep.models.streams import Rules, derive_rules
from pinnsweep.symbolic.program import Program

SMALLEST_BLOCK = 16  # what tl.dot accepts
_WIDEST = 128  # a wider layer's weight gradient does not fit in registers
_NUMBERS_PER_TILE = 128 * 16 * 8  # nor do more numbers than this in all of a tile's streams
_PROGRAMS = 2048  # enough to fill the largest device several times over


@dataclass(frozen=True)
class Shape:
    """All that the kernel knows at compile time. The depth is not among it."""

    inputs: int
    padded_inputs: int
    outputs: int
    width: int
    padded: int  # the width of a block
    stride: int  # of a row of weights
    unknowns: int
    streams: int
    slopes: int  # the first derivatives, which follow the value
    axes: int  # their coordinates, as digits in base 16
    sides: int
    tile: int
    kept: int  # numbers kept per layer
    columns: int
    scalars: int
    residuals: int
    keeps_inputs: bool
    fourier: bool  # whether the first layer has a rule of its own
    training: bool
    precision: str

    def __post_init__(self) -> None:
        for name, value in vars(self).items():  # Triton wants its loop bounds and block sizes marked
            object.__setattr__(self, name, tl.constexpr(value))


@functools.cache
def _rule_functions(rules: Rules) -> tuple[Any, Any]:
    def read(name: tuple[str, int]) -> str:
        return "{}[{}]".format(*name)

    return (
        triton_function(rules.forward, "z", "z[0]", read),
        triton_function(rules.backward, "kept, cotangent", "kept[0]", read),
    )


@functools.cache
def _residual_function(program: Program, outputs: int, streams: int) -> Any:
    def read(name: tuple[Any, ...]) -> str:
        kind, index, *rest = name
        if kind == "output":
            return f"outputs[{(index * outputs + rest[0]) * streams + rest[1]}]"
        return f"tl.load(columns + {index} * stride)" if kind == "column" else f"tl.load({kind}s + {index})"

    return triton_function(program, "outputs, columns, stride, scalars, unknowns", "outputs[0]", read)


class Launcher:
    def __init__(self, network: Mlp, layout: Layout, batch: Batch, device: str, precision: str) -> None:
        self._precision, self._padded = precision, max(SMALLEST_BLOCK, triton.next_power_of_2(network.width))
        numbers_per_point = self._padded * len(batch.streams)
        if network.periods:
            raise Unsupported("the kernel knows only plain inputs")
        if self._padded > _WIDEST or numbers_per_point * SMALLEST_BLOCK > _NUMBERS_PER_TILE:
            raise Unsupported("a tile does not fit in registers")
        self._tile = SMALLEST_BLOCK * (4 if numbers_per_point <= 64 else 2 if numbers_per_point <= 128 else 1)
        self._network, self._layout, self._batch = network, layout, batch
        self._traced, self._rules = trace_residuals(batch, network), derive_rules(network.activation, batch.streams)
        self._first_rules = derive_rules(network.activation_of(0), batch.streams)
        self._tiles = math.ceil(batch.points / self._tile)
        self.padded_points = self._tiles * self._tile
        self.tables = DeviceArrays(device)
        self.tables.put("offsets", layout.offsets[list(batch.regions)])
        self.take(batch, True, True)
        self.warps = 8 if self._padded > 64 or numbers_per_point > 384 else 4
        self._grid = (runs := len(batch.draw), min(self._tiles, math.ceil(_PROGRAMS / runs)))
        self._kept = len(batch.streams) * network.width * self._tile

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

    @functools.cached_property
    def _stash(self) -> torch.Tensor:
        return self.tables["columns"].new_empty(*self._grid, len(self._batch.regions), self._network.layers, self._kept)

    def _arguments(self, weights: Any, result: Any, stash: Any, training: bool) -> tuple[Any, ...]:
        network, batch, traced = self._network, self._batch, self._traced
        axes = [stream.index(1) for stream in batch.streams if sum(stream) == 1]
        shape = Shape(
            inputs=network.inputs,
            padded_inputs=aligned(network.inputs),
            outputs=network.outputs,
            width=network.width,
            padded=self._padded,
            stride=aligned(network.width),
            unknowns=network.unknowns,
            streams=len(batch.streams),
            slopes=len(axes),
            axes=sum(axis * 16**digit for digit, axis in enumerate(axes)),
            sides=len(batch.regions),
            tile=self._tile,
            kept=self._kept,
            columns=self.tables["columns"].shape[1],
            scalars=self.tables["scalars"].shape[1],
            residuals=batch.components,
            keeps_inputs=self._rules.keeps_inputs,
            fourier=self._first_rules is not self._rules,
            training=training,
            precision=self._precision,
        )
        function = _residual_function(
            traced.cotangents if training else traced.residuals, network.outputs, len(batch.streams)
        )
        sizes = (network.layers, self._tiles, self._layout.size, result.stride(0))
        return (
            weights,
            result,
            *(self.tables[name] for name in ("columns", "scalars", "draw", "offsets")),
            stash,
            *sizes,
            *_rule_functions(self._rules),
            *_rule_functions(self._first_rules),
            function,
            shape,
        )

    def identity(self) -> object:
        """All that its kernels are compiled from."""
        like = self.tables["columns"]
        compiled = [each for training in (False, True) for each in self._arguments(like, like, like, training)[-6:]]
        return triton.__version__, inspect.getsource(kernels), [getattr(each, "__name__", each) for each in compiled]

    def compile(self, weights: torch.Tensor, training: bool) -> Any:
        arguments = self._arguments(weights, weights, weights, training)
        return kernels.visit_tiles.warmup(*arguments, grid=self._grid, num_warps=self.warps, num_stages=1)

    def score(self, weights: torch.Tensor, residuals: torch.Tensor) -> None:
        """Fill in the residuals: [runs, components, padded points]."""
        self._launch(weights, residuals, residuals, False)

    def train(self, weights: torch.Tensor, gradient: torch.Tensor) -> None:
        """Add to the gradient."""
        self._launch(weights, gradient, self._stash, True)

    def _launch(self, weights: torch.Tensor, result: torch.Tensor, stash: torch.Tensor, training: bool) -> None:
        arguments = self._arguments(weights, result, stash, training)
        kernels.visit_tiles[self._grid](*arguments, num_warps=self.warps, num_stages=1)
