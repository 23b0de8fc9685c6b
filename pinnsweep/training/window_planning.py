"""How long and how wide `auto` windows are, so that they meet `window_error` within `window_passes`.

A pass is one training of one window, with the run's epochs and finish.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pinnsweep.models.windows import Link
from pinnsweep.settings import AUTO, Config

MOST_PASSES, _MOST_RETRIES = 3, 3  # for one try; for one window
_FIRST_SHARE, _SHORTEST_SHARE = 1 / 8, 1e-3  # of the whole time
_PROGRESS, _RETRY_PROGRESS = 0.6, 0.35  # a pass, or a retry, that leaves more of the error than this has not helped
_NEAR_MISS = 2  # times the allowed error: not worth a retry
_LOST, _SAFE = 0.1, 0.04  # errors: of a window that is far too long, and of one that may be followed by a longer one
_TRAPPED = 1000  # times the allowed error: the inherited weights have led into a local minimum
_WIDER, _WIDEST = 1.3, 2  # the second is a factor on the run's own width
# Shares of `window_passes` by which the effort may run ahead of the time that is covered: for digits, and for a rescue.
_LOAN, _LOAN_IF_LOST = 0.05, 0.3
_LEAST_LOAN = 4  # passes


@dataclass
class WindowPlan:
    """For the next window. A checkpoint keeps it."""

    length: float
    width: float
    floor: float = 0.0  # from the largest error that had to be accepted: a retry to get far under it would not pay
    spent: float = 0.0  # passes, at the run's own width
    error_per_residual: float = 0.0  # of the last window

    @classmethod
    def first(cls, config: Config, whole: float) -> "WindowPlan":
        return cls(whole * (_FIRST_SHARE if config["windows"] == AUTO else 1 / config["windows"]), config["width"])


class Try(NamedTuple):
    link: Link
    length: float
    error: float
    passes: float


class WindowPlanner:
    """For one window. It changes the plan after each try, and for the next window once it has `chosen` one."""

    def __init__(
        self, plan: WindowPlan, config: Config, whole: float, covered: float, cost: Callable[[int], float]
    ) -> None:
        """`whole` is the length of all of time, and `cost` that of a pass at some width, over that at the run's own."""
        self._plan, self._config, self._whole, self._covered, self._cost = plan, config, whole, covered, cost
        self._most = math.inf if (most := config.get("window_passes", AUTO)) == AUTO else most
        self._shortest, self._narrowest = _SHORTEST_SHARE * whole, config["width"]
        self.tries: list[Try] = []
        self.chosen: Link | None = None
        if not self._can_spare_a_pass(_LOAN_IF_LOST):
            plan.length = max(plan.length, self._affordable(plan.width))

    def start(self, before: Link | None) -> Link | None:
        """Whose weights the next try takes: the last try's, those of the window `before`, or none."""
        if not self.tries or (latest := self.tries[-1]).error >= _LOST:
            return before
        is_trapped = len(self.tries) == 1 and latest.error > _TRAPPED * self.allowed(latest.length)
        return None if is_trapped else latest.link

    def goal(self, length: float) -> float:
        """A window's share of `window_error`, at which its finish ends."""
        return self._config["window_error"] * math.sqrt(length / self._whole)

    def allowed(self, length: float) -> float:
        return max(self._plan.floor, self.goal(length))

    def wants_another_pass(self, errors: Sequence[float], length: float) -> bool:
        """With the error after each pass of this try."""
        *_, before, latest = math.inf, *errors
        is_hopeful = self.allowed(length) < latest < min(_PROGRESS * before, _LOST)
        return is_hopeful and len(errors) < MOST_PASSES and self._can_spare_a_pass(_LOAN)

    def tell(self, latest: Try) -> None:
        plan = self._plan
        self.tries.append(latest)
        plan.length = min(plan.length, latest.length)  # the last window may have been shorter
        if latest.error <= _NEAR_MISS * self.allowed(latest.length):
            self._choose(latest)
        elif not self._plan_a_retry(latest):
            # As at a singular corner, nothing has sufficed. The longest window that is about as good as any will do.
            best = next(each for each in self.tries if each.error <= 2 * min(own.error for own in self.tries))
            plan.length, plan.width = best.length, best.link.width
            if self._can_spare_a_pass(_LOAN):
                plan.floor = min(best.error, 1.0) / 2
            self._choose(best)

    def _plan_a_retry(self, latest: Try) -> bool:
        """A window that misses its error is halved; if that does not help, its network grows."""
        plan, sound = self._plan, [each for each in self.tries if each.error < _LOST]
        if latest.error >= _LOST and plan.length > self._shortest and self._can_spare_a_pass(_LOAN_IF_LOST):
            plan.length = max(plan.length / 3, self._shortest)
            return True
        if len(sound) > _MOST_RETRIES or not self._can_spare_a_pass(_LOAN):
            return False
        has_helped = len(self.tries) == 1 or latest.error < _RETRY_PROGRESS * self.tries[-2].error
        wider = min(plan.width * _WIDER, _WIDEST * self._narrowest)
        if not has_helped and wider > plan.width and self._affordable(wider) <= plan.length:
            plan.width = wider
        elif plan.length > self._shortest:
            plan.length = max(plan.length / 2, self._shortest)
        else:
            return False
        return True

    def _choose(self, chosen: Try) -> None:
        plan, allowed, self.chosen = self._plan, self.allowed(chosen.length), chosen.link
        if len(self.tries) == 1 and chosen.error < allowed / 10:
            plan.width = max(plan.width / _WIDER, self._narrowest)
        length = plan.length * (_growth(chosen, allowed) if len(self.tries) == 1 else 1)
        if not self._can_spare_a_pass(_LOAN):  # then the passes that are left decide, as far as is safe
            length = min(self._affordable(plan.width), plan.length * (2 if chosen.error < _SAFE else 1))
        elif plan.floor and self._most < math.inf:  # the goal has been missed, so passes are not worth saving
            length = min(length, self._affordable(plan.width))
        plan.length = max(length, self._shortest)

    def _can_spare_a_pass(self, loan: float) -> bool:
        loan = min(1.0, max(loan, _LEAST_LOAN / self._most))
        return self._plan.spent + 1 <= self._most * (loan + (1 - loan) * self._covered)

    def _affordable(self, width: float) -> float:
        """The length at which each of the windows to come would get one pass."""
        windows = (self._most - self._plan.spent) / self._cost(round(width))
        return (1 - self._covered) * self._whole / max(windows, 1)


def _growth(chosen: Try, allowed: float) -> float:
    """Of the next window's length. A window costs least for its length if it takes about one pass."""
    if chosen.error > allowed or chosen.passes > 2:
        return 0.8
    if chosen.passes > 1:
        return 1.0
    return 1.5 if chosen.passes < 0.5 or chosen.error < allowed / 2 else 1.2
