"""The Triton executor."""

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
from pinnsweep.executors.launching import Launcher, LaunchingExecutor
from pinnsweep.executors.layout import Layout, aligned
from pinnsweep.executors.triton import kernels
from pinnsweep.executors.triton.source import triton_function
from pinnsweep.models.mlp import Mlp
from pinnsweep.models.streams import Rules
from pinnsweep.symbolic.program import Program

_SMALLEST_BLOCK = 16  # what tl.dot accepts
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


def by_rows(rows: int, columns: int) -> tuple[np.ndarray, int]:
    """A layer is its matrix, with each row padded, and then its biases."""
    stride, (row, column) = aligned(columns), np.indices((rows, columns))
    return np.column_stack([stride * row + column, stride * rows + np.arange(rows)]), stride * rows + aligned(rows)


class TritonLauncher(Launcher):
    def __init__(self, network: Mlp, layout: Layout, batch: Batch, device: str, precision: str) -> None:
        self._precision, self._padded = precision, max(_SMALLEST_BLOCK, triton.next_power_of_2(network.width))
        numbers_per_point = self._padded * len(batch.streams)
        if network.periods:
            raise Unsupported("the kernel knows only plain inputs")
        if self._padded > _WIDEST or numbers_per_point * _SMALLEST_BLOCK > _NUMBERS_PER_TILE:
            raise Unsupported("a tile does not fit in registers")
        self._tile = _SMALLEST_BLOCK * (4 if numbers_per_point <= 64 else 2 if numbers_per_point <= 128 else 1)
        super().__init__(network, layout, batch, device, self._tile)
        self.warps = 8 if self._padded > 64 or numbers_per_point > 384 else 4
        self._grid = (runs := len(batch.draw), min(self._tiles, math.ceil(_PROGRAMS / runs)))
        self._kept = len(batch.streams) * network.width * self._tile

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
        like = self.tables["columns"]
        compiled = [each for training in (False, True) for each in self._arguments(like, like, like, training)[-6:]]
        return triton.__version__, inspect.getsource(kernels), [getattr(each, "__name__", each) for each in compiled]

    def compile(self, weights: torch.Tensor, training: bool) -> Any:
        arguments = self._arguments(weights, weights, weights, training)
        return kernels.visit_tiles.warmup(*arguments, grid=self._grid, num_warps=self.warps, num_stages=1)

    def score(self, weights: torch.Tensor, residuals: torch.Tensor) -> None:
        self._launch(weights, residuals, residuals, False)

    def train(self, weights: torch.Tensor, slices: torch.Tensor) -> None:
        self._launch(weights, slices, self._stash, True)

    def _launch(self, weights: torch.Tensor, result: torch.Tensor, stash: torch.Tensor, training: bool) -> None:
        arguments = self._arguments(weights, result, stash, training)
        kernels.visit_tiles[self._grid](*arguments, num_warps=self.warps, num_stages=1)


class TritonExecutor(LaunchingExecutor):
    name = "triton"
    arranged = staticmethod(by_rows)

    def _launcher(self, network: Mlp, batch: Batch, device: str) -> Launcher:
        return TritonLauncher(network, self._layout, batch, device, self._precision(network, device))

    def _precision(self, network: Mlp, device: str) -> str:
        """Six bfloat16 products on the tensor cores keep all 24 bits of float32, and its range."""
        if not self.weights.is_cuda or torch.cuda.get_device_capability(device) < (8, 0):
            return "ieee"
        return "tf32" if network.tf32 else "bf16x6" if network.width > _SMALLEST_BLOCK else "ieee"


class PlainTritonExecutor(TritonExecutor):
    """The same kernel without the tensor cores, where most of Triton's known faults lie."""

    name = "triton-plain"

    def _precision(self, network: Mlp, device: str) -> str:
        return "ieee"
