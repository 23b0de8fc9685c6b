"""What all search methods have in common."""

import abc
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pinnsweep.search import section
from pinnsweep.search.section import Section
from pinnsweep.search.space import Space, parse_space
from pinnsweep.settings import Catalog, Config
from pinnsweep.tracking.keys import keyed_runs
from pinnsweep.tracking.ledger import Ledger, Result
from pinnsweep.tracking.plans import Request

# A stage asks by yielding a round of requests, and is told their results in return.
Search = Generator[list[Request], list[Result], None]


@dataclass(frozen=True)
class Context:
    """What a stage takes from its sweep."""

    catalog: Catalog
    fingerprint: str
    objective: str
    settings: Config  # complete
    seeds: Sequence[int]
    fixed: Mapping[str, Any]  # from --set; these win over everything in the file
    seeds_are_fixed: bool


class Stage(abc.ABC):
    method: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]  # besides those that every stage has
    adaptive: ClassVar[bool] = False  # whether it asks more than once

    def __init__(self, name: str, fields: Section, context: Context) -> None:
        self.name, self.context = name, context
        self.own_settings = fields.get("settings", lambda value: section.settings(context.catalog, value), {})
        seeds = fields.get("seeds", section.seeds, context.seeds)
        self.seeds = context.seeds if context.seeds_are_fixed else seeds
        self.space: Space = {}

    @property
    @abc.abstractmethod
    def configs(self) -> int:
        """How many it will try, at most."""

    @abc.abstractmethod
    def search(self, ledger: Ledger) -> Search:
        """Given the same results it asks for the same runs, which is how a sweep resumes."""

    @property
    def runs(self) -> int:
        return self.configs * len(self.seeds)

    def workload(self) -> list[tuple[Config, float]]:
        """Typical configs, each with the number of steps that runs like it will take in all."""
        typical = [
            self.config({name: each.at((index + 0.5) / 8) for name, each in self.space.items()}) for index in range(8)
        ]
        return [(config, config["epochs"] * self.runs / len(typical)) for config in typical]

    def read_space(self, fields: Section) -> None:
        space = fields.get("space", lambda value: parse_space(self.context.catalog, value))
        self.space = {name: dimension for name, dimension in space.items() if name not in self.context.fixed}

    def config(self, chosen: Config) -> Config:
        return {**self.context.settings, **self.own_settings, **chosen, **self.context.fixed}

    def requests(self, configs: Iterable[Config]) -> list[Request]:
        context = self.context
        return [
            Request(run, config["epochs"])
            for config in configs
            for run in keyed_runs(context.fingerprint, context.catalog, config, self.seeds)
        ]

    def record(self) -> dict[str, Any]:
        """The stage, resolved, as the ledger keeps it."""
        space = {name: vars(dimension) for name, dimension in self.space.items()}
        seeds = list(self.seeds)
        return {"name": self.name, "method": self.method, "runs": self.runs, "seeds": seeds} | {
            "settings": self.own_settings,
            "space": space,
        }
