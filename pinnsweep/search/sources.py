"""The files that a sweep's problem depends on: found by watching it, guarded while it runs, and copied to the store."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pinnsweep.errors import SweepError, located
from pinnsweep.problems.checks import require_sound_case
from pinnsweep.problems.fingerprint.description import Describer, Description
from pinnsweep.problems.fingerprint.watching import files_read
from pinnsweep.problems.formulation import Case, Constants, Formulation

_LARGEST_COPY = 2**26


class Sources:
    def __init__(self, folder: Path) -> None:
        """`folder` is the sweep's."""
        self.folders = [folder, Path.cwd()]  # the user's
        self.at_start: list[Path] = []  # code, and files that are read once
        self.when_called: list[Path] = []  # those that the problem's functions read; they travel to a cluster
        self._written: set[Path] = set()  # logs and caches, which change without any edit
        self._stamps: dict[Path, str] = {}

    @contextlib.contextmanager
    def watching(self, into: list[Path]) -> Iterator[None]:
        with files_read(self.folders, self._written) as read:
            yield
        into += read

    def describe(
        self, formulation: Formulation, describer: Describer, cases: Sequence[Case]
    ) -> dict[Constants, Description]:
        """Also checks each case, while nothing has started."""
        shared = [*self.at_start, *self.when_called, *self._kept_in_a_cache(formulation, cases[0])]
        named, descriptions = [path for path in describer.named_files if path not in self._written], {}
        for case in cases:
            with located(case.label):
                descriptions[case.constants] = describer.describe(case, shared, named)
                require_sound_case(formulation, case)
        found = [
            path for description in descriptions.values() for path in description.files if path not in self.at_start
        ]
        self.when_called = list(dict.fromkeys([*self.when_called, *named, *found]))
        self.at_start += describer.code_files
        self._stamps = {path: _stamp(path) for path in self.when_called if path not in self._written}
        return descriptions

    def require_unchanged(self) -> None:
        """What is trained after an edit would be stored under the key of the problem as it was."""
        if changed := [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]:
            raise SweepError(f"{changed[0]} changed while the sweep ran; run the same command again to go on")

    def copies(self, code: Sequence[Path]) -> dict[str, bytes]:
        """By their names in the store. `code` begins with the problem's own file, if it has one."""
        copies = {}
        for number, path in enumerate(dict.fromkeys([*code, *self.when_called, *self.at_start])):
            is_beside = code and path.is_relative_to(code[0].parent)
            name = f"problem/{path.relative_to(code[0].parent)}" if is_beside else f"data/{number}-{path.name}"
            if path.stat().st_size <= _LARGEST_COPY:
                copies[name] = path.read_bytes()
        return copies

    def _kept_in_a_cache(self, formulation: Formulation, case: Case) -> Iterable[Path]:
        """Those that are read the first time only. Later cases may use them unseen, so they count for all."""
        first: list[Path] = []
        second: list[Path] = []
        for read in (first, second):
            with located(case.label), self.watching(read):
                require_sound_case(formulation, case)
        self.when_called += [path for path in first if path in self.at_start]
        return [path for path in first if path not in second]


def _stamp(path: Path) -> str:
    return f"{path.stat().st_size} {path.stat().st_mtime_ns}" if path.exists() else "gone"
