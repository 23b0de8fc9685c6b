"""A sweep's folder `summary`. It is derived, so it counts only while it is whole and agrees with the ledger."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pinnsweep.problems.fingerprint.description import file_digest
from pinnsweep.store.files import read_json
from pinnsweep.store.keys import digest
from pinnsweep.store.ledger import Ledger, Result

_FOLDER, _INDEX = "summary", "summary.json"


def folder_of(ledger: Ledger) -> Path:
    return ledger.folder / _FOLDER


def stored_version(sweep_folder: Path) -> str | None:
    return read_json(sweep_folder / _FOLDER / _INDEX, lambda index: index["version"])


def awaits_figures(sweep_folder: Path) -> bool:
    return read_json(sweep_folder / _FOLDER / _INDEX, lambda index: index["has_figures"]) is False


def current_summary(ledger: Ledger) -> dict[str, Any] | None:
    def checked(index: dict[str, Any]) -> dict[str, Any] | None:
        is_whole = all(file_digest(folder_of(ledger) / name) == each for name, each in dict(index["files"]).items())
        return index if is_whole and index["version"] == _version(ledger, index["has_figures"]) else None

    return read_json(folder_of(ledger) / _INDEX, checked)


def remove_stale_summary(ledger: Ledger) -> None:
    """For the writer alone."""
    if not current_summary(ledger):
        for folder in (folder_of(ledger), *ledger.folder.glob(".summary-*")):
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def new_summary(ledger: Ledger, index: dict[str, Any]) -> Iterator[Path]:
    """Gives a folder to fill, which then takes the old one's place, with `index` as it is by then."""
    partial, replaced = ledger.folder / f".summary-{os.getpid()}.partial", stored_version(ledger.folder)
    try:
        yield partial
        paths = [path for path in partial.rglob("*") if path.is_file()]
        files = {path.relative_to(partial).as_posix(): file_digest(path) for path in paths}
        (partial / _INDEX).write_text(
            json.dumps(index | {"version": _version(ledger, index["has_figures"]), "files": files})
        )
        if stored_version(ledger.folder) == replaced:  # or the sweep was run again meanwhile, and this one is stale
            shutil.rmtree(folder_of(ledger), ignore_errors=True)
            partial.rename(folder_of(ledger))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _appraisals(result: Result) -> list[float]:
    return [*([result.estimate.worst] if result.estimate else []), *(each.value for each in result.scores.values())]


def _version(ledger: Ledger, has_figures: bool) -> str:
    results = [(each.run.key, each.status, each.epoch, each.seconds, *_appraisals(each)) for each in ledger.results()]
    return digest([ledger.plan.folder.name, results, has_figures])
