"""Applies the problem's own metrics to trained models, in the driver."""

import functools
import json
import math
import reprlib
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pinnsweep.errors import describe_failure
from pinnsweep.models.model import Model
from pinnsweep.problems.fingerprint.description import file_digest
from pinnsweep.problems.fingerprint.watching import files_read
from pinnsweep.problems.formulation import Case
from pinnsweep.search.sweep import Sweep
from pinnsweep.settings import Run
from pinnsweep.store.ledger import Ledger
from pinnsweep.store.scores import Scored

_SAVE_SECONDS = 10


class Trained(NamedTuple):
    run: Run
    epoch: int
    logged: Mapping[str, float]
    weights: np.ndarray | None = None  # if they are not the run's latest in the ledger


class MetricScorer:
    def __init__(self, sweep: Sweep, ledger: Ledger) -> None:
        self._outline, self._functions = sweep.formulation.outline, sweep.formulation.problem.metrics
        self._ledger, self._codes = ledger, sweep.metric_codes
        self._folders, self._are_unchanged = sweep.sources.folders, functools.cache(_are_unchanged)
        self._read: dict[str, dict[str, str]] = {name: {} for name in self._codes}  # so far: a metric may keep a cache
        self._tried: set[tuple[str, int]] = set()
        self.failures: dict[str, str] = {}  # by metric, the first. They are not stored, so the next `run` tries again

    def score(self, runs: Iterable[Trained], is_over: Callable[[], bool]) -> bool:
        """Only what the ledger lacks. Returns whether it got through them."""
        rows, saved = list[Scored](), time.monotonic()
        try:
            for trained in runs:
                run, epoch, logged, _ = trained
                stored = self._ledger.scores.find(run.key, epoch, logged, self._codes)
                missing = self._codes.keys() - {
                    name for name, each in stored.items() if self._are_unchanged(each.files)
                }
                if missing and (run.key, epoch) not in self._tried:
                    if is_over():
                        return False
                    self._tried.add((run.key, epoch))
                    values = {name: self._value(name, trained) for name in sorted(missing)}
                    place = run.key, epoch, logged["val_loss"]
                    rows += [
                        Scored(*place, self._codes[name], each, time.time(), json.dumps(self._read[name]))
                        for name, each in values.items()
                        if each is not None
                    ]
                if time.monotonic() > saved + _SAVE_SECONDS:
                    self._ledger.scores.append(rows)
                    rows, saved = [], time.monotonic()
        finally:
            self._ledger.scores.append(rows)
        return True

    def _value(self, name: str, trained: Trained) -> float | None:
        run, ledger = trained.run, self._ledger
        weights = ledger.segments.weights(run.key) if trained.weights is None else trained.weights
        scaling = ledger.scaling(ledger.plan, Case.of(run.config))
        assert scaling
        try:
            with files_read(self._folders) as read:
                value = _as_number(self._functions[name](Model(self._outline, dict(run.config), scaling, weights)))
            self._read[name] |= {str(path): file_digest(path) for path in read if str(path) not in self._read[name]}
            return value
        except (Exception, SystemExit) as error:
            self.failures.setdefault(
                name, f"the metric '{name}' failed, first on run {run.key}: {describe_failure(error)}"
            )
            return None


def _are_unchanged(files: str) -> bool:
    return all(Path(path).is_file() and file_digest(Path(path)) == own for path, own in json.loads(files).items())


def _as_number(value: Any) -> float:
    if value is None or isinstance(value, str) or math.prod(np.shape(value)) != 1 or np.iscomplexobj(value):
        raise TypeError(f"it must return one real number, but gave {reprlib.repr(value)}")
    return float(value.item() if hasattr(value, "item") else value)
