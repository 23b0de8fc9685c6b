"""The PTX executor."""

import functools
import math
import os

import torch

from pinnsweep.executors.base import Unsupported
from pinnsweep.executors.batch import Batch
from pinnsweep.executors.launching import Launcher, LaunchingExecutor
from pinnsweep.executors.layout import Layout
from pinnsweep.executors.ptx import driver
from pinnsweep.executors.ptx.blocks import POINTS, LayerBlocks, blocked, blocks_of
from pinnsweep.executors.ptx.kernels import Shape, network_kernel
from pinnsweep.models.mlp import Mlp

_WARPS = 4
_MOST_TOTALS = 96  # quads that a lane can hold at once, with few of them spilled from its registers


class PtxLauncher(Launcher):
    def __init__(self, network: Mlp, layout: Layout, batch: Batch, device: str, card: driver.Card) -> None:
        self._card, hidden = card, LayerBlocks.of(network.width, network.width)
        if card.capability < 80:
            raise Unsupported("the card has no TF32 tensor cores")
        widest = blocks_of(max(network.shapes[0][1] - 1, network.width, network.outputs))
        if widest * len(batch.streams) + math.ceil(hidden.rows / 2) * (hidden.columns + 1) > _MOST_TOTALS:
            raise Unsupported("a layer does not fit in registers")
        for warps in range(min(int(os.environ.get("WARPS", _WARPS)), math.ceil(batch.points / POINTS)), 0, -1):
            self._warps = warps
            super().__init__(network, layout, batch, device, warps * POINTS)
            self._codes = {
                training: network_kernel(self._shape(training), card.capability) for training in (False, True)
            }
            if self._codes[True].shared_bytes <= card.shared_bytes:
                return
        raise Unsupported("a tile does not fit in shared memory")

    def _shape(self, training: bool) -> Shape:
        network, batch = self._network, self._batch
        return Shape(
            inputs=network.inputs,
            features=network.inputs + len(network.periods),
            width=network.width,
            outputs=network.outputs,
            unknowns=network.unknowns,
            streams=len(batch.streams),
            sides=len(batch.regions),
            columns=self.tables["columns"].shape[1],
            scalars=self.tables["scalars"].shape[1],
            embedding=network.embedding(batch.streams),
            first_rules=self._first_rules,
            rules=self._rules,
            head=self._traced.cotangents if training else self._traced.residuals,
            training=training,
            is_rounded=network.tf32,
            warps=self._warps,
            options=frozenset(os.environ.get("OPTIONS", "").split(",")),
        )

    @functools.cached_property
    def _stash(self) -> torch.Tensor:
        layers = self._blocks(True) * len(self._batch.regions) * self._network.layers
        return self.tables["columns"].new_empty(layers, self._shape(True).kept)

    def _blocks(self, training: bool) -> int:
        resident = self._card.processors * driver.loaded(self._codes[training]).blocks_per_processor
        return min(resident, len(self._batch.draw) * self._tiles)

    def identity(self) -> object:
        return self._codes

    def slices(self) -> int:
        """As many as there may be blocks that have tiles of one run."""
        share = len(self._batch.draw) * self._tiles // self._blocks(True)
        return math.ceil((self._tiles - 1) / share) + 1

    def score(self, weights: torch.Tensor, residuals: torch.Tensor) -> None:
        self._launch(weights, residuals, residuals, False)

    def train(self, weights: torch.Tensor, slices: torch.Tensor) -> None:
        self._launch(weights, slices, self._stash, True)

    def _launch(self, weights: torch.Tensor, result: torch.Tensor, stash: torch.Tensor, training: bool) -> None:
        blocks, tables = (
            self._blocks(training),
            (self.tables[name] for name in ("columns", "scalars", "draw", "offsets")),
        )
        sizes = self._network.layers, self._layout.size, self._tiles, *divmod(len(weights) * self._tiles, blocks)
        kernel = driver.loaded(self._codes[training])
        kernel.launch(blocks, weights, result, *tables, stash, *sizes, result.shape[1], result.stride(0))


class PtxExecutor(LaunchingExecutor):
    name = "ptx"
    arranged = staticmethod(blocked)

    def _launcher(self, network: Mlp, batch: Batch, device: str) -> Launcher:
        return PtxLauncher(network, self._layout, batch, device, driver.card())
