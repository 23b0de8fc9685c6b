"""What all search methods have in common."""

import abc
import functools
import itertools
import math
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from pinnsweep.errors import InputError, SweepError, located, unknown_name
from pinnsweep.models.estimate import DEFAULT_TOLERANCE, ERROR_ESTIMATE
from pinnsweep.models.modules.network import ModuleNetwork
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.parts import MODULES
from pinnsweep.problems.formulation import Case, Constants, Formulation
from pinnsweep.search import section
from pinnsweep.search.section import Section
from pinnsweep.search.space import Space, grid, grid_size, parse_space
from pinnsweep.settings import ARGUMENT, Catalog, Config, Run
from pinnsweep.store.folder import Store
from pinnsweep.store.keys import keyed_runs
from pinnsweep.store.ledger import Ledger, Result
from pinnsweep.store.plans import Request
from pinnsweep.store.ranking import rank_sweep
from pinnsweep.store.record import StageRecord, Trait

# A stage asks by yielding a round of requests, and is told their results in return.
Search = Generator[list[Request], list[Result], None]

_TYPICAL_CONFIGS, _MOST_CORNERS = 8, 2000
_RISKY = ("layers", "width", "unshared", "finish", "resample", "dtype", "unknowns", "windows")


@dataclass(frozen=True)
class Context:
    """What a stage takes from its sweep."""

    formulation: Formulation
    objective: str
    settings: Config  # complete
    seeds: Sequence[int]
    fixed: Mapping[str, Any]  # from --set; these win over everything in the file
    stated: Collection[str]  # the settings that the user gave, at the top of the file or with --set
    seeds_are_fixed: bool
    store: Store | None
    memory: float  # the most that one run may take
    tolerance: float = DEFAULT_TOLERANCE
    workers: int = 1  # how many runs can train at once, as far as is known
    sign: int = 1  # -1 if the objective is to be high
    fingerprints: dict[Constants, str] = field(default_factory=dict)  # filled in once the stages have named their cases

    @property
    def catalog(self) -> Catalog:
        return self.formulation.catalog

    def fingerprint(self, config: Config) -> str:
        return self.fingerprints[Case.of(config).constants]

    def signature(self, config: Config) -> str:
        """Of a user's module."""
        outline = self.formulation.outline
        return (
            ModuleNetwork.of(outline, config).signature
            if config["network"] in outline.modules.keys() - MODULES.keys()
            else ""
        )

    def runs(self, config: Config, seeds: Iterable[int], parent: str = "") -> list[Run]:
        return keyed_runs(self.fingerprint(config) + self.signature(config), self.catalog, config, seeds, parent)


class Load(NamedTuple):
    """A typical config of a stage, and how many runs are like it."""

    config: Config
    runs: float
    start: float
    stop: float


class Stage(abc.ABC):
    """What it derives from earlier stages is cached, or a long chain of them would take exponential time."""

    method: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]  # besides those that every stage has
    adaptive: ClassVar[bool] = False  # whether it asks more than once
    traits: ClassVar[tuple[Trait, ...]] = ()

    def __init__(self, name: str, fields: Section, context: Context, earlier: Sequence["Stage"]) -> None:
        self.name, self.context, self.earlier = name, context, earlier
        self.own_settings = fields.get("settings", lambda value: section.settings(context.catalog, value), {})
        seeds = fields.get("seeds", section.seeds, context.seeds)
        self.seeds = context.seeds if context.seeds_are_fixed else seeds
        self.deadline = math.inf  # by the monotonic clock; the driver sets it
        self.space: Space = {}
        self.options: dict[str, Any] = {}
        self.parent: Stage | None = None
        self.imported: dict[str, Any] = {}  # what another sweep's search chose
        fields.get("from", self._read_origin, None)
        self.read(fields)

    @abc.abstractmethod
    def read(self, fields: Section) -> None:
        """Take in the method's own keys."""

    @property
    @abc.abstractmethod
    def configs(self) -> int:
        """How many it will try from each starting point, at most."""

    @abc.abstractmethod
    def search(self, ledger: Ledger) -> Search:
        """Given the same results it asks for the same runs, which is how a sweep resumes."""

    def suffice(self, requests: Sequence[Request], results: Sequence[Result]) -> bool:
        """Whether these results, of some of a round's requests, make the others needless."""
        return False

    @property
    def needs_estimates(self) -> bool:
        """Of every run, and not only of the leading ones."""
        return Trait.ATTEMPTS in self.traits or self.context.objective.startswith(ERROR_ESTIMATE)

    @property
    def sources(self) -> Sequence["Stage"]:
        """The stages whose winners it starts from."""
        return [self.parent] if self.parent else []

    @functools.cached_property
    def starts(self) -> int:
        cases = {case: None for stage in self.sources for case in stage.constants}
        return max([1, len(cases), *(stage.cases for stage in self.sources)])

    @property
    def runs(self) -> int:
        return self.starts * self.configs * len(self.seeds)

    @functools.cached_property
    def cases(self) -> int:
        cases = self.starts
        for name in self.space.keys() & set(self.context.catalog.case_names()):
            cases *= len(self.space[name].choices) or self.configs
        return min(cases, self.starts * self.configs)

    @functools.cached_property
    def searched(self) -> list[str]:
        """The settings whose values a search chose: these are what `from` carries over."""
        return list(
            dict.fromkeys([*self.imported, *(name for each in self.sources for name in each.searched), *self.space])
        )

    @property
    def needs_results(self) -> bool:
        return self.adaptive or bool(self.sources)

    @functools.cached_property
    def constants(self) -> list[Constants]:
        """Every set of the problem's constants that it may train on. No result is needed to know them."""
        earlier = dict.fromkeys(constants for stage in self.sources for constants in stage.constants)
        starts = [{f"const.{name}": value for name, value in constants} for constants in earlier] or [{}]
        choices = self.choices_of([name for name in self.space if name.startswith("const.")])
        return list(dict.fromkeys(Case.of(self.config(start, each)).constants for start in starts for each in choices))

    def choices_of(self, names: Sequence[str]) -> list[dict[str, Any]]:
        return grid({name: self.space[name] for name in names})

    def typical_choices(self) -> list[Config]:
        fractions = ((index + 0.5) / _TYPICAL_CONFIGS for index in range(_TYPICAL_CONFIGS))
        return [{name: each.at(fraction) for name, each in self.space.items()} for fraction in fractions]

    def typical_configs(self) -> list[Config]:
        start = self.imported
        if self.parent:
            winner = self.parent.typical_configs()[-1]
            start = {name: winner[name] for name in self.parent.searched}
        return [self.config(start, chosen) for chosen in self.typical_choices()]

    def extreme_configs(self) -> Iterable[Config]:
        """The costliest ones, and every combination of the settings that can make a config impossible."""
        ends = {name: each.ends() for name, each in self.space.items()}
        largest = {name: max(ends[name]) for name in ends if name == "epochs" or name.startswith("points_")}
        risky = {name: ends[name] for name in ends if name in _RISKY or name.startswith(("guess.", "ease.", "network"))}
        corners = itertools.islice(itertools.product(*risky.values()), _MOST_CORNERS)
        typical = self.typical_configs()
        return itertools.chain(typical, ({**typical[0], **largest, **dict(zip(risky, corner))} for corner in corners))

    def workload(self) -> list[Load]:
        typical = self.typical_configs()
        return [Load(config, self.runs / len(typical), *self.mean_stretch(config)) for config in typical]

    def mean_stretch(self, config: Config) -> tuple[float, float]:
        """The epochs from and to which its runs are trained, on average."""
        return 0, last_epoch(config)

    def case_space(self) -> Space:
        """The dimensions that change the problem. A method that compares results needs them to be choices."""
        cases = {name: each for name, each in self.space.items() if self.context.catalog[name].case}
        grid_size(cases)
        return cases

    def read_space(self, fields: Section) -> None:
        space = fields.get("space", lambda value: parse_space(self.context.catalog, value))
        self.space = {name: dimension for name, dimension in space.items() if name not in self.context.fixed}

    def read_option(self, fields: Section, key: str, *arguments: Any) -> Any:
        self.options[key] = fields.get(key, *arguments)
        return self.options[key]

    def starting_points(self, ledger: Ledger) -> list[Config]:
        """What `from` carries over, for each case."""
        if self.parent is None:
            return [self.imported]
        names = [*self.parent.searched, *self.context.catalog.case_names()]
        return [{name: config[name] for name in names} for config in self.winners(ledger, [self.parent], 1)]

    def winners(self, ledger: Ledger, stages: Iterable["Stage"], top: int) -> list[Config]:
        configs: list[Config] = []
        for case in rank_sweep(ledger, [stage.name for stage in stages], as_asked=True):
            # A polished run may have the config of another row.
            distinct = {tuple(score.config.items()): score.config for score in case if score.values}
            configs += itertools.islice(distinct.values(), top)
        if not configs:
            raise SweepError(f"the stage '{self.name}' has nothing to start from: every earlier run was lost")
        return configs

    def config(self, start: Config, chosen: Config) -> Config:
        context = self.context
        return context.catalog.resolved({**context.settings, **start, **self.own_settings, **chosen, **context.fixed})

    def requests(self, configs: Iterable[Config], variant: str = "") -> list[Request]:
        runs = (run for config in configs for run in self.context.runs(config, self.seeds))
        return list({run.key: Request(run, last_epoch(run.config), variant) for run in runs}.values())

    def record(self) -> StageRecord:
        return StageRecord(
            name=self.name,
            method=self.method,
            traits=self.traits,
            runs=self.runs,
            seeds=list(self.seeds),
            origin=self.parent.name if self.parent else self.imported,
            settings=self.own_settings,
            space={name: vars(dimension) for name, dimension in self.space.items()},
            searched=self.searched,
            options=self.options,
        )

    def _read_origin(self, value: Any) -> None:
        name, store = section.text(value), self.context.store
        stages, sweeps = {stage.name: stage for stage in self.earlier}, store.names() if store else []
        if name in stages:
            self.parent = stages[name]
        elif store and name in sweeps:
            with located(f"the sweep '{name}'"):
                self.imported = self._winner_of(store.read(name))
        else:
            raise unknown_name("earlier stage or stored sweep", name, [*stages, *sweeps])

    def _winner_of(self, ledger: Ledger) -> dict[str, Any]:
        catalog, stages = self.context.catalog, ledger.plan.sweep.stages
        if len(ledger.plan.completed()) < len(stages):
            raise InputError("it has not finished; run it first")
        winners = [case[0].config for case in rank_sweep(ledger) if case[0].values]
        if len(winners) > 1:
            own = self.config({}, {})
            winners = [
                each for each in winners if all(each.get(name, own[name]) == own[name] for name in catalog.case_names())
            ]
        if len(winners) != 1:
            raise InputError("it has no single winner for this sweep's constants")
        searched = [name for stage in stages for name in stage.searched]
        lacks_arguments = any(name.startswith(ARGUMENT) and name not in catalog for name in searched)
        chosen = {name: winners[0][name] for name in searched if name in catalog and not catalog[name].case}
        if chosen.get("network", "mlp") not in catalog["network"].choices or (
            lacks_arguments and winners[0]["network"] != "mlp"
        ):
            raise InputError(f"its winner has the network {winners[0]['network']}; name that in `settings` too")
        if not chosen:
            raise InputError("it searched none of this problem's settings")
        return chosen
