"""The search for a config that meets a tolerance. Given the same estimates and times, it makes the same attempts."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pinnsweep.errors import InputError
from pinnsweep.models.base import network_for
from pinnsweep.models.estimate import ErrorEstimate
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.formulation import Formulation
from pinnsweep.search.findings import Findings
from pinnsweep.search.pace import Pace, bound_of, effort_of
from pinnsweep.search.refinements import EXACTING, exacting_start
from pinnsweep.search.remedies import groundwork, remedies
from pinnsweep.settings import AUTO, Config
from pinnsweep.training.limits import require_feasible

_MOST_PARAMETERS_FOR_BROYDEN = 5000  # its matrix then takes 200 MB
_MOST_BOLDNESS, _MOST_ATTEMPTS = 3, 100
_NARROW = 0.6  # of the tolerance
_HELPED = 0.7  # of the best error before it
_MUCH_LONGER, _FAR_LONGER = 1.5, 5


class Attempt(NamedTuple):
    remedy: str
    config: Config
    seconds: float = 0.0  # that it took, once it has been made
    reason: str = ""  # likewise, its run's


def default_finish(formulation: Formulation, config: Config) -> dict[str, str]:
    """For a run that is to be accurate, and not compared with others."""
    if config["scaling"] != AUTO:
        return {}
    is_small = network_for(formulation.outline, config).size <= _MOST_PARAMETERS_FOR_BROYDEN
    return {"finish": "broyden" if is_small else "lbfgs"}


def _repeats(config: Config, earlier: Config) -> bool:
    """An attempt whose length the time limit has set is worth repeating only if it can go much further."""
    if not (bound := bound_of(config)):
        return config == earlier
    is_alike = {**config, bound: 0} == {**earlier, bound: 0} and bound_of(earlier) == bound
    return is_alike and effort_of(config) < _MUCH_LONGER * effort_of(earlier)


class Attempts:
    """Each attempt applies one remedy to the best config so far."""

    def __init__(
        self, formulation: Formulation, first: Config, fixed: Collection[str], tolerance: float, memory: float
    ) -> None:
        """The settings that are `fixed` keep their values in the `first` config."""
        self._formulation, self._fixed, self._tolerance, self._memory = formulation, fixed, tolerance, memory
        self._nothing = ErrorEstimate.beyond_reach(formulation.outline.fields)
        start = exacting_start(Findings(formulation, first, self._nothing, Scaling(), tolerance))
        catalog = formulation.catalog
        is_tuned = any(  # by an earlier stage, whose winner is then tried as it is
            first[name] != own.default and catalog.concerns_training(name) and name not in (*fixed, "finish")
            for name, own in catalog.items()
        )
        self.first, self._tried = Attempt("first", first if is_tuned else self._changed(first, start)), list[Config]()
        self._best: tuple[Config, ErrorEstimate] | None = None
        self._failures: Counter[str] = Counter()
        self._was_solved = False  # before the last round
        self._first_chain: tuple[Config, ErrorEstimate] | None = None  # of windows
        self._pace = Pace(formulation)

    @property
    def _is_solved(self) -> bool:
        return self._best is not None and self._best[1].meets(self._tolerance)

    @property
    def is_done(self) -> bool:
        """An estimate is often off by half, so a narrow success gets one more round, unless its finish aimed there."""
        if not (self._best and self._is_solved):
            return False
        config, estimate = self._best
        return self._was_solved or bool(config.get("finish_error")) or estimate.meets(_NARROW * self._tolerance)

    def tell(self, outcomes: Collection[tuple[Attempt, ErrorEstimate | None]]) -> None:
        """Of one round. An attempt that was lost has no estimate."""
        before, self._was_solved = self._best, self._is_solved
        for attempt, estimate in outcomes:
            self._tried.append(attempt.config)
            if estimate:
                self._pace.note(attempt.config, attempt.seconds, attempt.reason, estimate.seconds)
            if estimate and attempt.remedy == "windows":
                self._first_chain = self._first_chain or (attempt.config, estimate)
            if estimate and (not self._best or estimate.badness < self._best[1].badness):
                self._best = attempt.config, estimate
            if not estimate or (before and not estimate.badness < (bool(before[1].doubt), _HELPED * before[1].worst)):
                self._failures[attempt.remedy] += 1

    def propose(self, count: int, scaling: Scaling, seconds: float = math.inf) -> list[Attempt]:
        """At most so many, and none if nothing is left to try. `scaling` is the pilot's.

        Those that should end within the `seconds` that are left go first.
        """
        if self.is_done or len(self._tried) >= _MOST_ATTEMPTS:
            return []
        proposed: list[Attempt] = []
        in_time = (
            each._replace(config=config)
            for each in self._candidates(scaling)
            if (config := self._pace.within(each.config, seconds, self._changed))
        )
        # One that is cut off can be resumed, but one that only the time limit bounds would never end.
        overlong = (each for each in self._candidates(scaling) if not self._is_free(bound_of(each.config), each.config))
        for attempt in itertools.chain(in_time, () if self._is_solved else overlong):
            earlier = (*self._tried, *(each.config for each in proposed))
            if any(_repeats(attempt.config, each) for each in earlier) or not self._fits(attempt.config):
                continue
            is_long = proposed and self._pace.flops(attempt.config) > _FAR_LONGER * self._pace.flops(proposed[0].config)
            if is_long and bound_of(attempt.config) and self._tolerance < EXACTING:
                break  # it would take the time that is left, before the quick one's result could be used
            proposed.append(attempt)
            if len(proposed) == count:
                break
        return proposed

    def _candidates(self, scaling: Scaling) -> Iterator[Attempt]:
        """A remedy that has not helped waits for the others, and comes back bolder."""
        found = self._findings(*self._best or (self.first.config, self._nothing), scaling)
        if found.is_lost and self._first_chain:
            # Where the dynamics amplify errors, windows are as lost as the rest until they are far more exact.
            yield from self._applied("windows", self._findings(*self._first_chain, scaling), 1)
        for boldness, name in itertools.product(range(1, 1 + _MOST_BOLDNESS), remedies(found)):
            if boldness > min(self._failures[name], _MOST_BOLDNESS - 1):
                yield from self._applied(name, found, boldness)

    def _findings(self, config: Config, estimate: ErrorEstimate, scaling: Scaling) -> Findings:
        found = Findings(self._formulation, config, estimate, scaling, self._tolerance)
        return dataclasses.replace(found, config=self._changed(config, groundwork(found)))

    def _applied(self, name: str, found: Findings, boldness: int) -> Iterator[Attempt]:
        changes = remedies(found)[name](found, boldness)
        if changes and self._is_free(next(iter(changes)), found.config):
            yield Attempt(name, self._changed(found.config, changes))

    def _is_free(self, name: str, config: Config) -> bool:
        catalog = self._formulation.catalog
        return name in catalog and name not in self._fixed and catalog.is_read(name, config["network"])

    def _changed(self, config: Config, changes: Config) -> Config:
        return {**config, **{name: value for name, value in changes.items() if self._is_free(name, config)}}

    def _fits(self, config: Config) -> bool:
        try:
            for name, value in config.items():
                if value is not None:
                    self._formulation.catalog[name].parse(value)
            require_feasible(self._formulation, config, self._memory)
        except InputError:
            return False
        return True
