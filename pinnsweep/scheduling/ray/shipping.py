"""Sends a problem to the workers. Those of a cluster may have none of its files."""

import contextlib
import io
import linecache
import marshal
import os
import pickle
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

import cloudpickle
import filelock

from pinnsweep.errors import InputError, is_library_file, user_code
from pinnsweep.problems.formulation import Formulation
from pinnsweep.scheduling.ray.nodefolder import hold_node_folder

_MOST_BYTES = 2**29


class _Pickler(cloudpickle.Pickler):
    """Marks the paths that lead to shipped files, and keeps each function's lines for error messages."""

    def __init__(self, file: io.BytesIO, shipped: Sequence[Path]) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}
        self._moved = {str(each) for path in shipped for each in (path, *path.parents[:-1])}

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, (str, PurePath)) and str(value) in self._moved:
            return isinstance(value, str), os.fsencode(value)
        return None

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, types.CodeType):
            return super().reducer_override(value)
        self.sources[value.co_filename] = linecache.getlines(value.co_filename)
        return _rebuild_code, (marshal.dumps(value), value.co_consts)


def _rebuild_code(marshalled: bytes, constants: tuple[Any, ...]) -> types.CodeType:
    return marshal.loads(marshalled).replace(co_consts=constants)


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, root: Path) -> None:
        super().__init__(io.BytesIO(content))
        self._root = root

    def persistent_load(self, marked: Any) -> Any:
        is_text, path = marked[0], _under(self._root, os.fsdecode(marked[1]))
        return str(path) if is_text else path


def _under(root: Path, absolute: str | Path) -> Path:
    return root.joinpath(*Path(absolute).parts[1:])


@contextlib.contextmanager
def _own_modules_by_value() -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is types.ModuleType and module.__name__ == name and name not in already
        if (filename := vars(module).get("__file__")) and filename.endswith(".py") and not is_library_file(filename)
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def ship(formulation: Formulation, files: Sequence[Path] | None = None) -> bytes:
    """`files` are given for workers on other machines."""
    if sum(path.stat().st_size for path in files or ()) > _MOST_BYTES:
        raise InputError("the problem's files come to more than 512 MiB, which is too much to send to each worker")
    buffer = io.BytesIO()
    pickler = _Pickler(buffer, files or ())
    with (
        user_code("sending the problem to the workers"),
        contextlib.nullcontext() if files is None else _own_modules_by_value(),
    ):
        pickler.dump(formulation)
    return pickle.dumps(
        (buffer.getvalue(), pickler.sources, {path: path.read_bytes() for path in files or ()}, Path.cwd())
    )


def receive(shipment: bytes, secret: str) -> Formulation:
    """The shipped files are laid out, once for each node, as they were on the driver, working folder included."""
    formulation, sources, files, working_folder = pickle.loads(shipment)
    linecache.cache.update({name: (0, None, lines, name) for name, lines in sources.items()})
    if not files:
        return _Unpickler(formulation, Path("/")).load()
    folder = hold_node_folder(secret)
    root = folder / "files"
    with filelock.FileLock(folder / "unpacking.lock"):
        for path, content in ({} if (folder / "unpacked").exists() else files).items():
            _under(root, path).parent.mkdir(parents=True, exist_ok=True)
            _under(root, path).write_bytes(content)
        (folder / "unpacked").touch()
    _under(root, working_folder).mkdir(parents=True, exist_ok=True)
    os.chdir(_under(root, working_folder))
    return _Unpickler(formulation, root).load()
