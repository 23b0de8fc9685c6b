"""Follows a problem's functions to the code, values, modules and files that they refer to."""

import contextlib
import enum
import functools
import gc
import hashlib
import os
import sys
import types
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from pinnsweep.errors import is_library_file
from pinnsweep.problems.fingerprint.syntax import function_text, instructions
from pinnsweep.problems.problem import Problem


class Reach:
    """`digest` covers what is the same on any machine. Floats go to `numbers`, since processors round differently.

    So does a checksum of what is inside libraries' objects, whose layout changes with the library.
    """

    def __init__(self, value: Any, folder: Path) -> None:
        self.numbers: list[np.ndarray] = []
        self.files: list[Path] = []  # data files that the code names: a library written in C opens them unseen
        self._hash, self._folder = hashlib.sha256(), folder
        self._visited: dict[int, tuple[str, Any]] = {}  # holds each object, so that its id is not used again
        self._modules: list[types.ModuleType] = []
        self._mentioned: set[str] = set()
        self._checksum = 0
        self._add(value)
        self._add_attributes_of_modules()
        self.numbers.append(np.array(self._checksum))
        self.digest = self._hash.hexdigest()
        names = (vars(module).get("__file__") for module in self._modules if module.__name__ != "__main__")
        self.module_files = [Path(name) for name in names if name and name.endswith(".py") and Path(name).is_file()]

    def _write(self, *parts: object) -> None:
        self._hash.update(ascii(parts).encode())

    def _write_to_checksum(self, *parts: object) -> None:
        self._checksum = zlib.crc32(ascii(parts).encode(), self._checksum)

    def _add(self, value: Any, in_library: bool = False) -> None:
        write = self._write_to_checksum if in_library else self._write
        if _is_numeric(value):
            self.numbers.append(np.asarray(value))
            write("numbers", self.numbers[-1].shape)
        elif value is None or type(value) in (bool, int, bytes):
            write(value)
        elif isinstance(value, (str, PurePath)) and not isinstance(value, enum.Enum):
            self._note_file(str(value))
            write("" if PurePath(value).is_absolute() else str(value))  # a project may move
        elif type(value) in (set, frozenset):
            self._add(sorted(value, key=repr), in_library)
        elif type(value) is not tuple and id(value) in self._visited:
            write("again", "" if in_library else self._visited[id(value)][0])
        else:
            self._visited[id(value)] = self._hash.hexdigest(), value
            write(type(value).__name__ if isinstance(value, (list, tuple, dict)) else "object")
            self._add_object(value, in_library)
            write("end")

    def _add_object(self, value: Any, in_library: bool) -> None:
        if isinstance(value, (list, tuple, dict, types.MappingProxyType)):
            for item in value if isinstance(value, (list, tuple)) else list(value.items()):
                self._add(item, in_library)
            if _is_users_class(type(value)):
                self._add([type(value), getattr(value, "__dict__", None)])
        elif isinstance(value, Problem):
            self._add([dict(value.domain), value.constants])
        elif isinstance(value, enum.Enum):
            self._add([type(value), value.name, value.value], in_library)
        elif isinstance(value, types.FunctionType) and not is_library_file(value.__code__.co_filename):
            self._add_function(value)
        elif isinstance(value, type) and _is_users_class(value):
            self._add_class(value)
        elif isinstance(value, types.ModuleType) and not _is_library_module(value):
            self._modules.append(value)
        elif isinstance(value, (type, types.ModuleType)):
            self._add(value.__name__, in_library)
        elif _is_users_class(type(value)):
            self._add([type(value), _state(value)])
        elif isinstance(value, (property, functools.cached_property)):
            self._add(value.fget if isinstance(value, property) else value.func)
        elif isinstance(value, types.MethodType):
            self._add([value.__func__, value.__self__], in_library)
        elif hasattr(value, "__array__") and not hasattr(value, "units"):
            self._add(_labelled(value), in_library)
        else:
            self._add(str(getattr(value, "__name__", type(value).__name__)), in_library)
            self._add(_contents(value), in_library=True)

    def _add_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        self._write(function_text(code))
        steps = list(instructions(code))
        mentioned = {step.argval for step in steps if isinstance(step.argval, str)}
        self._mentioned |= mentioned
        for text in sorted(mentioned & {step.argval for step in steps if step.opname == "LOAD_CONST"}):
            self._note_file(text)
            if mentioned & {"environ", "getenv"}:
                with contextlib.suppress(KeyError, ValueError):  # a number; other variables describe the machine
                    self.numbers.append(np.array(float(os.environ[text])))
        names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        values = {name: function.__globals__[name] for name in names - {"__name__"} if name in function.__globals__}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # an empty cell
                values[name] = cell.cell_contents
        self._add([function.__defaults__, function.__kwdefaults__, vars(function), sorted(values.items())])

    def _add_class(self, kind: type) -> None:
        self._write(kind.__name__)
        self._add([base for base in kind.__bases__ if _is_users_class(base)])
        self._add(sorted(item for item in vars(kind).items() if _is_written_by_user(kind, *item)))
        self._add(dict(getattr(kind, "__members__", {})))

    def _add_attributes_of_modules(self) -> None:
        """Those that any code mentions, since a module may be handed from one function to another."""
        done: set[tuple[int, str]] = set()
        while pending := [
            (position, name)
            for position, module in enumerate(self._modules)
            for name in sorted(self._mentioned & vars(module).keys())
            if (position, name) not in done and not name.startswith("__")
        ]:
            done.update(pending)
            self._add([(position, name, vars(self._modules[position])[name]) for position, name in pending])

    def _note_file(self, name: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            if PurePath(name).suffix not in ("", ".py"):
                self.files += [path for path in (self._folder / name, Path(name)) if path.is_file()][:1]


def _is_numeric(value: Any) -> bool:
    if type(value) in (list, tuple):
        return bool(value) and all(type(each) is float for each in value)
    is_array = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc"
    return is_array or type(value) in (float, complex)


def _labelled(table: Any) -> list[Any]:
    """A tensor, a DataFrame or an xarray: its values, and the labels of its axes."""
    values = np.asarray(table.detach() if hasattr(table, "detach") else table)
    labels = [*getattr(table, "axes", ()), *(each.values for each in getattr(table, "coords", {}).values())]
    return [array if _is_numeric(array) else array.tolist() for array in (values, *map(np.asarray, labels))]


def _contents(value: Any) -> Any:
    """What a library's object holds, such as a function of the user's that it wraps."""
    if value is os.environ:  # it differs from one shell to the next
        return None
    if isinstance(value, types.FunctionType):
        return {name: each for name, each in vars(value).items() if name in ("__wrapped__", "registry")}
    if isinstance(value, np.ufunc):
        return [each for each in gc.get_referents(value) if isinstance(each, types.FunctionType)]
    return value.__wrapped__ if hasattr(value, "__wrapped__") else _state(value)


def _state(value: Any) -> Any:
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # what cannot be pickled cannot reach a worker either, and is refused there
        return getattr(value, "__dict__", None)
    return None if isinstance(recipe, str) else [list(p) if isinstance(p, Iterator) else p for p in recipe[1:]]


def _is_written_by_user(kind: type, name: str, member: Any) -> bool:
    """As opposed to what Python, a dataclass or an Enum adds, which differs between versions."""
    if not (name.startswith("_") and name.endswith("_")):
        return name not in ("_abc_impl", *getattr(kind, "__members__", ()))
    code = getattr(member, "__code__", None)
    is_own = code is not None and code.co_qualname == f"{kind.__qualname__}.{name}"
    return is_own and not name.startswith("__annotate")


def _is_users_class(kind: type) -> bool:
    return not _is_library_module(sys.modules.get(kind.__module__))


def _is_library_module(module: types.ModuleType | None) -> bool:
    """The user's own modules are no longer in `sys.modules`, or have no file, as in a notebook."""
    if module is None or module.__name__ == "__main__":
        return False
    places = [vars(module)["__file__"]] if vars(module).get("__file__") else vars(module).get("__path__", [])
    return all(is_library_file(os.fspath(place)) for place in places)
