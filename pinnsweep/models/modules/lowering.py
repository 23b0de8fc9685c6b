"""Rewrites a module's graph as linear and pointwise steps, where it is made of those.

The graph is run on stand-ins. Pointwise operations pile up in a formula until something needs its value. Whatever only
moves, copies or sums features is a product with a fixed matrix.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from pinnsweep.models.modules.graph import TRACED_POINTS, Graph, decoded, operation
from pinnsweep.models.steps import MOST_SOURCES, Formula, Product, Step, run_steps
from pinnsweep.symbolic.expression import Expr, Untraceable, call, lift, number_of, symbol, where
from pinnsweep.symbolic.program import Program, numpy_operation

_COPIES = {"clone", "alias", "_to_copy", "lift_fresh_copy", "view", "_unsafe_view", "squeeze", "unsqueeze"}
_VIEWS = {*_COPIES, "permute", "t", "transpose", "slice", "select", "expand", "getitem"}
_LINEAR = {*_VIEWS, "cat", "stack", "split_with_sizes", "split", "unbind", "sum", "mean", "index", "index_select"}
_LINEAR |= {"flip", "roll", "repeat", "cumsum", "constant_pad_nd", "slice_scatter", "select_scatter"}
_PRODUCTS = {"mm", "addmm"}


def _softplus(x: Expr, beta: float = 1, threshold: float = 20) -> Expr:
    return where(beta * x > threshold, x, (1 + (beta * x).clamp(max=threshold).exp()).log() / beta)


def _power(base: Any, exponent: Any) -> Expr:
    if number_of(lift(base)) is None and number_of(lift(exponent)) is None:
        raise Untraceable("a power whose slope in its exponent would need the logarithm of a negative base")
    return call("pow", base, exponent)


def _gelu(x: Expr, approximate: str = "none") -> Expr:
    is_exact = approximate == "none"
    return 0.5 * x * (1 + ((x * 0.5**0.5).erf() if is_exact else ((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3)).tanh()))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "pow": _power,
    "softplus": _softplus,
    "gelu": _gelu,
    "mish": lambda x: x * _softplus(x).tanh(),
    "elu": lambda x, alpha=1, scale=1, rate=1: scale * where(x > 0, x, alpha * ((rate * x.clamp(max=0)).exp() - 1)),
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, slope * x),
}
_ACTIVATIONS = {Program.of([call(name, symbol(0))]): name for name in ("tanh", "sin", "silu")}


@dataclass(frozen=True, eq=False)
class _Value:
    formula: Expr  # reads the steps' values, by their numbers
    shape: tuple[int, ...]
    is_by_point: bool  # if so, along its first axis; otherwise it is the same at every point

    @property
    def rows(self) -> int:
        return math.prod(self.shape[self.is_by_point :])


@dataclass(frozen=True, eq=False)
class _Weights:
    """A multiple of some of the module's tensors, perhaps rearranged."""

    positions: torch.Tensor
    is_trained: bool
    factor: float = 1.0


@functools.lru_cache(256)
def lowered(graph: Graph, features: int) -> Sequence[Step]:
    """Empty if the graph has other operations, or does not keep its points along the first axis."""
    random = np.random.default_rng(0)
    weights, points = (
        random.uniform(0.1, 0.3, graph.size) * random.choice([-1, 1], graph.size),
        random.uniform(-1, 1, (TRACED_POINTS, features)),
    )
    with torch.no_grad(), np.errstate(all="ignore"):
        try:
            lowering = _Lowering(graph, torch.tensor(points), torch.tensor(weights))
        except Untraceable:
            return ()
        (found,) = run_steps(lowering.steps, weights, [points.T], ((0,),), numpy_operation)
    return lowering.steps if np.allclose(found.T, lowering.example, 1e-8, 1e-12, equal_nan=True) else ()


class _Lowering:
    def __init__(self, graph: Graph, points: torch.Tensor, weights: torch.Tensor) -> None:
        self.steps: list[Step] = []
        self._rows = [points.shape[1]]  # of each step's value
        self._made: dict[tuple[Program, int], int] = {}
        if any(held.dtype for held in graph.tensors.values()):
            raise Untraceable("a tensor of whole numbers")
        examples = [points, *graph.tensors_in(weights)]
        values: list[Any] = [_Value(symbol(0), tuple(points.shape), True)]
        values += [
            _Weights(torch.tensor(each.positions, dtype=torch.float64), each.is_trained)
            for each in graph.tensors.values()
        ]
        readers: Counter[int] = Counter()
        decoded(
            [[arguments, list(keywords.values())] for _, arguments, keywords in graph.nodes],
            lambda at: readers.update([at]),
            points,
        )
        for name, arguments, keywords in graph.nodes:
            real, own = (
                decoded([arguments, list(keywords.values())], each.__getitem__, points) for each in (examples, values)
            )

            def apply(given: list[Any], name: str = name, keywords: Any = keywords) -> Any:
                return operation(name)(*given[0], **dict(zip(keywords, given[1])))

            examples.append(apply(real))
            value = self._node(name.partition(".")[0], own, keywords, apply, examples[-1])
            is_shared = readers[len(values)] > 1 and isinstance(value, _Value)  # then it is computed only once
            values.append(replace(value, formula=symbol(self._number(value))) if is_shared else value)
        self.example, last = examples[-1].numpy(), values[-1]
        if not isinstance(last, _Value):
            raise Untraceable("an output that ignores the points")
        if (number := self._number(last)) < len(self.steps) or not number or isinstance(self.steps[-1], Formula):
            self._product_with(np.eye(last.rows), number)

    def _node(self, name: str, given: list[Any], keywords: Any, apply: Callable, example: Any) -> Any:
        arguments = given[0]
        varying = [each for each in tree_leaves(given) if isinstance(each, (_Value, _Weights))]
        if not varying or name.endswith("_like") or name.startswith("new_"):
            return example
        if name == "getitem":
            return arguments[0][arguments[1]]
        if isinstance(first := arguments[0], _Weights) and len(varying) == 1:
            if name in _VIEWS:
                return replace(first, positions=apply([[first.positions, *arguments[1:]], given[1]]))
            if name == "mul" and isinstance(arguments[1], (int, float)):
                return replace(first, factor=first.factor * arguments[1])
        if name in _PRODUCTS and not keywords and isinstance(arguments[-1], _Weights):
            return self._layer(
                arguments[-2], arguments[-1], arguments[0] if name == "addmm" else None, tuple(example.shape)
            )
        given = tree_map(lambda each: self._as_value(each) if isinstance(each, _Weights) else each, given)
        if name in _LINEAR or (name == "mm" and len(varying) == 1):
            if isinstance(example, torch.Tensor):
                return self._rearranged(given, apply, example)
            return [self._rearranged(given, lambda own, at=at: apply(own)[at], each) for at, each in enumerate(example)]
        if name == "detach" or not isinstance(example, torch.Tensor):  # its derivatives are not those of its value
            raise Untraceable(name)
        return self._pointwise(name, given[0], dict(zip(keywords, given[1])), tuple(example.shape))

    def _layer(self, value: Any, matrix: _Weights, bias: Any, shape: tuple[int, ...]) -> _Value:
        if not isinstance(value, _Value) or not value.is_by_point or len(value.shape) != 2 or shape[0] != TRACED_POINTS:
            raise Untraceable("a product that is not with a point's features")
        positions, source = matrix.positions.T, self._number(value)
        if isinstance(bias, _Weights) and (bias.is_trained, bias.factor) == (matrix.is_trained, matrix.factor):
            last = positions[:, -1] + 1
            if torch.equal(bias.positions, last) and (len(positions.T) == 1 or positions[0, 1] == positions[0, 0] + 1):
                positions, bias = torch.column_stack([positions, last]), None
        result = _Value(matrix.factor * self._product(source, positions, value.rows, matrix.is_trained), shape, True)
        if bias is None:
            return result
        return self._pointwise("add", [result, self._as_value(bias) if isinstance(bias, _Weights) else bias], {}, shape)

    def _as_value(self, weights: _Weights) -> _Value:
        """A bias, with nothing to add it to."""
        column = self._product(0, weights.positions.reshape(-1, 1), 0, weights.is_trained)
        return _Value(weights.factor * column, tuple(weights.positions.shape), False)

    def _product(self, source: int, positions: torch.Tensor, features: int, is_trained: bool) -> Expr:
        at = positions.numpy().astype(int)
        rows, columns = at.shape
        across = int(at[0, 1] - at[0, 0]) if columns > 1 else 1
        strides = int(at[1, 0] - at[0, 0]) if rows > 1 else columns if across == 1 else 1, across
        step = Product(source, rows, features, columns > features, int(at[0, 0]), strides, is_trained)
        is_apart = (strides[0] >= columns and across == 1) or (strides[0] == 1 and across >= rows)
        if not is_apart or not np.array_equal(step.positions, at):
            raise Untraceable("a matrix that is not stored as one")
        return self._added(step)

    def _product_with(self, matrix: np.ndarray, source: int, is_bias: bool = False) -> Expr:
        (rows, columns), numbers = matrix.shape, tuple(matrix.ravel().tolist())
        return self._added(Product(source, rows, 0 if is_bias else columns, is_bias, 0, (columns, 1), False, numbers))

    def _added(self, step: Step) -> Expr:
        self.steps.append(step)
        self._rows.append(step.rows)
        return symbol(len(self.steps))

    def _number(self, value: _Value) -> int:
        """Of the step that gives it."""
        if value.formula.op == "input":
            return value.formula.payload
        program = Program.of([value.formula])
        if not (sources := program.inputs):
            return self._product_with(np.full((value.rows, 1), program.evaluate({})[0]), 0, True).payload
        if (program, value.rows) not in self._made:
            function = Program.of(program.apply(lambda source: symbol(sources.index(source)), lift(0)))
            self._made[program, value.rows] = self._added(
                Formula(tuple(sources), value.rows, _ACTIVATIONS.get(function, function))
            ).payload
        return self._made[program, value.rows]

    def _constant(self, numbers: torch.Tensor) -> Expr:
        is_uniform = bool((numbers == numbers[0]).all())
        return lift(numbers[0].item()) if is_uniform else self._product_with(numbers.double().numpy()[:, None], 0, True)

    def _rearranged(self, given: list[Any], apply: Callable, example: torch.Tensor) -> _Value:
        """The operation's matrix in each operand is found by trying it."""
        operands = list(dict.fromkeys(each for each in tree_leaves(given) if isinstance(each, _Value)))
        result = _Value(lift(0), tuple(example.shape), any(each.is_by_point for each in operands))
        if result.is_by_point and result.shape[:1] != (TRACED_POINTS,):
            raise Untraceable("points that are not along the first axis")

        def at_a_point(*features: torch.Tensor) -> torch.Tensor:
            own = {
                each: row.reshape(each.shape[each.is_by_point :]).expand(each.shape).contiguous()
                for each, row in zip(operands, features)
            }
            whole = apply(tree_map(lambda each: own[each] if isinstance(each, _Value) else each, given))
            return (whole[0] if result.is_by_point else whole).flatten()

        zeros = tuple(torch.zeros(each.rows, dtype=torch.float64) for each in operands)
        with torch.enable_grad():
            matrices = [each.numpy() for each in torch.autograd.functional.jacobian(at_a_point, zeros, vectorize=True)]
        total = replace(result, formula=self._constant(at_a_point(*zeros)))
        for operand, matrix in zip(operands, matrices):
            if matrix.any():
                is_same = np.array_equal(matrix, np.eye(operand.rows))
                part = operand.formula if is_same else self._product_with(matrix, self._number(operand))
                total = self._pointwise("add", [total, replace(result, formula=part)], {}, result.shape)
        return total

    def _pointwise(self, name: str, arguments: list[Any], keywords: dict[str, Any], shape: tuple[int, ...]) -> _Value:
        values = [each for each in arguments if isinstance(each, _Value)]
        result = _Value(lift(0), shape, any(each.is_by_point for each in values))
        is_crowded = (
            len(Program.of(each.formula for each in values).inputs) + len(arguments) - len(values) > MOST_SOURCES
        )

        def spread(argument: Any) -> Any:
            if not isinstance(argument, (torch.Tensor, _Value)):
                return argument
            own: Any = argument
            if isinstance(argument, _Value):
                own = torch.arange(argument.rows).reshape(argument.shape[argument.is_by_point :]).expand(argument.shape)
            try:
                own = (own.expand(shape)[0] if result.is_by_point else own.expand(shape)).flatten()
            except RuntimeError as error:
                raise Untraceable(name) from error
            if isinstance(argument, torch.Tensor):
                return self._constant(own)
            if len(own) != argument.rows:
                return self._product_with(np.eye(argument.rows)[own.numpy()], self._number(argument))
            return symbol(self._number(argument)) if is_crowded else argument.formula

        try:
            formula = _FORMULAS.get(name, functools.partial(call, name))(*map(spread, arguments), **keywords)
        except TypeError as error:  # the operation has another meaning, as `max` over an axis has
            raise Untraceable(name) from error
        return replace(result, formula=lift(formula))
