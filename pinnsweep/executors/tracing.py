"""Traces a batch's function, so that a kernel can run the user's residuals between its two passes.

Whatever training leaves unchanged (a forcing term, a product of constants) is computed here, once and in
float64, and reaches the kernel as a column or a scalar.
"""

import enum
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pinnsweep.executors.batch import Batch
from pinnsweep.models.base import Network
from pinnsweep.models.fields import PointValues
from pinnsweep.symbolic.calculus import pull_back
from pinnsweep.symbolic.expression import HOST_ONLY, Expr, Untraceable, lift, primitive, symbol
from pinnsweep.symbolic.program import Program, in_order


class _Varies(enum.Flag):
    NEVER = 0
    BY_DRAW = enum.auto()
    BY_POINT = enum.auto()
    BY_RUN = enum.auto()
    BY_STEP = enum.auto()


_SOURCES = {
    "constant": _Varies.BY_DRAW,
    "column": _Varies.BY_POINT,
    "point weight": _Varies.BY_POINT,
    "scalar": _Varies.BY_RUN,
    "gain": _Varies.BY_RUN,
    "seed": _Varies.BY_STEP,
    "output": _Varies.BY_STEP,
    "unknown": _Varies.BY_STEP,
}


@dataclass(frozen=True)
class TracedResiduals:
    """The kernel's programs read ("output", side, field, stream), ("unknown", i), ("column", i), ("scalar", i)."""

    residuals: Program
    cotangents: Program  # of every output, by side, field and stream; then of the unknowns
    loss_and_cotangents: Program  # the first is a point's part of the loss; for an integral, 0
    fixed_columns: Program
    fixed_scalars: Program
    first_column: int  # the columns before it are the network's inputs, by side

    def columns(self, batch: Batch, padded: int, dtype: np.dtype) -> np.ndarray:
        """[draws, columns, padded]. Padding repeats the last point, which is known to be harmless."""
        index = np.minimum(np.arange(padded), batch.points - 1)
        point_weights = 1.0 if batch.point_weights is None else batch.point_weights[:, index]
        fixed = self.fixed_columns.evaluate(
            {("column", name): values[:, index] for name, values in batch.columns.items()}
            | {("constant", name): values[:, None] for name, values in batch.constants.items()}
            | {("point weight",): point_weights * (np.arange(padded) < batch.points)}
        )
        table = np.empty((len(batch.inputs), self.first_column + len(fixed), padded), dtype)
        table[:, : self.first_column] = batch.inputs[..., index].reshape(len(table), -1, padded)
        with np.errstate(over="ignore"):
            for column, values in enumerate(fixed, self.first_column):
                table[:, column] = values
        return table

    def scalars(self, batch: Batch, dtype: np.dtype) -> np.ndarray:
        """[runs, scalars]."""
        fixed = self.fixed_scalars.evaluate(
            {("scalar", name): values for name, values in batch.scalars.items()}
            | {("constant", name): values[batch.draw] for name, values in batch.constants.items()}
            | {("gain", index): 2 * weights / batch.points for index, weights in enumerate(batch.weights.T)}
        )
        table = np.empty((len(batch.draw), len(fixed)), dtype)
        with np.errstate(over="ignore"):
            for column, values in enumerate(fixed):
                table[:, column] = values
        return table


def trace_residuals(batch: Batch, network: Network, for_jacobian: bool = False) -> TracedResiduals:
    """Raises Untraceable if the function has to run in torch.

    The cotangents are those of the loss; or for a Jacobian, of the residuals themselves, each times its gain.
    For an integral, the executor writes the loss's slope in each residual into the column `first_column`.
    """
    outputs = [
        [
            {stream: symbol(("output", side, field, index)) for index, stream in enumerate(batch.streams)}
            for field in range(network.outputs)
        ]
        for side in range(len(batch.regions))
    ]
    unknowns = [symbol(("unknown", index)) for index in range(network.unknowns)]
    named: dict[str, Mapping] = {"column": batch.columns, "constant": batch.constants, "scalar": batch.scalars}
    values = {name: symbol((kind, name)) for kind, names in named.items() for name in names}
    try:
        residuals = [lift(residual) for residual in batch.residuals_at(PointValues(outputs, unknowns, values))]
    except Exception as error:  # torch is the judge of whether the function is at fault
        raise Untraceable(str(error)) from error
    trained = [stream for side in outputs for field in side for stream in field.values()] + unknowns
    symbols = {node.payload: node for node in (*trained, *values.values())}
    seeds = [symbol(("gain", index)) for index in range(len(residuals))]
    loss = lift(0)
    if for_jacobian:  # a second-order step needs the true slopes, whatever is detached
        residuals = Program.of(residuals).run(symbols.__getitem__, lift, _without_detach)
    elif batch.pooling:
        seeds = [symbol(("seed",))]
    else:
        seeds = [gain * residual * symbol(("point weight",)) for gain, residual in zip(seeds, residuals)]
        loss = lift(0.5 * sum(seed * residual for seed, residual in zip(seeds, residuals)))
    return _hoist(
        residuals,
        [loss, *pull_back(residuals, seeds, trained)],
        len(batch.regions) * network.inputs,
        seeds[0] if batch.pooling and not for_jacobian else None,
    )


def _without_detach(op: str) -> Callable[..., Expr]:
    return (lambda value: value) if op == "detach" else functools.partial(primitive, op)


def _hoist(residuals: list[Expr], cotangents: list[Expr], first_column: int, seed: Expr | None) -> TracedResiduals:
    """The loss goes before the cotangents."""
    varies: dict[int, _Varies] = {}
    in_kernel: dict[int, Expr] = {}
    columns: list[Expr] = [] if seed is None else [lift(0)]
    scalars: list[Expr] = []

    def operand(node: Expr) -> Expr:
        if id(node) not in in_kernel:
            if _Varies.BY_POINT in varies[id(node)]:
                in_kernel[id(node)] = symbol(("column", first_column + len(columns)))
                columns.append(node)
            else:
                in_kernel[id(node)] = symbol(("scalar", len(scalars)))
                scalars.append(node)
        return in_kernel[id(node)]

    for node in in_order([*residuals, *cotangents]):
        kind = _SOURCES[node.payload[0]] if node.op == "input" else _Varies.NEVER
        for arg in node.args:
            kind |= varies[id(arg)]
        varies[id(node)] = kind
        if node is seed:
            in_kernel[id(node)] = symbol(("column", first_column))
        elif node.op == "number" or _Varies.BY_STEP in kind or (_Varies.BY_POINT | _Varies.BY_RUN) in kind:
            if node.op in HOST_ONLY:
                raise Untraceable(f"torch.{node.op}")
            in_kernel[id(node)] = Expr(node.op, tuple(map(operand, node.args)), node.payload)
    forward, backward, both = (Program.of(map(operand, each)) for each in (residuals, cotangents[1:], cotangents))
    return TracedResiduals(forward, backward, both, Program.of(columns), Program.of(scalars), first_column)
