"""Turns runs into the batches that an executor takes."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pinnsweep.models.batch import Batch, HeadInputs
from pinnsweep.models.network import Network
from pinnsweep.models.rules import close_streams
from pinnsweep.problems.formulation import Formulation, Term
from pinnsweep.problems.geometry import even_points, is_discrete, is_volume, random_points, scoring_grid
from pinnsweep.problems.scope import NumpyScope, Orders, Scope
from pinnsweep.settings import Config, constants_of, values_of
from pinnsweep.training.affine import affine_scalars, physical
from pinnsweep.training.pack import Run
from pinnsweep.training.scales import residual_scales

Constants = tuple[tuple[str, float], ...]
Draw = tuple[np.ndarray, Mapping[str, np.ndarray]]  # points [coordinates, count], and columns
Group = tuple[Term, ...]  # terms that share their points

_CACHED_CASES = 64


def network_of(formulation: Formulation, config: Config) -> Network:
    return network_for(len(formulation.problem.domain), len(formulation.problem.fields), config)


def network_for(inputs: int, outputs: int, config: Config) -> Network:
    layers, width, activation = values_of(config, ("layers", "width", "activation"))
    return Network(inputs, outputs, layers, width, activation, tf32=config["dtype"] == "tf32")


def groups_of(formulation: Formulation, count: Callable[[Term], int]) -> list[tuple[Group, int]]:
    groups: dict[Hashable, list[Term]] = {}
    for term in formulation.terms:
        groups.setdefault((term.place, count(term)), []).append(term)
    return [(tuple(terms), count(terms[0])) for terms in groups.values()]


def training_groups(formulation: Formulation, config: Config) -> list[tuple[Group, int]]:
    return groups_of(formulation, lambda term: config[f"points_{term.name}"])


def streams_of(formulation: Formulation, terms: Iterable[Term]) -> tuple[Orders, ...]:
    return close_streams({orders for term in terms for _, orders in term.derivatives}, len(formulation.problem.domain))


def _validation_points(term: Term) -> int:
    return len(term.place) if is_discrete(term.place) else 1024 if is_volume(term.place) else 128


class BatchMaker:
    """Remembers what depends only on the constants, which many packs share."""

    def __init__(self, formulation: Formulation) -> None:
        self.formulation, self._problem = formulation, formulation.problem
        self.scales = functools.lru_cache(_CACHED_CASES)(lambda case: residual_scales(formulation, dict(case)))
        self._reference = functools.lru_cache(_CACHED_CASES)(self._evaluate_reference)

    def training(self, runs: Sequence[Run]) -> list[tuple[Group, Batch]]:
        def weights(run: Run, term: Term) -> Iterable[float]:
            prefix = f"weight_{term.name}"
            return (run.config[prefix] * run.config.get(f"{prefix}.{name}", 1.0) for name in term.components)

        return [
            (terms, self._of_terms(runs, terms, functools.partial(random_points, terms[0].place, count), True, weights))
            for terms, count in training_groups(self.formulation, runs[0].config)
        ]

    def validation(self, runs: Sequence[Run]) -> list[Batch]:
        def weights(run: Run, term: Term) -> Iterable[float]:
            return self.scales(_case(run))[term.name] ** -2.0

        def sample(term: Term, count: int, seed: int) -> np.ndarray:
            return even_points(term.place, count)

        return [
            self._of_terms(runs, terms, functools.partial(sample, terms[0], count), False, weights)
            for terms, count in groups_of(self.formulation, _validation_points)
        ]

    def scoring(self, runs: Sequence[Run]) -> Batch:
        """Its residuals are the errors of the scored fields, and 0 where the reference is not a number."""
        fields, value = self.formulation.scored_fields, streams_of(self.formulation, ())[0]

        def errors(inputs: HeadInputs) -> list[Any]:
            return [
                (self._field(inputs, field, value) - inputs.values[f"exact.{field}"]) * inputs.values[f"known.{field}"]
                for field in fields
            ]

        return self._batch(
            runs, errors, (value,), lambda _, case: self._reference(case), False, np.ones((len(runs), len(fields)))
        )

    def _evaluate_reference(self, case: Constants) -> Draw:
        points = scoring_grid(self._problem.box)
        columns: dict[str, np.ndarray] = {}
        for field, values in NumpyScope(self._problem, points, dict(case)).exact().items():
            known = np.isfinite(values)
            columns |= {f"exact.{field}": np.where(known, values, 0.0), f"known.{field}": 1.0 * known}
        return points, columns

    def _field(self, inputs: HeadInputs, field: str, orders: Orders) -> Any:
        return physical(inputs, self._problem.fields, field, orders)

    def _of_terms(
        self,
        runs: Sequence[Run],
        terms: Group,
        sample: Callable[[int], np.ndarray],
        by_seed: bool,
        weights: Callable[[Run, Term], Iterable[float]],
    ) -> Batch:
        def residuals(inputs: HeadInputs) -> list[Any]:
            scope = Scope(self._problem, functools.partial(self._field, inputs), inputs.values.__getitem__)
            return [residual for term in terms for residual in term.residuals(scope)]

        def draw(seed: int, case: Constants) -> Draw:
            points = sample(seed)
            columns = (self.formulation.columns(term, points, dict(case)) for term in terms)
            return points, {name: values for each in columns for name, values in each.items()}

        table = np.array([[weight for term in terms for weight in weights(run, term)] for run in runs])
        return self._batch(runs, residuals, streams_of(self.formulation, terms), draw, by_seed, table)

    def _batch(
        self,
        runs: Sequence[Run],
        head: Callable[[HeadInputs], list[Any]],
        streams: tuple[Orders, ...],
        draw: Callable[[int, Constants], Draw],
        by_seed: bool,
        weights: np.ndarray,
    ) -> Batch:
        distinct: dict[tuple[int, Constants], int] = {}
        index = [distinct.setdefault((run.seed if by_seed else 0, _case(run)), len(distinct)) for run in runs]
        draws = [draw(*key) for key in distinct]
        return Batch(
            head=head,
            streams=streams,
            regions=(0,),
            inputs=np.stack([points[None] for points, _ in draws]),
            columns={name: np.stack([columns[name] for _, columns in draws]) for name in draws[0][1]},
            constants={name: np.array([dict(case)[name] for _, case in distinct]) for name in self._problem.constants},
            draw=np.array(index),
            scalars=affine_scalars([run.config for run in runs], self._problem.fields),
            weights=weights,
        )


def _case(run: Run) -> Constants:
    return tuple(constants_of(run.config).items())
