"""Finds the second derivatives that some terms read only as a sum, as in a Laplacian. One stream can carry that."""

from collections.abc import Sequence

from pinnsweep.problems.problem import Problem
from pinnsweep.problems.terms import Term, traced
from pinnsweep.symbolic.calculus import WITHOUT_SLOPE, pull_back
from pinnsweep.symbolic.expression import Expr, lift, symbol
from pinnsweep.symbolic.program import Program, in_order


def summed_axes(problem: Problem, terms: Sequence[Term]) -> list[tuple[int, ...]]:
    """Sets of axes. Along those of one set, each residual has the very same formula for its slope in each field."""
    used = {orders for term in terms for *_, orders in term.needs.derivatives}
    seconds = {
        axis: tuple(2 * (each == axis) for each in range(len(problem.domain)))
        for axis, name in enumerate(problem.domain)
        if name != problem.domain.time
    }
    # A higher derivative is computed from the plain one.
    seconds = {axis: own for axis, own in seconds.items() if [each for each in used if each[axis] > 1] == [own]}
    programs = [traced(problem, term) for term in terms] if len(seconds) > 1 and len(terms[0].regions) == 1 else [None]
    if None in programs:
        return []
    symbols = {key: symbol(key) for program in filter(None, programs) for key in program.inputs}
    residuals = [each for program in filter(None, programs) for each in program.apply(symbols.__getitem__, lift(0))]
    keys = [(0, field, orders) for orders in seconds.values() for field in problem.fields]
    inputs = [symbols[key] if key in symbols else symbol(key) for key in keys]
    if _is_read_without_slope(residuals, inputs):
        return []
    slopes = Program.of(slope for each in residuals for slope in pull_back([each], [1], inputs)).outputs
    sets: dict[tuple[int, ...], list[int]] = {}
    for position, axis in enumerate(seconds):
        own = (slope for index, slope in enumerate(slopes) if index % len(keys) // len(problem.fields) == position)
        sets.setdefault(tuple(own), []).append(axis)
    return [tuple(axes) for axes in sets.values() if len(axes) > 1]


def _is_read_without_slope(residuals: Sequence[Expr], inputs: Sequence[Expr]) -> bool:
    """As in a comparison, which slopes do not show."""
    read = [
        node.args[:1] if node.op == "where" else node.args
        for node in in_order(residuals)
        if node.op in (*WITHOUT_SLOPE, "where", "remainder")
    ]
    return not {id(node) for node in in_order(arg for args in read for arg in args)}.isdisjoint(map(id, inputs))
