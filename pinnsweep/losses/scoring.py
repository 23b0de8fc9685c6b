"""The batches that score runs against a reference, that fit them to a sketch, and that read off their unknowns."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.executors.batch import Batch
from pinnsweep.geometry.place import Place
from pinnsweep.losses.building import BatchMaker, Draws, TermResiduals, shared
from pinnsweep.losses.groups import Group
from pinnsweep.models.fields import PhysicalFields, PointValues
from pinnsweep.problems.formulation import Case
from pinnsweep.problems.outline import Outline
from pinnsweep.problems.terms import Needs, Term
from pinnsweep.settings import Config, Run


@dataclass(frozen=True)
class Exact:
    """Names the column of a quantity's reference values; it is 0 where there is none."""

    quantity: str


@dataclass(frozen=True)
class HasExact:
    quantity: str


@dataclass(frozen=True)
class Scoring:
    """The errors of some quantities in one region; they are 0 where the reference has no value."""

    names: list[str]
    batch: Batch
    known: np.ndarray  # [runs, names]: how many points have a value
    reference_squares: np.ndarray  # [runs, names]: summed over them


def scorings(maker: BatchMaker, runs: Sequence[Run]) -> list[Scoring]:
    formulation = maker.formulation
    if not formulation.scored:
        return []
    points = maker.reference(Case.of(runs[0].config)).points
    together: dict[tuple[str, bytes], tuple[np.ndarray, list[Term]]] = {}
    for name in formulation.scored:
        for region, rows in formulation.rows_by_region(points, name).items():
            together.setdefault((region, rows.tobytes()), (rows, []))[1].append(formulation.term_of(name, region))
    return [
        _scoring(maker, runs, Group(tuple(terms), len(rows)), rows) for rows, terms in together.values() if len(rows)
    ]


def _scoring(maker: BatchMaker, runs: Sequence[Run], group: Group, rows: np.ndarray) -> Scoring:
    config, names = runs[0].config, [term.name for term in group.terms]
    firsts, numbers = shared(Case.of(run.config).constants for run in runs)
    draws = [_with_reference(maker, group, config, Case.of(runs[first].config), rows) for first in firsts]
    errors = functools.partial(_errors, TermResiduals(maker.formulation, config, group.terms))
    batch = maker.batch(runs, group, errors, draws, numbers, np.ones((len(runs), len(names))))
    known, squares = ([(batch.columns[kind(name)] ** 2).sum(1) for name in names] for kind in (HasExact, Exact))
    return Scoring(names, batch, np.transpose(known)[batch.draw], np.transpose(squares)[batch.draw])


def _with_reference(maker: BatchMaker, group: Group, config: Config, case: Case, rows: np.ndarray) -> Draws:
    reference = maker.reference(case)
    draws = maker.draws(group.terms, config, reference.points[None, :, rows], case)
    return _with_values(draws, {term.name: reference.values[term.name][None, rows] for term in group.terms})


def _with_values(draws: Draws, values: Mapping[str, np.ndarray]) -> Draws:
    for name, own in values.items():
        draws.columns[Exact(name)] = np.where(np.isfinite(own), own, 0.0)
        draws.columns[HasExact(name)] = 1.0 * np.isfinite(own)
    return draws


def _errors(quantities: TermResiduals, known: PointValues) -> list[Any]:
    return [
        (value - known.values[Exact(term.name)]).where(known.values[HasExact(term.name)] > 0, 0)
        for term, value in zip(quantities.terms, quantities(known))
    ]


def sketch_batches(maker: BatchMaker, runs: Sequence[Run]) -> list[Batch]:
    """For each region: the fields' differences from the pilot's sketch of them."""
    config, batches, (firsts, numbers) = runs[0].config, [], shared(Case.of(run.config) for run in runs)
    for region, shape in maker.outline.regions.items():
        fields = [name for name in maker.outline.fields if name in maker.outline.quantities[region]]
        terms, draws = tuple(maker.formulation.term_of(name, region) for name in fields), []
        for run in map(runs.__getitem__, firsts):
            values = {name: np.array([maker.scaling(run).sketch[f"{name}.{region}"]]) for name in fields}
            points = Place((shape,)).even_points(values[fields[0]].size)
            draws.append(_with_values(maker.draws(terms, config, points[None], Case.of(run.config)), values))
        errors = functools.partial(_errors, TermResiduals(maker.formulation, config, terms))
        weights = [[maker.scaling(run).spreads[name] ** -2 for name in fields] for run in runs]
        batches.append(maker.batch(runs, Group(terms, points.shape[1]), errors, draws, numbers, weights))
    return batches


def unknowns_batch(maker: BatchMaker, runs: Sequence[Run]) -> Batch:
    """Its residuals, at one point, are the unknowns' values."""
    outline, config = maker.outline, runs[0].config
    region, shape = next(iter(outline.regions.items()))
    group = Group((Term("unknowns", "score", list, Needs((), frozenset(), frozenset()), (region,)),), 1)
    firsts, numbers = shared(Case.of(run.config).constants for run in runs)
    corner = np.array(shape.bounds)[None, :, :1]
    draws = [maker.draws(group.terms, config, corner, Case.of(runs[first].config)) for first in firsts]
    values = functools.partial(_unknown_values, outline, config, region)
    return maker.batch(runs, group, values, draws, numbers, np.ones((len(runs), len(outline.unknowns))))


def _unknown_values(outline: Outline, config: Config, region: str, known: PointValues) -> list[Any]:
    return list(map(PhysicalFields(outline, config, [region], known).unknown, outline.unknowns))
