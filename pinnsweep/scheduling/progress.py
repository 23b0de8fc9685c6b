"""The progress bar and the notes around it, on stderr."""

import math
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager

from tqdm import tqdm

from pinnsweep.waiting import announced


class Display:
    def __init__(self, name: str, objective: str, runs: int, shown: bool, sign: int = 1) -> None:
        self._sign = sign
        self._name, self._objective, self._shown = name, objective, shown
        self.runs, self.runs_done, self._best = runs, 0, math.inf
        self._bar: tqdm | None = None
        self._stage, self._done = "", 0.0
        self._noted: set[str] = set()

    def note(self, message: str) -> None:
        """Each message is shown once."""
        if self._shown and message not in self._noted:
            self._noted.add(message)
            tqdm.write(message, file=sys.stderr)

    def step(self, label: str) -> AbstractContextManager[None]:
        return announced(label, self._shown)

    def expect(self, stage: str, work_left: float) -> None:
        self._stage, self._total = stage, self._done + work_left
        if self._bar is not None:
            self._bar.total = self._total

    def observe(self, values: Iterable[float]) -> None:
        self._best = min([self._best, *(self._sign * value for value in values if math.isfinite(value))])

    def advance(self, work: float) -> None:
        if self._bar is None:  # made late, so that starting the workers does not count in the ETA
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, ETA {remaining}{postfix}"
            pause = 0.1 if sys.stderr.isatty() else 5
            self._bar = tqdm(
                desc=f"{self._name}/{self._stage}",
                total=self._total,
                bar_format=layout,
                disable=not self._shown,
                mininterval=pause,
                miniters=0,
                smoothing=0,
            )
        work = min(work, self._total - self._done)
        self._done += work
        best = f", best {self._objective} {self._sign * self._best:.3g}" if math.isfinite(self._best) else ""
        self._bar.set_description_str(f"{self._name}/{self._stage}", refresh=False)
        self._bar.set_postfix_str(f"{self.runs_done}/{self.runs} runs{best}", refresh=False)
        self._bar.update(work)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
