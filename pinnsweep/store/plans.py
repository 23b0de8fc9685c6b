"""The ledger's record of intent: the resolved sweep, and which stage asked for which run."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from pinnsweep.parts import MODULES
from pinnsweep.settings import Run
from pinnsweep.store.files import (
    Damaged,
    numbered,
    numbered_files,
    read_json,
    read_table,
    write_atomically,
    write_json,
    write_table,
)
from pinnsweep.store.keys import digest
from pinnsweep.store.record import SweepRecord

_COLUMNS = ("key", "config", "seed", "parent", "until", "variant")


@dataclass(frozen=True)
class Request:
    run: Run
    until: int  # the epoch that the stage wants it trained to
    variant: str = ""


class Graphs(dict[str, str]):
    """What each module of a plan computes, by its recipe. They are read when they are asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __missing__(self, recipe: str) -> str:
        if (text := read_json(self._path(recipe), _checked_graph)) is not None:
            return self.setdefault(recipe, text)
        raise KeyError(recipe) if json.loads(recipe)[0] in MODULES else Damaged(self._path(recipe))

    def keep(self, recipe: str, text: str) -> None:
        if read_json(self._path(recipe), _checked_graph) != text:
            write_json(self._path(recipe), {"recipe": recipe, "graph": text, "digest": digest(text)})

    def _path(self, recipe: str) -> Path:
        return self._folder / f"{digest(recipe)}.json"


def _checked_graph(stored: Mapping[str, str]) -> str | None:
    return stored["graph"] if digest(stored["graph"]) == stored["digest"] else None


class Plan:
    """One version of a sweep. A stage asks for runs in rounds, and waits for each round's results."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if (sweep := read_json(folder / "plan.json", SweepRecord.from_json)) is None:
            raise Damaged(folder / "plan.json")
        self.graphs = Graphs(folder / "networks")
        self.sweep = replace(sweep, outline=replace(sweep.outline, graphs=self.graphs))
        self.rounds: dict[str, list[list[Request]]] = {stage.name: [] for stage in sweep.stages}
        self.damaged: list[Path] = []
        self._last_file = 0
        self.refresh()

    @classmethod
    def create(cls, folder: Path, sweep: SweepRecord, sources: Mapping[str, bytes]) -> "Plan":
        files = {f"source/{name}": content for name, content in sources.items()}
        for name, content in (files | {"plan.json": json.dumps(sweep.as_json(), indent=1).encode()}).items():
            write_atomically(folder / name, lambda file, content=content: file.write(content))  # type: ignore[misc]
        return cls(folder)

    def runs(self) -> dict[str, Run]:
        return {each.run.key: each.run for rounds in self.rounds.values() for batch in rounds for each in batch}

    def refresh(self) -> bool:
        """Returns whether there was anything new."""
        new = [number for number in numbered_files(self.folder / "rounds") if number > self._last_file]
        for number in new:
            self._last_file = number
            try:
                self._read(numbered(self.folder / "rounds", number))
            except Damaged as error:
                self.damaged.append(error.path)
        return bool(new)

    def record(self, stage: str, position: int, requests: Sequence[Request]) -> None:
        """A round that differs from the recorded one replaces it, and the stage's later rounds with it."""
        if self.rounds[stage][position : position + 1] == [list(requests)]:
            return
        texts = {id(request.run.config): request.run.config for request in requests}
        encoded = {identity: json.dumps(config) for identity, config in texts.items()}
        columns = {
            "stage": [stage] * len(requests),
            "round": [position] * len(requests),
            "key": [request.run.key for request in requests],
            "config": [encoded[id(request.run.config)] for request in requests],
            "seed": [request.run.seed for request in requests],
            "parent": [request.run.parent for request in requests],
            "until": [request.until for request in requests],
            "variant": [request.variant for request in requests],
        }
        write_table(numbered(self.folder / "rounds", self._last_file + 1), pa.table(columns))
        self._last_file += 1
        self.rounds[stage][position:] = [list(requests)]

    def complete(self, stage: str) -> None:
        """Note that the stage has asked for all that it will."""
        if stage not in (done := self.completed()):
            write_json(self.folder / "completed.json", [*done, stage])

    def completed(self) -> list[str]:
        return read_json(self.folder / "completed.json", list) or []

    def _read(self, path: Path) -> None:
        columns = read_table(path, ("stage", "round", *_COLUMNS)).to_pydict()
        parse = functools.cache(json.loads)  # a config's seeds share one dict
        rows = zip(*(columns[name] for name in _COLUMNS))
        requests = [
            Request(Run(key, parse(config), *origin), until, variant) for key, config, *origin, until, variant in rows
        ]
        rounds, position = self.rounds.get(columns["stage"][0]), columns["round"][0]
        if rounds is None:  # it belongs to a plan that was deleted
            return
        if position <= len(rounds):
            rounds[position:] = [requests]
