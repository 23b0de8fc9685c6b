"""Terms with the same place and count share their points, and one pass through the network."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from pinnsweep.models.streams import Stream, close_streams
from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.terms import Term
from pinnsweep.settings import Config


@dataclass(frozen=True)
class Group:
    terms: tuple[Term, ...]
    count: int  # of points

    @property
    def first(self) -> Term:
        return self.terms[0]

    @property
    def rows(self) -> int:
        """The residuals that each component has."""
        return self.first.integral.rows if self.first.integral else self.count

    @property
    def components(self) -> list[Term]:
        """The term that each belongs to."""
        return [term for term in self.terms for _ in term.needs.components]

    def streams(self, dimensions: int) -> tuple[Stream, ...]:
        return close_streams({orders for term in self.terms for *_, orders in term.needs.derivatives}, dimensions)


def groups_of(terms: Iterable[Term], count: Callable[[Term], int]) -> list[Group]:
    groups: dict[Hashable, list[Term]] = {}
    for term in terms:
        groups.setdefault((term.place, term.regions, term.shift, term.rows, term.integral, count(term)), []).append(
            term
        )
    return [Group(tuple(shared), count(shared[0])) for shared in groups.values()]


def training_groups(formulation: Formulation, config: Config) -> list[Group]:
    def count(term: Term) -> int:
        if term.integral:
            return term.integral.rounded(config[f"points_{term.name}"])
        if _repeats_exactly(formulation, config, term):
            return 1
        return config[f"points_{term.name}"] if term.is_sampled else term.fixed_count

    return groups_of([*formulation.terms, *formulation.priors], count)


def _repeats_exactly(formulation: Formulation, config: Config, term: Term) -> bool:
    """An embedded network meets such a joint whatever its weights, so more points would only cost time."""
    if term.kind != "periodic" or config.get("embed") != "periodic" or formulation.outline.transforms:
        return False
    (coordinate,) = (name for name, step in zip(formulation.outline.domain, term.shift) if step)
    return coordinate in formulation.outline.periodic and not term.needs.values
