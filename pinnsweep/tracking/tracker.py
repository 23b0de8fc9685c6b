"""The little that the copy asks of MLflow. Its own client does this, and so do our statements on a store's database."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol


class Point(NamedTuple):
    metric: str
    value: float
    milliseconds: int  # since 1970
    step: int


class LoggedExperiment(NamedTuple):
    id: str
    tags: Mapping[str, str]
    is_deleted: bool


class LoggedRun(NamedTuple):
    id: str
    status: str
    tags: Mapping[str, str]
    is_deleted: bool = False
    loss: float = math.nan  # its last


class Tracker(Protocol):
    def find_experiment(self, name: str) -> LoggedExperiment | None: ...

    def create_experiment(self, name: str, artifacts: str | None, tags: Mapping[str, str]) -> None: ...

    def restore_experiment(self, experiment: str) -> None: ...

    def tag_experiment(self, experiment: str, key: str, value: str) -> None: ...

    def runs(self, experiment: str, tag: str) -> Iterable[LoggedRun]:
        """Those that have this tag, deleted ones too."""

    def create_run(self, experiment: str, name: str, milliseconds: int, tags: Mapping[str, str]) -> str: ...

    def log(self, run: str, points: Sequence[Point], params: Mapping[str, str], tags: Mapping[str, str]) -> None:
        """The tags come last. A point that it has is not logged twice, and a param that it has stays as it is."""

    def end_run(self, run: str, status: str, milliseconds: int) -> None: ...

    def delete_run(self, run: str) -> None: ...

    def upload(self, run: str, folder: Path) -> None: ...

    def file_sizes(self, run: str, names: Iterable[str]) -> list[int | None]: ...

    def is_unavailable(self, error: Exception, experiment: str) -> bool:
        """Whether the error would have met any run, and not this one alone."""
