"""The methods that know all their configs in advance."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from pinnsweep.errors import InputError, located
from pinnsweep.search import section
from pinnsweep.search.attempts import default_finish
from pinnsweep.search.section import Section
from pinnsweep.search.space import distinct_points, grid, grid_size, sample
from pinnsweep.search.stages.base import Search, Stage
from pinnsweep.settings import Config
from pinnsweep.store.ledger import Ledger
from pinnsweep.store.record import Trait


class Grid(Stage):
    method = "grid"
    keys: ClassVar[tuple[str, ...]] = ("space",)
    traits: ClassVar[tuple[Trait, ...]] = (Trait.EVERY_COMBINATION,)

    def read(self, fields: Section) -> None:
        self.read_space(fields)

    @property
    def configs(self) -> int:
        return grid_size(self.space)

    def choices(self) -> list[dict[str, Any]]:
        return grid(self.space)

    def candidates(self, ledger: Ledger) -> list[Config]:
        return [self.config(start, chosen) for start in self.starting_points(ledger) for chosen in self.choices()]

    def search(self, ledger: Ledger) -> Search:
        yield self.requests(self.candidates(ledger))


class Single(Grid):
    """For a sweep that fixes how to train, and has no stages. With nothing to search, it spends time on accuracy."""

    def read(self, fields: Section) -> None:
        if "finish" not in self.context.stated:
            self.own_settings = default_finish(self.context.formulation, self.config(self.imported, {}))


class Random(Grid):
    method, keys, traits = "random", ("space", "calls", "search_seed"), ()

    def read(self, fields: Section) -> None:
        self.read_space(fields)
        self.read_option(fields, "calls", section.count)
        self.read_option(fields, "search_seed", section.seed, 0)

    @property
    def configs(self) -> int:
        return min(self.options["calls"], distinct_points(self.space))

    def choices(self) -> list[dict[str, Any]]:
        return sample(self.space, self.options["calls"], self.options["search_seed"])

    def choices_of(self, names: Sequence[str]) -> list[dict[str, Any]]:
        return [{name: chosen[name] for name in names} for chosen in self.choices()] if names else [{}]


class Compare(Stage):
    """Named variants on the same seeds. The first is the baseline."""

    method, keys, traits = "compare", ("variants",), (Trait.VARIANTS,)

    def read(self, fields: Section) -> None:
        self._variants: dict[str, Config] = self.read_option(fields, "variants", self._parse_variants)

    def _parse_variants(self, value: Any) -> dict[str, Config]:
        variants: dict[str, Config] = {}
        for name, settings in section.mapping(value).items():
            with located(name):
                variants[section.text(name)] = parsed = section.settings(self.context.catalog, settings)
                for key in parsed:
                    if self.context.catalog[key].case or not self.context.catalog[key].keyed:
                        raise InputError(f"'{key}' is no part of the method; put it in the stage's `settings`")
        if len(variants) < 2:
            raise InputError("give at least two, as in {vanilla: {}, scaled: {w_u: 1e-2}}")
        return variants

    @property
    def configs(self) -> int:
        return len(self._variants)

    @functools.cached_property
    def searched(self) -> list[str]:
        return list(dict.fromkeys([*super().searched, *(name for each in self._variants.values() for name in each)]))

    def typical_choices(self) -> list[Config]:
        return list(self._variants.values())

    def search(self, ledger: Ledger) -> Search:
        starts = self.starting_points(ledger)
        yield [
            request
            for name, settings in self._variants.items()
            for request in self.requests((self.config(start, settings) for start in starts), name)
        ]
