"""Turns a network's steps into the calls that take one tile of points forward and back."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pinnsweep.executors.base import Unsupported
from pinnsweep.executors.numba.kernels import CALL, Base
from pinnsweep.executors.numba.machine import Routine, Vectors, aligned_zeros
from pinnsweep.executors.numba.pointwise import Lane, pointwise
from pinnsweep.executors.numba.products import add_outer, product
from pinnsweep.models.steps import Formula, Product, Step
from pinnsweep.models.streams import Stream
from pinnsweep.symbolic.expression import HOST_ONLY, lift, symbol
from pinnsweep.symbolic.program import Program

Address = np.ndarray | tuple[Base, int]  # an array of our own, or so many bytes into one of the kernel's


class Call(NamedTuple):
    routine: Routine
    blocks: int  # of vectors
    stride: int
    addresses: Sequence[Address]


def table_of(calls: Sequence[Call]) -> np.ndarray:
    """It is valid for as long as the calls are kept."""
    table = np.zeros(len(calls), CALL)
    for row, call in zip(table, calls):
        row["routine"], row["count"], row["stride"] = call.routine.address, call.blocks, call.stride
        places = [each if isinstance(each, tuple) else (Base.NONE, each.ctypes.data) for each in call.addresses]
        row["addresses"][: len(places)] = places
    return table


class Tiling(NamedTuple):
    """A tile has a row for each feature, and along it every stream of some points."""

    vectors: Vectors
    streams: tuple[Stream, ...]
    point_blocks: int

    @property
    def cells(self) -> int:
        return self.point_blocks * self.vectors.per_block

    @property
    def stride(self) -> int:
        return self.cells * len(self.streams) * self.vectors.bytes

    def tile(self, rows: int) -> np.ndarray:
        """One more row meets the biases: a constant, with no derivatives."""
        tile = aligned_zeros((rows + 1, self.cells, len(self.streams), self.vectors.lanes), self.vectors.dtype)
        tile[-1, :, 0] = 1
        return tile

    def along_rows(self, routine: Routine, *addresses: Address) -> Call:
        return Call(routine, self.point_blocks * len(self.streams), self.stride, addresses)

    def gradient_of(self, step: Product, cotangent: np.ndarray, source: np.ndarray) -> Call:
        target = Base.RESULT, step.start * self.vectors.dtype.itemsize
        if step.strides[1] == 1:
            return self.along_rows(
                add_outer(self.vectors, step.rows, step.columns, step.strides[0]), target, cotangent, source
            )
        return self.along_rows(
            add_outer(self.vectors, step.columns, step.rows, step.strides[1]), target, source, cotangent
        )


class Passes:
    """Of one side of a batch. The residuals read `values[-1]`, and leave their cotangents there."""

    def __init__(self, steps: Sequence[Step], features: int, tiling: Tiling) -> None:
        self._steps, self._tiling, self.values = steps, tiling, [tiling.tile(features)]
        readers = Counter(source for step in steps for source in step.sources)
        self._is_trained = [False]  # for each value: whether it depends on a trained weight
        for step in steps:
            first = step.sources[0]
            is_spent = first and readers[first] == 1 and isinstance(steps[first - 1], Product)
            in_place = is_spent and isinstance(step, Formula) and not step.rules(tiling.streams).keeps_inputs
            self.values.append(self.values[first] if in_place else tiling.tile(step.rows))
            has_weights = isinstance(step, Product) and step.is_trained
            self._is_trained.append(has_weights or any(map(self._is_trained.__getitem__, step.sources)))

    def forward(self) -> list[Call]:
        tiling, calls = self._tiling, []
        for step, result in zip(self._steps, self.values[1:]):
            if isinstance(step, Product):
                routine = product(tiling.vectors, step.rows, step.columns, *step.strides)
                calls.append(tiling.along_rows(routine, self._matrix(step), self._read_by(step), result))
            else:
                sources = [self.values[source] for source in step.sources]
                calls.append(self._on_each_row(step, step.rules(tiling.streams).forward, {"z": sources}, [result]))
        return calls

    def backward(self, gradient_of: Callable[[Product, np.ndarray, np.ndarray], Call]) -> list[Call]:
        """Cotangents take turns in a few tiles, which then stay in the cache."""
        tiling, calls, spare = self._tiling, [], list[np.ndarray]()
        cotangents, rows = {len(self._steps): self.values[-1]}, max(step.rows for step in self._steps)
        for number, step in reversed(list(enumerate(self._steps, 1))):
            if (own := cotangents.pop(number, None)) is None:
                continue
            is_read = isinstance(step, Formula) or step.features > 0
            wanted = [each for each in step.sources if is_read and self._is_trained[each]]
            begun, is_spare = [each in cotangents for each in wanted], number < len(self._steps)
            if isinstance(step, Formula):  # it can work in place
                spare.append(own)
            for source in (each for each in wanted if each not in cotangents):
                cotangents[source] = spare.pop() if spare else tiling.tile(rows)
            targets = [cotangents[each] for each in wanted]
            if isinstance(step, Formula):
                rules = step.rules(tiling.streams)
                kept = [self.values[each] for each in (step.sources if rules.keeps_inputs else [number])]
                program = _pulling(
                    rules.backward, len(tiling.streams), tuple(zip(map(step.sources.index, wanted), begun))
                )
                calls.append(
                    self._on_each_row(step, program, {"kept": kept, "cotangent": [own], "sum": targets}, targets)
                )
                continue
            calls += [gradient_of(step, own, self._read_by(step))] if step.is_trained else []
            if wanted:
                routine = product(tiling.vectors, step.features, step.rows, *step.strides[::-1], *begun)
                calls.append(tiling.along_rows(routine, self._matrix(step), own, *targets))
            spare += [own] * is_spare
        return calls

    def _read_by(self, step: Product) -> np.ndarray:
        return self.values[step.source][0 if step.features else -1 :]

    def _matrix(self, step: Product) -> Address:
        dtype = self._tiling.vectors.dtype
        return np.array(step.fixed, dtype) if step.fixed else (Base.WEIGHTS, step.start * dtype.itemsize)

    def _on_each_row(
        self, step: Formula, program: Program, read: dict[str, list[np.ndarray]], written: list[np.ndarray]
    ) -> Call:
        """The program reads (name, index), where the index counts tiles and, within them, streams."""
        if lacking := {each.op for each in program.steps}.intersection(HOST_ONLY):
            raise Unsupported(f"the kernels lack torch.{min(lacking)}")
        tiles = list({id(each): each for each in itertools.chain(*read.values(), written)}.values())
        buffers, streams = {id(each): at for at, each in enumerate(tiles)}, len(self._tiling.streams)

        def lane(own: list[np.ndarray], index: int) -> Lane:
            return Lane(buffers[id(own[index // streams])], index % streams, streams)

        inputs = tuple((name, lane(read[name[0]], name[1])) for name in program.inputs)
        outputs = tuple(lane(written, index) for index in range(len(program.outputs)))
        return Call(
            pointwise(self._tiling.vectors, program, inputs, outputs), self._tiling.point_blocks * step.rows, 0, tiles
        )


@functools.cache
def _pulling(backward: Program, streams: int, wanted: tuple[tuple[int, bool], ...]) -> Program:
    """For each source that is wanted: its place, and whether its cotangent has been begun, and is to be added to."""
    pulled = backward.apply(symbol, lift(0))
    return Program.of(
        pulled[source * streams + stream] + (symbol(("sum", at * streams + stream)) if is_begun else 0)
        for at, (source, is_begun) in enumerate(wanted)
        for stream in range(streams)
    )
