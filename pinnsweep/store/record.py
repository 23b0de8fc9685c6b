"""A sweep, resolved, as `plan.json` keeps it."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pinnsweep.models.estimate import DEFAULT_TOLERANCE
from pinnsweep.problems.formulation import Case, Constants
from pinnsweep.problems.outline import Outline
from pinnsweep.settings import Config

DIRECTIONS = {"minimise": 1, "maximise": -1, "minimize": 1, "maximize": -1}  # a search lowers the objective times this


class Trait(enum.StrEnum):
    """What tables and figures must know of a stage. They never ask for its method."""

    EVERY_COMBINATION = "every combination"  # of its space is trained in full
    FRESH_SEEDS = "fresh seeds"  # by which earlier configs are judged again
    VARIANTS = "variants"  # which are named, the first being the baseline
    GENERATIONS = "generations"  # of forward runs, whose fittest gives the unknowns
    ATTEMPTS = "attempts"  # to meet the tolerance, each named after its remedy and given an error estimate


_TRAITS_IN_FORMAT_1 = {
    "grid": [Trait.EVERY_COMBINATION],
    "replicate": [Trait.FRESH_SEEDS],
    "compare": [Trait.VARIANTS],
    "genetic": [Trait.GENERATIONS],
}


@dataclass(frozen=True)
class StageRecord:
    name: str
    method: str
    traits: Sequence[Trait]
    runs: int  # at most
    seeds: Sequence[int]
    origin: str | Config  # the stage that it starts from, or what it takes over from another sweep
    settings: Config
    space: Mapping[str, Mapping[str, Any]]
    searched: Sequence[str]
    options: Mapping[str, Any]  # the method's own keys

    def as_json(self) -> dict[str, Any]:
        common = {"from" if name == "origin" else name: value for name, value in vars(self).items()}
        return {name: value for name, value in common.items() if name != "options"} | dict(self.options)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "StageRecord":
        options = dict(stored)
        traits = list(map(Trait, options.pop("traits", _TRAITS_IN_FORMAT_1.get(stored["method"], []))))
        common = {
            name: options.pop(name) for name in ("name", "method", "runs", "seeds", "settings", "space", "searched")
        }
        return cls(**common, traits=traits, origin=options.pop("from"), options=options)


@dataclass(frozen=True)
class SweepRecord:
    name: str
    problem: str
    fingerprint: str  # of its first case
    other_fingerprints: Mapping[Constants, str]  # of the cases in which it differs
    outline: Outline
    truth: Mapping[str, float]
    observations: str | None  # "measured" or "synthetic"
    objective: str
    metrics: Sequence[str]
    cases: Sequence[str]  # the settings that change the problem
    settings: Config
    fixed: Config
    stages: Sequence[StageRecord]
    versions: Mapping[str, str | None]
    tolerance: float = DEFAULT_TOLERANCE
    ranks_by_estimate: bool = False  # whether that decides among the runs that have one, and not the objective
    direction: str = "minimise"
    own_metrics: Mapping[str, str] = field(default_factory=dict)  # the problem's, each with a digest of its code
    modules: str = ""  # a digest of the networks that are modules: an edit makes a new plan, with new graphs
    unread: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by network, the settings that it ignores
    description: str = ""
    statement: Sequence[Mapping[str, Any]] = ()  # the equations and conditions, for a report
    defaults: Config = field(default_factory=dict)

    @property
    def sign(self) -> int:
        return DIRECTIONS[self.direction]

    def fingerprint_of(self, case: Case) -> str:
        return self.other_fingerprints.get(case.constants, self.fingerprint)

    def as_json(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name not in ("outline", "other_fingerprints")}
        return plain | {
            "frame": self.outline.record(),
            "fingerprints": [[dict(constants), own] for constants, own in self.other_fingerprints.items()],
            "stages": [stage.as_json() for stage in self.stages],
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "SweepRecord":
        others = {tuple(constants.items()): own for constants, own in dict(stored).get("fingerprints", ())}
        stages = list(map(StageRecord.from_json, stored["stages"]))
        parsed = {"other_fingerprints": others, "outline": Outline.from_record(stored["frame"]), "stages": stages}
        return cls(**{name: value for name, value in {**stored, **parsed}.items() if name in cls.__dataclass_fields__})
