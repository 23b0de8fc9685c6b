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
from pinnsweep.models.windows import has_windows
from pinnsweep.optimisers.base import finish_steps, last_epoch
from pinnsweep.problems.formulation import Formulation
from pinnsweep.search.findings import Findings
from pinnsweep.search.refinements import exacting_start
from pinnsweep.search.remedies import groundwork, remedies
from pinnsweep.settings import AUTO, Config
from pinnsweep.training.cost import cost_of
from pinnsweep.training.limits import require_feasible

_MOST_PARAMETERS_FOR_BROYDEN = 5000  # its matrix then takes 200 MB
_MOST_BOLDNESS, _MOST_ATTEMPTS = 3, 100
_NARROW = 0.6  # of the tolerance
_HELPED = 0.7  # of the best error before it
_MARGIN, _SHORTEST = 1.2, 0.6  # on the time that an attempt is expected to take; of its finish
_FEWEST_STEPS = 50  # of a finish that ends when it meets the tolerance, and so may be cut to any length
_MUCH_LONGER, _FAR_LONGER = 1.5, 5
_ESTIMATES = 2  # for which time is set aside


class Attempt(NamedTuple):
    remedy: str
    config: Config
    seconds: float = 0.0  # that it took, once it has been made


def default_finish(formulation: Formulation, config: Config) -> dict[str, str]:
    """For a run that is to be accurate, and not compared with others."""
    if config["scaling"] != AUTO:
        return {}
    is_small = network_for(formulation.outline, config).size <= _MOST_PARAMETERS_FOR_BROYDEN
    return {"finish": "broyden" if is_small else "lbfgs"}


def _repeats(config: Config, earlier: Config) -> bool:
    """A finish whose length the time limit has set is worth repeating only if it can go much further."""
    if not config.get("finish_error"):
        return config == earlier
    is_alike = {**config, "finish_steps": 0} == {**earlier, "finish_steps": 0}
    return is_alike and finish_steps(config) < _MUCH_LONGER * finish_steps(earlier)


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
        self._seconds_per_flop = self._seconds_to_estimate = 0.0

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
            if estimate and not has_windows(attempt.config):
                self._time(attempt, estimate)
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
        in_time = filter(None, (self._within(each, seconds) for each in self._candidates(scaling)))
        # One that is cut off can be resumed, but a finish that only the time limit bounds would never end.
        overlong = (each for each in self._candidates(scaling) if not each.config.get("finish_error"))
        for attempt in itertools.chain(in_time, () if self._is_solved else overlong):
            earlier = (*self._tried, *(each.config for each in proposed))
            if any(_repeats(attempt.config, each) for each in earlier) or not self._fits(attempt.config):
                continue
            is_long = proposed and self._flops(attempt.config) > _FAR_LONGER * self._flops(proposed[0].config)
            if is_long and attempt.config.get("finish_error"):
                break  # it would take the time that is left, before the quick one's result could be used
            proposed.append(attempt)
            if len(proposed) == count:
                break
        return proposed

    def _time(self, attempt: Attempt, estimate: ErrorEstimate) -> None:
        pace = max(attempt.seconds - estimate.seconds, attempt.seconds / 2) / self._flops(attempt.config)
        may_have_ended_early = bool(attempt.config.get("finish_error"))
        self._seconds_per_flop = max(pace, self._seconds_per_flop) if may_have_ended_early else pace
        self._seconds_to_estimate = estimate.seconds

    def _within(self, attempt: Attempt, seconds: float) -> Attempt | None:
        """With a shorter finish, if that is what it takes. How long windows take cannot be foreseen."""
        config, seconds = attempt.config, seconds - _ESTIMATES * self._seconds_to_estimate
        needed = _MARGIN * self._seconds_per_flop * self._flops(config)
        if needed <= seconds or has_windows(config):
            return attempt
        before = _MARGIN * self._seconds_per_flop * self._flops(config, config["epochs"] or 1)
        share = (seconds - before) / (needed - before) if needed > before else 0
        shorter = self._changed(config, {"finish_steps": round(finish_steps(config) * share)})
        is_worthwhile = share > _SHORTEST or (config.get("finish_error") and finish_steps(shorter) >= _FEWEST_STEPS)
        return attempt._replace(config=shorter) if is_worthwhile and shorter != config else None

    def _flops(self, config: Config, epochs: int = 0) -> float:
        return cost_of(self._formulation, config).flops(0, epochs or last_epoch(config))

    def _candidates(self, scaling: Scaling) -> Iterator[Attempt]:
        """A remedy that has not helped waits for the others, and comes back bolder."""
        config, estimate = self._best or (self.first.config, self._nothing)
        found = Findings(self._formulation, config, estimate, scaling, self._tolerance)
        found = dataclasses.replace(found, config=self._changed(config, groundwork(found)))
        for boldness, (name, remedy) in itertools.product(range(1, 1 + _MOST_BOLDNESS), remedies(found).items()):
            changes = remedy(found, boldness) if boldness > min(self._failures[name], _MOST_BOLDNESS - 1) else {}
            if changes and self._is_free(next(iter(changes)), config):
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
