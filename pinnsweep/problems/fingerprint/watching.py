"""Finds the data files that a problem's code reads."""

import contextlib
import contextvars
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pinnsweep.errors import is_library_file

_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr", sys.prefix, sys.base_prefix)
_CODE_READERS = ("importlib._bootstrap_external", "tokenize")  # for imports, and for the lines in a traceback
_OPENED: contextvars.ContextVar[list[Any]] = contextvars.ContextVar("opened")


@functools.cache
def _listen() -> None:
    """An audit hook cannot be removed; this one does nothing outside `files_read`."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        is_watched = event == "open" and (opened := _OPENED.get(None)) is not None
        if is_watched and sys._getframe(1).f_globals.get("__name__") not in _CODE_READERS:
            opened.append((arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))))  # type: ignore[union-attr]

    sys.addaudithook(hook)


@contextlib.contextmanager
def files_read(folders: Sequence[Path], written: set[Path] | None = None) -> Iterator[list[Path]]:
    """All but imported modules, and the files of the system and of libraries. The list is filled at the end.

    The user's `folders` count wherever they are. Files that are opened for writing are added to `written`.
    """
    _listen()
    opened: list[Any] = []
    files: list[Path] = []
    token = _OPENED.set(opened)
    try:
        yield files
    finally:
        _OPENED.reset(token)
    for name, is_written in dict.fromkeys(each for each in opened if not isinstance(each[0], int)):
        path = Path(os.fsdecode(name)).resolve()
        if is_written and written is not None:
            written.add(path)
        elif not is_written and path not in files and path.is_file() and _is_data(path, folders):
            files.append(path)


def _is_data(path: Path, folders: Sequence[Path]) -> bool:
    """Hidden folders hold libraries' caches and settings."""
    homes = [folder for folder in folders if path.is_relative_to(folder) and folder != folder.parent]
    if is_library_file(str(path)) or (not homes and any(map(path.is_relative_to, _SYSTEM))):
        return False
    below = (path.relative_to(os.path.commonpath([path, folder])) for folder in homes or folders)
    return any(
        not any(
            part.startswith(".") or part.endswith(("__pycache__", ".egg-info", ".dist-info")) for part in each.parts
        )
        for each in below
    )
