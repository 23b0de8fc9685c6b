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

_OPENED: contextvars.ContextVar[list[Any]] = contextvars.ContextVar("opened")


@functools.cache
def _listen() -> None:
    """An audit hook cannot be removed; this one does nothing outside `files_read`."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if (
            event == "open"
            and (opened := _OPENED.get(None)) is not None
            and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            opened.append(arguments[0])

    sys.addaudithook(hook)


@contextlib.contextmanager
def files_read(folders: Sequence[Path]) -> Iterator[list[Path]]:
    """Those under the folders, apart from hidden ones and code. The list is filled at the end."""
    _listen()
    opened: list[Any] = []
    files: list[Path] = []
    token = _OPENED.set(opened)
    try:
        yield files
    finally:
        _OPENED.reset(token)
    for path in dict.fromkeys(Path(os.fsdecode(name)).absolute() for name in opened if not isinstance(name, int)):
        homes = [folder for folder in folders if path.is_relative_to(folder) and folder != folder.parent]
        is_own = any(
            not any(part.startswith(".") and part != ".." for part in path.relative_to(home).parts) for home in homes
        )
        if is_own and path.suffix not in (".py", ".pyc") and path.is_file() and not is_library_file(str(path)):
            files.append(path)
