"""How much each residual counts. Only the equations themselves decide: no run's weights, and no pilot's scales."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pinnsweep.diagnosis.balance import FINEST_NOISE
from pinnsweep.diagnosis.spline.collocation import Collocation, Slopes
from pinnsweep.diagnosis.spline.solution import Solution

_BALANCING_ROUNDS = 8
_DATA_SHARE = 0.1  # of the equations' weight, for an error that is smooth


class Weighting(NamedTuple):
    rows: list[np.ndarray]  # for each part: [components, points]
    units: np.ndarray  # for each field: the size of the spline that they are measured by
    noise: Mapping[str, float]  # that each observed quantity is taken to have
    weighted_noise: float = 1.0  # the same for all of them


def row_weights(
    solution: Solution,
    parts: Sequence[Collocation],
    slopes: Sequence[Slopes],
    sizes: Mapping[str, float],
    trust: float,
    noise: Mapping[str, float],
) -> Weighting:
    """A residual is divided by how far a single spline moves it, which removes its units.

    `trust` multiplies the weights of observations. Where their `noise` is not given, their misfit stands for it.
    """
    fine = [_responses(solution, *each, by_cell=True) for each in zip(parts, slopes)]
    squared_sizes = _balanced(fine, np.array([sizes[name] for name in solution.outline.fields]) ** 2)
    weights = []
    units = [each.unit(at) for each, at in zip(solution.outline.trained.values(), solution.unknowns)]
    for part, responses, own in zip(parts, fine, slopes):
        squares, shares = np.tensordot(squared_sizes, responses, 1), part.blocks.shares.ravel()
        by_unknowns = sum((slope * unit) ** 2 for slope, unit in zip(own.in_unknowns, units))
        squares = np.where(squares.any(1, keepdims=True), squares, by_unknowns)  # a residual may read no field
        squares += 0.1 * np.median(squares, axis=1, keepdims=True) + 1e-6 * squares.mean(1, keepdims=True)
        weights.append(np.sqrt(shares * len(shares) / np.where(squares > 0, squares, np.inf)))
    if not any(part.group.first.rows for part in parts):
        return Weighting(weights, np.sqrt(squared_sizes), {})
    smooth = [np.tensordot(squared_sizes, _responses(solution, *each, False), 1) for each in zip(parts, slopes)]
    return Weighting(
        weights, np.sqrt(squared_sizes), *_weigh_observations(weights, parts, slopes, smooth, trust, noise)
    )


def _responses(solution: Solution, part: Collocation, slopes: Slopes, by_cell: bool) -> np.ndarray:
    """[fields, components, points]: the squared change that a unit bump makes, a cell wide or a region wide."""
    responses = np.zeros((len(solution.outline.fields), *slopes.residuals.shape))
    for (side, field, orders), slope in slopes.in_fields.items():
        region = part.regions[side]
        wavenumbers = (
            solution.splines[region].wavenumbers if by_cell else np.pi / solution.outline.regions[region].extents
        )
        responses[solution.outline.fields.index(field)] += (slope * np.prod(np.power(wavenumbers, orders))) ** 2
    return responses


def _balanced(responses: Sequence[np.ndarray], squared_sizes: np.ndarray) -> np.ndarray:
    """Sizes at which every field has a like say in the residuals, by Sinkhorn's iteration."""
    table = np.hstack([each.sum(2) for each in responses])
    counts = np.concatenate([np.full(each.shape[1], each.shape[2]) for each in responses])
    for _ in range(_BALANCING_ROUNDS):
        parts = squared_sizes[:, None] * table
        says = (parts / (parts.sum(0) + 1e-300)) @ counts
        squared_sizes = squared_sizes * np.clip(says.mean() / (says + 1e-300), 1e-2, 1e2) ** (says > 0)
    return squared_sizes


def _weigh_observations(
    weights: list[np.ndarray],
    parts: Sequence[Collocation],
    slopes: Sequence[Slopes],
    smooth: Sequence[np.ndarray],
    trust: float,
    given: Mapping[str, float],
) -> tuple[dict[str, float], float]:
    """Each by its precision, and all so lightly that they settle only what the equations leave open."""
    equations = [index for index, part in enumerate(parts) if part.group.first.kind == "equation"]
    measured = [index for index, part in enumerate(parts) if part.group.first.rows]
    say = sum((weights[index] ** 2 * smooth[index]).sum() for index in equations)
    assumed: dict[str, float] = {}
    for index in measured:
        names = [term.quantity for term in parts[index].group.terms]
        misfits = np.sqrt((slopes[index].residuals ** 2 + FINEST_NOISE**2 * smooth[index]).mean(1))
        noise = np.array(list(map(given.get, names, misfits)))
        weights[index] = np.ones_like(weights[index]) / np.where(noise > 0, noise, np.inf)[:, None]
        assumed |= dict(zip(names, noise.tolist()))
    own = sum((weights[index] ** 2 * smooth[index]).sum() for index in measured)
    factor = float(trust * _DATA_SHARE * np.sqrt(say / (own or 1.0)))
    for index in measured:
        weights[index] *= factor
    return assumed, factor
