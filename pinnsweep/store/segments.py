"""The ledger's record of training: which stretch of which run was done, and what came of it."""

import contextlib
import functools
import json
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pinnsweep.executors.base import State
from pinnsweep.settings import Run
from pinnsweep.store.files import Damaged, numbered, numbered_files, read_table, write_table
from pinnsweep.training.pack import Segment

_METRIC, _STATE = "metric.", "state."
_MOST_UNINDEXED = 200


class Entry(NamedTuple):
    """A segment without its arrays."""

    file: int
    file_size: int
    row: int
    key: str
    start: int
    stop: int
    outcome: str
    reason: str
    device: str
    executor: str
    seconds: float
    written_at: float
    last: str  # the metrics at its last log point, as JSON


_STORED = Entry._fields[3:]


class History(NamedTuple):
    epochs: np.ndarray
    times: np.ndarray  # seconds since 1970
    metrics: dict[str, np.ndarray]


class SegmentLog:
    """`chains` gives each run's segments from epoch 0 without a gap; `failures` the runs whose last try failed.

    A probe is a run trained again up to an epoch that it had passed without logging; only its metrics count.
    index.parquet only saves opening every file; it is rebuilt if it is missing or damaged.
    """

    def __init__(self, folder: Path, verify: bool = False) -> None:
        """With `verify`, every file is read in full, so that no damage hides behind the index."""
        self._folder, self._states, self._index = folder / "segments", folder / "states", folder / "index.parquet"
        self.chains: dict[str, list[Entry]] = {}
        self.failures: dict[str, Entry] = {}
        self._probes: dict[tuple[str, int], Entry] = {}
        self.damaged: list[Path] = []
        self._entries: list[Entry] = []
        self._last_file = self._unindexed = 0
        self._paused: dict[int, set[str]] = {}  # by file, the runs that would continue from its state
        self._history_table = functools.lru_cache(32)(self._read_histories)
        self._weights_table = functools.lru_cache(2)(lambda path: read_table(path, ["dtype", "weights"]))
        self._indexed, self._verify = {} if verify else self._read_index(), verify
        self.refresh()
        self._verify = False

    def refresh(self) -> set[str]:
        """Take in the files written since the last look. Returns the runs that they concern."""
        known = len(self._entries)
        for number, size in numbered_files(self._folder).items():
            if number > self._last_file:
                indexed = self._indexed.get(number)
                self._admit(number, indexed if indexed and indexed[0].file_size == size else self._read(number, size))
        self._indexed = {}
        return {entry.key for entry in self._entries[known:]}

    def append(self, segments: Sequence[Segment], fingerprint: Callable[[Run], str]) -> None:
        number = self._last_file + 1
        if any(segment.outcome == "paused" for segment in segments):
            write_table(numbered(self._states, number), _state_table(segments))
        path = numbered(self._folder, number)
        write_table(path, _segment_table(segments, fingerprint))
        self._admit(number, self._read(number, path.stat().st_size))
        self.tidy(self._unindexed >= _MOST_UNINDEXED)

    def forget(self, keys: Iterable[str]) -> None:
        """Record that what these runs had reached is of no use."""
        self.append([Segment(Run(key, {}, 0), 0, 0, "lost") for key in keys], lambda _: "")

    def mend(self) -> None:
        """For the writer alone: set damaged files aside, and forget the runs whose saved state is damaged."""
        for path in self.damaged:
            path.replace(path.with_suffix(".damaged"))
        for number, keys in [item for item in self._paused.items() if item[1]]:
            try:
                read_table(numbered(self._states, number))
            except Damaged as error:
                self.damaged.append(error.path)
                self.forget(sorted(keys))
        self._index.unlink(missing_ok=True)
        self.tidy()

    def tidy(self, with_index: bool = True) -> None:
        """For the writer alone: drop the optimiser states that no run needs any more, and update the index."""
        for number in [number for number, keys in self._paused.items() if not keys]:
            numbered(self._states, number).unlink(missing_ok=True)
            del self._paused[number]
        if with_index and self._unindexed and self._entries:
            write_table(self._index, pa.table(dict(zip(Entry._fields, map(list, zip(*self._entries))))))
            self._unindexed = 0

    def metrics(self, key: str) -> dict[str, float]:
        """At the run's last log point."""
        return next((json.loads(entry.last) for entry in reversed(self.chains.get(key, [])) if entry.last), {})

    def metrics_at(self, key: str, epoch: int) -> dict[str, float] | None:
        for entry in self.chains.get(key, []):
            if entry.last and entry.stop == epoch and entry.outcome != "paused":
                return json.loads(entry.last)
            if entry.last and entry.start <= epoch <= entry.stop:
                history = self._history([entry])
                for position in np.flatnonzero(history.epochs == epoch):
                    return {name: float(values[position]) for name, values in history.metrics.items()}
        probe = self._probes.get((key, epoch))
        return json.loads(probe.last) if probe else None

    def history(self, key: str, after: int = -1) -> History:
        history = self._history([entry for entry in self.chains.get(key, []) if entry.stop > after and entry.last])
        later = history.epochs > after
        return History(history.epochs[later], history.times[later], {k: v[later] for k, v in history.metrics.items()})

    def histories(self, keys: Sequence[str]) -> list[History]:
        by_key = {key: self.history(key) for key in self.in_written_order(keys)}
        return [by_key[key] for key in keys]

    def in_written_order(self, keys: Iterable[str]) -> list[str]:
        """The order in which reading histories opens each file once."""
        return sorted(keys, key=lambda key: self.chains.get(key, [])[-1:])

    def weights(self, key: str) -> np.ndarray:
        entry = self.chains[key][-1]
        folder = self._states if entry.outcome == "paused" else self._folder
        return _array(self._weights_table(numbered(folder, entry.file)), "weights", entry.row)

    def state(self, keys: Sequence[str]) -> State:
        rows: dict[str, dict[str, np.ndarray]] = {}
        for number in {self.chains[key][-1].file for key in keys}:
            table = read_table(numbered(self._states, number))
            rows |= {key: _saved_state(table, tip.row) for key in keys if (tip := self.chains[key][-1]).file == number}
        shared = [name for name in rows[keys[0]] if all(name in row for row in rows.values())]
        arrays = {name: np.stack([rows[key][name] for key in keys]) for name in shared}
        return State(arrays.pop("weights"), arrays)

    def _admit(self, number: int, entries: list[Entry]) -> None:
        self._last_file = number
        self._entries += entries
        for entry in entries:
            chain = self.chains.get(entry.key, [])
            before = [earlier for earlier in chain if earlier.stop <= entry.start] if entry.start else []
            if entry.outcome == "failed":
                self.failures[entry.key] = entry
            elif entry.outcome == "probe":
                self._probes[entry.key, entry.stop] = entry
            elif entry.start == (before[-1].stop if before else 0):  # otherwise what led up to it is lost
                if chain:
                    self._paused.get(chain[-1].file, set()).discard(entry.key)
                if entry.outcome == "paused":
                    self._paused.setdefault(number, set()).add(entry.key)
                self.chains[entry.key] = [*before, entry]
                if entry.outcome == "lost":
                    del self.chains[entry.key]
                    self._probes = {at: probe for at, probe in self._probes.items() if probe.key != entry.key}
                self.failures.pop(entry.key, None)

    def _read(self, number: int, size: int) -> list[Entry]:
        self._unindexed += 1
        try:
            if self._verify:
                read_table(numbered(self._folder, number))
            columns = read_table(numbered(self._folder, number), _STORED).to_pydict().values()
        except Damaged as error:
            self.damaged.append(error.path)
            return []
        return [Entry(number, size, row, *values) for row, values in enumerate(zip(*columns))]

    def _read_index(self) -> dict[int, list[Entry]]:
        by_file: dict[int, list[Entry]] = {}
        with contextlib.suppress(Damaged):
            for values in zip(*read_table(self._index, Entry._fields).to_pydict().values()):
                by_file.setdefault(values[0], []).append(Entry._make(values))
        return by_file

    def _read_histories(self, number: int) -> dict[str, list[np.ndarray]]:
        table = read_table(numbered(self._folder, number), lambda name: name == "epochs" or name.startswith(_METRIC))
        columns = {name.removeprefix(_METRIC): table[name].combine_chunks() for name in table.column_names}
        return {name: np.split(each.values.to_numpy(), each.offsets.to_numpy()[1:-1]) for name, each in columns.items()}

    def _history(self, entries: list[Entry]) -> History:
        parts = [{name: rows[entry.row] for name, rows in self._history_table(entry.file).items()} for entry in entries]
        if not parts:
            return History(np.zeros(0, int), np.zeros(0), {})
        times = [
            entry.written_at - entry.seconds * (entry.stop - part["epochs"]) / max(1, entry.stop - entry.start)
            for entry, part in zip(entries, parts)
        ]
        # The weights that Adam's training chooses are not logged in a finish.
        names = dict.fromkeys(name for part in parts for name, values in part.items() if len(values))
        gaps = [np.full(len(part["epochs"]), np.nan) for part in parts]
        metrics = {
            name: np.concatenate([part[name] if len(part.get(name, ())) else gap for part, gap in zip(parts, gaps)])
            for name in names
        }
        return History(metrics.pop("epochs"), np.concatenate(times), metrics)


def _array(table: pa.Table, column: str, row: int) -> np.ndarray:
    return np.frombuffer(table[column][row].as_py(), table["dtype"][row].as_py())


def _saved_state(table: pa.Table, row: int) -> dict[str, np.ndarray]:
    columns = [name for name in table.column_names if name not in ("key", "dtype") and table[name][row].is_valid]
    arrays = {name.removeprefix(_STATE): _array(table, name, row) for name in columns}
    if "moments" in arrays:  # format 1
        arrays["mean"], arrays["variance"] = arrays.pop("moments").reshape(2, -1)
    return arrays


def _binary_columns(weights: list[np.ndarray | None], **others: list[np.ndarray | None]) -> dict[str, pa.Array]:
    columns = {
        name: pa.array([None if array is None else array.tobytes() for array in arrays], pa.large_binary())
        for name, arrays in {"weights": weights, **others}.items()
    }
    return {
        "dtype": pa.array([None if array is None else array.dtype.str for array in weights], pa.string()),
        **columns,
    }


def _state_table(segments: Sequence[Segment]) -> pa.Table:
    weights = [segment.weights if segment.outcome == "paused" else None for segment in segments]
    names = dict.fromkeys(name for segment in segments for name in segment.state)
    columns = _binary_columns(weights, **{_STATE + name: [each.state.get(name) for each in segments] for name in names})
    return pa.table({"key": [segment.run.key for segment in segments], **columns})


def _segment_table(segments: Sequence[Segment], fingerprint: Callable[[Run], str]) -> pa.Table:
    def last(segment: Segment) -> str:
        return json.dumps({name: values[-1] for name, values in segment.history.items()}) if segment.epochs else ""

    copied = ("start", "stop", "outcome", "reason", "device", "executor", "seconds")
    metrics = dict.fromkeys(name for segment in segments for name in segment.history)
    return pa.table(
        {
            "key": [segment.run.key for segment in segments],
            "seed": [segment.run.seed for segment in segments],
            "config": [json.dumps(segment.run.config) for segment in segments],
            "parent": [segment.run.parent for segment in segments],
            "fingerprint": [fingerprint(segment.run) for segment in segments],
            **{name: [getattr(segment, name) for segment in segments] for name in copied},
            "written_at": [time.time()] * len(segments),
            "last": [last(segment) for segment in segments],
            "epochs": pa.array([segment.epochs for segment in segments], pa.list_(pa.int64())),
            **{
                _METRIC + name: pa.array(
                    [segment.history.get(name, []) for segment in segments], pa.list_(pa.float64())
                )
                for name in metrics
            },
            **_binary_columns([None if segment.outcome == "paused" else segment.weights for segment in segments]),
        }
    )
