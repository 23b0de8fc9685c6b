"""How long an attempt will take, judged by those before it, and how to make it fit the time that is left."""

from collections import defaultdict
from collections.abc import Callable

from pinnsweep.models.windows import has_windows
from pinnsweep.optimisers.base import finish_steps
from pinnsweep.problems.formulation import Formulation
from pinnsweep.search.findings import Changes
from pinnsweep.settings import AUTO, Config
from pinnsweep.training.cost import cost_of
from pinnsweep.training.goal import share_used

_MARGIN, _SHORTEST = 1.2, 0.6  # on the time that an attempt is expected to take; of its finish
_FEWEST = {"finish_steps": 50, "window_passes": 8}  # for an attempt that may be cut to any length
_UNTIMED_PASSES = 40  # while nothing has been timed
_ESTIMATES = 2  # for which time is set aside
# On the pace of a single network, for the checks and the estimate of each window. They count for more in a volume.
_IN_WINDOWS, _IN_WINDOWS_OF_A_VOLUME = 1.25, 1.7


def bound_of(config: Config) -> str:
    """The setting that only bounds an attempt which ends once it has met its error. Any other attempt has none."""
    if config.get("windows") == AUTO:
        return "" if config.get("window_passes", AUTO) == AUTO else "window_passes"
    return "finish_steps" if config.get("finish_error") else ""


def effort_of(config: Config) -> int:
    return config["window_passes"] if bound_of(config) == "window_passes" else finish_steps(config)


class Pace:
    def __init__(self, formulation: Formulation) -> None:
        self._formulation, self._seconds_to_estimate = formulation, 0.0
        self._seconds, self._flops = defaultdict[bool, float](float), defaultdict[bool, float](float)

    def flops(self, config: Config, share: float = 1.0) -> float:
        """With only that share of its passes, or else of its finish."""
        cost, epochs, steps = cost_of(self._formulation, config), config["epochs"], finish_steps(config)
        if bound_of(config) == "window_passes":
            return share * cost.flops(0, epochs + steps)
        return cost.flops(0, epochs + share * steps)

    def note(self, config: Config, seconds: float, reason: str, seconds_to_estimate: float) -> None:
        """Of an attempt that has been made. A chain's estimate grows with it, and so is part of its pace."""
        if not (is_chain := has_windows(config)):
            seconds, self._seconds_to_estimate = max(seconds - seconds_to_estimate, seconds / 2), seconds_to_estimate
        if not is_chain or bound_of(config) == "window_passes":
            self._seconds[is_chain] += seconds
            self._flops[is_chain] += self.flops(config, share_used(reason))

    def within(self, config: Config, seconds: float, changed: Callable[[Config, Changes], Config]) -> Config | None:
        """With less effort, if that is what it takes. `changed` leaves alone what the user has fixed."""
        bound, pace = bound_of(config), self._seconds_per_flop(False)
        if bound == "window_passes":
            factor = _IN_WINDOWS if len(self._formulation.outline.domain) < 3 else _IN_WINDOWS_OF_A_VOLUME
            if not (pace := self._seconds_per_flop(True) or factor * pace):
                return changed(config, {bound: min(config[bound], _UNTIMED_PASSES)})
        elif has_windows(config):
            return config  # how long these take cannot be foreseen
        seconds -= _ESTIMATES * self._seconds_to_estimate
        before, needed = (_MARGIN * pace * self.flops(config, share) for share in (0, 1))
        if needed <= seconds:
            return config
        share = (seconds - before) / (needed - before) if needed > before else 0
        effort = round(effort_of(config) * share)
        shorter = changed(config, {bound or "finish_steps": effort})
        is_worthwhile = effort >= _FEWEST[bound] if bound else share > _SHORTEST
        return shorter if is_worthwhile and shorter != config else None

    def _seconds_per_flop(self, of_chains: bool) -> float:
        """0 until one has been made."""
        return self._seconds[of_chains] / (self._flops[of_chains] or 1.0)
