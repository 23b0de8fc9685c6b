"""For each set of constants, the versions of the problem that a sweep has had."""

from pathlib import Path
from typing import Any, NamedTuple

from pinnsweep.problems.fingerprint.description import Description, FileVersion
from pinnsweep.problems.formulation import Case
from pinnsweep.store.files import read_json, write_json
from pinnsweep.store.keys import digest


class Version(NamedTuple):
    fingerprint: str
    structure: str
    sums: list[list[float]]
    files: list[FileVersion]


def _parsed(stored: dict[str, Any]) -> Version:
    return Version(**stored)._replace(files=[FileVersion(*each) for each in stored["files"]])


class Fingerprints:
    def __init__(self, sweep_folder: Path) -> None:
        self._folder = sweep_folder / "fingerprints"

    def read(self, case: Case) -> list[Version]:
        return read_json(self._file(case), lambda versions: list(map(_parsed, versions))) or []

    def keep(self, case: Case, fingerprint: str, description: Description) -> None:
        """A known version takes on the files that it has come to read, so that an edit to one of them shows too."""
        known = {version.fingerprint: version for version in self.read(case)}
        new = Version(
            fingerprint, description.structure, list(map(list, description.sums)), [*description.files.values()]
        )
        if old := known.get(fingerprint):
            digests = {each.digest for each in old.files}
            new = old._replace(files=[*old.files, *(each for each in description.opened if each.digest not in digests)])
        if new != old:
            write_json(self._file(case), [version._asdict() for version in (known | {fingerprint: new}).values()])

    def _file(self, case: Case) -> Path:
        return self._folder / f"{digest(dict(case.constants))}.json"
