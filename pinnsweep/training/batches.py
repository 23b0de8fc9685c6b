"""Turns runs into the batches that an executor takes."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnsweep.errors import InputError
from pinnsweep.models.batch import Batch, HeadInputs
from pinnsweep.models.rules import close_streams
from pinnsweep.problems.evidence import Samples
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.geometry import drawn_points
from pinnsweep.problems.scope import Orders
from pinnsweep.problems.terms import MEASURED, Needs, Term, quantity_rule, scopes_of
from pinnsweep.settings import AUTO, Config
from pinnsweep.training.pack import Run
from pinnsweep.training.view import Scaling, View, network_inputs, run_scalars

_CACHED_CASES = 64


@dataclass(frozen=True)
class Group:
    """Terms that share their points."""

    terms: tuple[Term, ...]
    count: int

    @property
    def first(self) -> Term:
        return self.terms[0]

    def streams(self, dimensions: int) -> tuple[Orders, ...]:
        return close_streams({orders for term in self.terms for *_, orders in term.needs.derivatives}, dimensions)


def groups_of(terms: Iterable[Term], count: Callable[[Term], int]) -> list[Group]:
    groups: dict[Hashable, list[Term]] = {}
    for term in terms:
        groups.setdefault((term.place, term.regions, term.shift, term.rows, count(term)), []).append(term)
    return [Group(tuple(shared), count(shared[0])) for shared in groups.values()]


def training_groups(formulation: Formulation, config: Config) -> list[Group]:
    return groups_of(formulation.terms, lambda term: term.count(*[config.get(f"points_{term.name}", 0)] * 2))


@dataclass(frozen=True)
class Scoring:
    """The errors of some quantities in one region; they are 0 where the reference has no value."""

    names: list[str]
    batch: Batch
    known: np.ndarray  # [runs, names]: how many points have a value
    reference_squares: np.ndarray  # [runs, names]: summed over them


class BatchMaker:
    """Remembers what depends only on the case, which many packs share."""

    def __init__(self, formulation: Formulation, scaling_of: Callable[[Case], Scaling]) -> None:
        self.formulation, self.frame, self._scaling_of = formulation, formulation.frame, scaling_of
        self._reference = functools.lru_cache(_CACHED_CASES)(
            lambda constants: reference_of(formulation, dict(constants))
        )

    def scaling(self, run: Run) -> Scaling:
        return self._scaling_of(Case.of(run.config))

    def points(self, group: Group, run: Run, draw: int = 0, factor: int = 1) -> np.ndarray:
        if not group.first.is_sampled:
            return self.formulation.fixed_points(group.first, group.count)
        return drawn_points(group.first.place, factor * group.count, run.seed, run.config["sampling"], draw)

    def training(
        self, runs: Sequence[Run], group: Group, draw: int = 0, factor: int = 1, chosen: Sequence[np.ndarray] = ()
    ) -> Batch:
        """On each run's `chosen` points, or else on its seed's."""

        def weights(run: Run, term: Term) -> Iterable[float]:
            config, prefix = run.config, f"weight_{term.name}"
            is_used = term.kind != "data" or config.get("unknowns") != "fixed"
            scales = (
                self.scaling(run).terms[term.label] if config["scaling"] == AUTO else [1.0] * len(term.needs.components)
            )
            parts = zip(term.needs.components, scales)
            return (is_used * config[prefix] * config.get(f"{prefix}.{name}", 1.0) / scale**2 for name, scale in parts)

        if chosen:
            return self._of_terms(runs, group, range(len(runs)), chosen.__getitem__, weights)
        seeds = [run.seed for run in runs]
        return self._of_terms(runs, group, seeds, lambda index: self.points(group, runs[index], draw, factor), weights)

    def validation(self, runs: Sequence[Run], group: Group) -> Batch:
        def weights(run: Run, term: Term) -> Iterable[float]:
            return (scale**-2 for scale in self.scaling(run).terms[term.label])

        points = self.formulation.fixed_points(group.first, group.count)
        return self._of_terms(runs, group, [0] * len(runs), lambda _: points, weights)

    def scoring(self, runs: Sequence[Run]) -> list[Scoring]:
        references = [self._reference(Case.of(run.config).constants) for run in runs]
        everywhere = Samples(
            references[0].points, dict.fromkeys(self.formulation.scored, np.zeros(references[0].points.shape[1]))
        )
        groups: dict[tuple[str, bytes], tuple[np.ndarray, list[str]]] = {}
        for name in self.formulation.scored:
            for region, rows in self.formulation.homes(everywhere, name).items():
                groups.setdefault((region, rows.tobytes()), (rows, []))[1].append(name)
        return [self._scoring(runs, references, key[0], *group) for key, group in groups.items() if len(group[0])]

    def unknowns(self, runs: Sequence[Run]) -> Batch:
        """Its residuals, at one point, are the unknowns' values."""
        region, box = next(iter(self.frame.regions.items()))
        names, points = list(self.frame.unknowns), np.array(box)[:, :1]

        def values(view: View, inputs: HeadInputs) -> list[Any]:
            return [view.unknown(name) for name in names]

        draws = [0] * len(runs)
        return self.batch(
            runs, values, (), (region,), draws, lambda _: ([points], {}), np.ones((len(runs), len(names)))
        )

    def _scoring(
        self, runs: Sequence[Run], references: list[Samples], region: str, rows: np.ndarray, names: list[str]
    ) -> Scoring:
        needs = [self.formulation.needs_of[name] for name in names]
        terms = [
            Term(name, "score", functools.partial(quantity_rule, name), each, (region,))
            for name, each in zip(names, needs)
        ]
        points = references[0].points[:, rows]

        def errors(view: View, inputs: HeadInputs) -> list[Any]:
            values, scopes = inputs.values, scopes_of(self.formulation.problem, 1, view.derivative, view.value)
            return [
                (term.residuals(scopes)[0] - values[f"#exact.{term.name}"]).where(values[f"#known.{term.name}"] > 0, 0)
                for term in terms
            ]

        def draw(index: int) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
            columns = self._columns(terms, points, Case.of(runs[index].config))
            for name in names:
                known = np.isfinite(values := references[index].values[name][rows])
                columns |= {f"#exact.{name}": np.where(known, values, 0.0), f"#known.{name}": 1.0 * known}
            return [points], columns

        draws = [Case.of(run.config).constants for run in runs]
        batch = self.batch(runs, errors, needs, (region,), draws, draw, np.ones((len(runs), len(names))))
        known, squares = (
            [(batch.columns[f"#{part}.{name}"] ** 2).sum(1) for name in names] for part in ("known", "exact")
        )
        return Scoring(names, batch, np.transpose(known)[batch.draw], np.transpose(squares)[batch.draw])

    def _columns(self, terms: Iterable[Term], points: np.ndarray, case: Case) -> dict[str, np.ndarray]:
        axes = list(self.frame.domain)
        columns: dict[str, np.ndarray] = {}
        for term in terms:
            own = self.formulation.columns(term, points, case)
            columns |= {_own_column(term, name): values for name, values in own.items()}
            if self.frame.transforms:  # which may read any coordinate
                columns |= {
                    f"{side}.{axis}": row for side, at in enumerate(term.sides(points)) for axis, row in zip(axes, at)
                }
        return columns

    def _of_terms(
        self,
        runs: Sequence[Run],
        group: Group,
        point_sets: Iterable[Hashable],
        points_of: Callable[[int], np.ndarray],
        weights: Callable[[Run, Term], Iterable[float]],
    ) -> Batch:
        def residuals(view: View, inputs: HeadInputs) -> list[Any]:
            def own(term: Term) -> list[Any]:
                def value(side: int, name: str) -> Any:
                    return view.value(side, _own_column(term, name))

                return term.residuals(scopes_of(self.formulation.problem, len(term.regions), view.derivative, value))

            return [residual for term in group.terms for residual in own(term)]

        def case(run: Run) -> Case:
            return Case.of(run.config, run.seed if group.first.rows else 0)

        def draw(index: int) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
            points = points_of(index)
            return group.first.sides(points), self._columns(group.terms, points, case(runs[index]))

        table = np.array([[weight for term in group.terms for weight in weights(run, term)] for run in runs])
        draws = list(zip(point_sets, map(case, runs)))
        return self.batch(
            runs, residuals, [term.needs for term in group.terms], group.first.regions, draws, draw, table
        )

    def batch(
        self,
        runs: Sequence[Run],
        head: Callable[[View, HeadInputs], list[Any]],
        needs: Iterable[Needs],
        regions: Sequence[str],
        draws: Sequence[Hashable],
        draw: Callable[[int], tuple[list[np.ndarray], Mapping[str, np.ndarray]]],
        weights: np.ndarray,
    ) -> Batch:
        """`draw` gives a run's points by side, and its columns. Runs with equal `draws` and constants share them."""
        frame, config = self.frame, runs[0].config
        first_runs: dict[tuple[Hashable, Any], int] = {}
        keys = [(key, Case.of(run.config).constants) for key, run in zip(draws, runs)]
        for index, key in enumerate(keys):
            first_runs.setdefault(key, index)
        drawn, position = list(map(draw, first_runs.values())), {key: index for index, key in enumerate(first_runs)}
        by_config = {id(run.config): run for run in runs}
        scalars = {key: run_scalars(frame, run.config, self.scaling(run)) for key, run in by_config.items()}
        return Batch(
            head=lambda inputs: head(View(frame, config, regions, inputs), inputs),
            streams=close_streams({orders for each in needs for *_, orders in each.derivatives}, len(frame.domain)),
            regions=tuple(map(list(frame.regions).index, regions)),
            inputs=np.array(
                [[network_inputs(frame, config, *side) for side in zip(regions, sides)] for sides, _ in drawn]
            ),
            columns={name: np.stack([columns[name] for _, columns in drawn]) for name in drawn[0][1]},
            constants={name: np.array([dict(key[1])[name] for key in first_runs]) for name, _ in keys[0][1]},
            draw=np.array([position[key] for key in keys]),
            scalars={name: np.array([scalars[id(run.config)][name] for run in runs]) for name in scalars[id(config)]},
            weights=weights,
        )


def _own_column(term: Term, name: str) -> str:
    """Terms that share points each have their own measurements."""
    return name + term.name if name.endswith(MEASURED) else name


def reference_of(formulation: Formulation, constants: Mapping[str, float]) -> Samples:
    reference = formulation.reference(constants)
    for name in formulation.scored:
        if not np.isfinite(reference.values.get(name, np.nan)).any():
            raise InputError(f"the exact {name} is not a number anywhere")
    return reference
