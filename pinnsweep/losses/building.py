"""Turns runs, terms and points into the batches that an executor takes."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.executors.batch import Batch, Pooling
from pinnsweep.losses.groups import Group
from pinnsweep.losses.second_sums import summed_axes
from pinnsweep.models.base import network_for
from pinnsweep.models.fields import PhysicalFields, PointValues, coordinate_columns
from pinnsweep.models.scaling import Scaling, input_map, network_inputs, run_scalars
from pinnsweep.models.streams import SecondSum, Stream, with_sums
from pinnsweep.problems.evidence import Samples
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.terms import MEASURED, Term, scopes_of
from pinnsweep.settings import Config, Run

_CACHED_CASES = 64


@dataclass(frozen=True)
class Measured:
    """Names the column of a data term's observations. Terms that share points each have their own."""

    term: str


class Draws(NamedTuple):
    """One or more sets of points, with what the terms read there in one case."""

    inputs: np.ndarray  # [draws, sides, coordinates, points]
    columns: dict[Hashable, np.ndarray]  # each [draws, points]
    case: Case


@dataclass(frozen=True)
class TermResiduals:
    """A batch's function: the residuals of some terms, one after another."""

    formulation: Formulation
    config: Config
    terms: Sequence[Term]

    def __call__(self, known: PointValues) -> list[Any]:
        fields = PhysicalFields(self.formulation.outline, self.config, self.terms[0].regions, known)
        residuals = []
        for term in self.terms:
            value = functools.partial(_value, fields, known, term)
            residuals += term.residuals(
                scopes_of(self.formulation.problem, len(term.regions), fields.derivative, value)
            )
        return residuals


def _value(fields: PhysicalFields, known: PointValues, term: Term, side: int, name: str) -> Any:
    return known.values[Measured(term.name)] if name == MEASURED else fields.value(side, name)


def term_columns(
    formulation: Formulation, terms: Sequence[Term], points: np.ndarray, case: Case
) -> dict[Hashable, np.ndarray]:
    """What terms of one place read at their points. A transform may read any coordinate."""
    outline = formulation.outline
    columns = coordinate_columns(outline, terms[0].sides(points)) if outline.transforms else {}
    for term in terms:
        for column, values in formulation.columns(term, points, case).items():
            columns[Measured(term.name) if column.name == MEASURED else column] = values
    return columns


def shared(keys: Iterable[Hashable]) -> tuple[list[int], np.ndarray]:
    """The first run that has each distinct key, and for every run the number of its key."""
    numbers: dict[Hashable, int] = {}
    of_run = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    return np.unique(of_run, return_index=True)[1].tolist(), of_run


class BatchMaker:
    """Remembers what depends only on the case, which many packs share."""

    def __init__(self, formulation: Formulation, scaling_of: Callable[[Case], Scaling]) -> None:
        self.formulation, self.outline, self._scaling_of = formulation, formulation.outline, scaling_of
        self._reference = functools.lru_cache(_CACHED_CASES)(lambda constants: formulation.reference(dict(constants)))
        self._summed_axes = functools.lru_cache(_CACHED_CASES)(functools.partial(summed_axes, formulation.problem))

    def scaling(self, run: Run) -> Scaling:
        return self._scaling_of(Case.of(run.config))

    def reference(self, case: Case) -> Samples:
        return self._reference(case.constants)

    def of_terms(
        self, runs: Sequence[Run], group: Group, points: Sequence[np.ndarray], weights: Any, ease: float = 0.0
    ) -> Batch:
        """For each run, points [draws, coordinates, count], of which it takes the first draw.

        Runs of one case that are given the very same array share it.
        """
        config, cases = runs[0].config, [Case.of(run.config, run.seed if group.first.rows else 0) for run in runs]
        cases = [case.eased(config, ease) for case in cases] if ease else cases
        firsts, numbers = shared(zip(map(id, points), cases))
        draws = [self.draws(group.terms, config, points[first], cases[first]) for first in firsts]
        return self.batch(runs, group, TermResiduals(self.formulation, config, group.terms), draws, numbers, weights)

    def draws(self, terms: Sequence[Term], config: Config, points: np.ndarray, case: Case) -> Draws:
        """The problem's data are asked for once, at the points of all the draws."""
        first, columns = terms[0], term_columns(self.formulation, terms, np.hstack(points), case)  # type: ignore[call-overload]
        sides = [network_inputs(self.outline, config, *side) for side in zip(first.regions, first.sides(points))]
        return Draws(np.stack(sides, axis=1), {key: row.reshape(len(points), -1) for key, row in columns.items()}, case)

    def batch(
        self,
        runs: Sequence[Run],
        group: Group,
        residuals_at: Callable[[PointValues], Sequence[Any]],
        draws: Sequence[Draws],
        numbers: np.ndarray,
        weights: Any,
    ) -> Batch:
        """`numbers` says which of the `draws` are each run's."""
        outline, each, integral = self.outline, len(draws[0].inputs), group.first.integral
        firsts, of_config = shared(id(run.config) for run in runs)
        scalars = [run_scalars(outline, runs[first].config, self.scaling(runs[first])) for first in firsts]
        constants = [dict(own.case.constants) for own in draws]
        return Batch(
            residuals_at=residuals_at,
            streams=self._streams(group, runs[0].config),
            regions=tuple(map(list(outline.regions).index, group.first.regions)),
            inputs=np.concatenate([own.inputs for own in draws]),
            columns={key: np.concatenate([own.columns[key] for own in draws]) for key in draws[0].columns},
            constants={name: np.repeat([own[name] for own in constants], each) for name in constants[0]},
            draw=numbers * each,
            scalars={key: np.array([own[key] for own in scalars])[of_config] for key in scalars[0]},
            weights=np.array(weights, float),
            pooling=Pooling(integral.rows, integral.rule(group.count)[1], integral.is_first) if integral else None,
        )

    def _streams(self, group: Group, config: Config) -> tuple[Stream, ...]:
        streams, sums = group.streams(len(self.outline.domain)), []
        for axes in self._summed_axes(group.terms) if network_for(self.outline, config).carries_sums else ():
            _, radius = input_map(self.outline, config, group.first.regions[0])
            weights = (radius[axes[0]] / radius) ** 2 * np.isin(np.arange(len(radius)), axes)
            sums.append(SecondSum(weights.tolist()))
        return with_sums(streams, sums)
