"""A digest that changes when a problem's meaning does, and stays when only its comments or layout do."""

import ast
import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import linecache
import os
import sys
import textwrap
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from pinnsweep.errors import is_library_file
from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.problem import Problem


def fingerprint(formulation: Formulation, folder: Path, read: Sequence[Path] = ()) -> tuple[str, list[Path]]:
    """Also returns the data files that count: those that the functions `read`, and those that they name.

    The values of constants are left out, because they are settings. Guesses count: the pilot starts from them.
    """
    problem, evidence, digest = formulation.problem, formulation.evidence, _Digest(folder)
    unknowns = {name: (unknown.guess, unknown.bounds, unknown.log) for name, unknown in problem.unknowns.items()}
    unused = _unused_observables(formulation)
    quantities = {
        region: [name for name in names if name not in unused] for region, names in formulation.frame.quantities.items()
    }
    digest.add([problem.domain, problem.fields, problem.regions, quantities, unknowns])
    digest.add([(term.name, term.kind, term.regions, term.place, term.needs.components) for term in formulation.terms])
    functions = [each.function for each in problem.statements.values()]
    for named in (problem.data_functions, problem.observables, problem.transforms):
        functions += [function for name, function in named.items() if name not in unused]
    for function in (*functions, problem.exact_solution):
        digest.add_function(function)
    for samples in (evidence.observations, evidence.reference):
        digest.add(samples and [samples.points, samples.values])
    digest.add([evidence.is_synthetic, sorted(evidence.truth.items())])
    files = list(dict.fromkeys(path.resolve() for path in (*read, *digest.files)))
    digest.add([digest.content(path) for path in sorted(files, key=lambda path: path.name)])
    return digest.hash.hexdigest()[:16], files


def _unused_observables(formulation: Formulation) -> set[str]:
    """One that is only predicted can be added to a trained problem. A transform might use any."""
    needs = [*(term.needs for term in formulation.terms), *map(formulation.needs_of.__getitem__, formulation.scored)]
    problem = formulation.problem
    return set() if problem.transforms else set(problem.observables).difference(*(each.observables for each in needs))


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Digest:
    def __init__(self, folder: Path) -> None:
        self.hash, self._folder = hashlib.sha256(), folder
        self.files: list[Path] = []
        self.content = functools.cache(_content)  # a data file may be large, and is met more than once
        self._visited: dict[int, tuple[int, Any]] = {}  # holds each object, so that its id is not used again

    def _write(self, *parts: object) -> None:
        self.hash.update(repr(parts).encode())

    def _is_new(self, value: Any) -> bool:
        """An object that is met again is written as its number."""
        if id(value) in self._visited:
            self._write("again", self._visited[id(value)][0])
            return False
        self._visited[id(value)] = len(self._visited), value
        return True

    def add(self, value: Any, attributes: frozenset[str] = frozenset()) -> None:
        """Of a module, only `attributes` count: the names that the code which refers to it mentions."""
        if isinstance(value, enum.Enum):
            self.add([value.name, value.value])
        elif isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind != "O":
            self._write(value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest())
        elif isinstance(value, (str, PurePath)):
            self._note_file(str(value))
            self._write("" if PurePath(value).is_absolute() else str(value))  # a project may move
        elif value is None or isinstance(value, (bool, int, float, complex, bytes)):
            self._write(value)
        elif isinstance(value, (set, frozenset)):
            self._write(sorted(map(repr, value)))
        elif isinstance(value, Problem):
            self.add([value.domain, value.constants])
        elif isinstance(value, types.ModuleType):
            self._add_module(value, attributes)
        elif isinstance(value, tuple) or self._is_new(value):
            self._add_object(value)

    def _note_file(self, name: str) -> None:
        """A library written in C opens files unseen, so any that the code names counts."""
        with contextlib.suppress(OSError, ValueError):
            if PurePath(name).suffix not in ("", ".py"):
                for path in [path for path in (self._folder / name, Path(name)) if path.is_file()][:1]:
                    self.files.append(path)
                    self._write(self.content(path.resolve()))  # it matters which name leads to which file

    def _add_object(self, value: Any) -> None:
        if isinstance(value, (list, tuple, Mapping)):
            self._write(len(value))
            for item in value.items() if isinstance(value, Mapping) else value:
                self.add(item)
        elif isinstance(value, types.FunctionType) and not is_library_file(value.__code__.co_filename):
            self._add_code(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, (property, functools.cached_property)):
            self.add(value.fget if isinstance(value, property) else value.func)
        elif isinstance(value, types.MethodType):
            self.add([value.__func__, value.__self__])
        elif hasattr(value, "__wrapped__"):
            self.add(value.__wrapped__)
        elif hasattr(value, "__qualname__"):
            self._write(value.__name__)
        elif hasattr(value, "__array__") and not hasattr(value, "units"):
            self.add(np.asarray(value.detach() if hasattr(value, "detach") else value).tolist())
            self.add([np.asarray(labels).tolist() for labels in getattr(value, "axes", ())])  # a DataFrame's
            if hasattr(value, "coords"):  # xarray's
                self.add({name: each.values for name, each in value.coords.items()})
        else:
            self.add([type(value), _state(value)])

    def _add_class(self, kind: type) -> None:
        self._write(kind.__name__)
        for base in (base for base in kind.__mro__ if not _is_library_module(sys.modules.get(base.__module__))):
            own = (
                item for item in vars(base).items() if not item[0].startswith(("__", "_abc_")) or _is_written(item[1])
            )
            self.add({name: member for name, member in own if not isinstance(member, types.MemberDescriptorType)})

    def _add_module(self, module: types.ModuleType, attributes: frozenset[str]) -> None:
        if not _is_library_module(module):
            for name in sorted(attributes & vars(module).keys()):
                self._write(name)
                self.add(vars(module)[name], attributes - {name})

    def add_function(self, function: Any) -> None:
        """A problem's own function counts in full even if it is installed as a library."""
        if isinstance(function, types.FunctionType) and self._is_new(function):
            self._add_code(function)
        else:
            self.add(function)

    def _add_code(self, function: types.FunctionType) -> None:
        code = function.__code__
        self._write(_normalised_source(code))
        self.add([function.__defaults__, function.__kwdefaults__])
        instructions = list(_instructions(code))
        mentioned = frozenset(each.argval for each in instructions if isinstance(each.argval, str))
        for text in sorted({each.argval for each in instructions if each.opname == "LOAD_CONST"} & mentioned):
            self._note_file(text)
        used = {each.argval for each in instructions if each.opname == "LOAD_GLOBAL"} & function.__globals__.keys()
        values = {name: function.__globals__[name] for name in used}
        values |= {name: cell.cell_contents for name, cell in zip(code.co_freevars, function.__closure__ or ())}
        for name in sorted(values):
            self._write(name)
            self.add(values[name], mentioned)


def _state(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return [getattr(value, each.name) for each in dataclasses.fields(value)]
    try:
        return [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)[1:]]
    except Exception:  # what cannot be pickled cannot reach a worker either, and is refused there
        return getattr(value, "__dict__", None)


def _is_library_module(module: types.ModuleType | None) -> bool:
    """The user's own modules are no longer in `sys.modules`, or have no file, as in a notebook."""
    if module is None or module.__name__ == "__main__":
        return False
    places = [vars(module)["__file__"]] if vars(module).get("__file__") else vars(module).get("__path__", [])
    return all(is_library_file(os.fspath(place)) for place in places)


def _is_written(member: Any) -> bool:
    """As opposed to generated, as a dataclass's methods are."""
    return isinstance(member, types.FunctionType) and bool(linecache.getlines(member.__code__.co_filename))


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, types.CodeType):
            yield from _instructions(instruction.argval)
        else:
            yield instruction


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _normalised_source(code: types.CodeType) -> str:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(code))).body
        # The file may have been edited since it was imported.
        is_current = code in _nested(
            compile("".join(linecache.getlines(code.co_filename)), "", "exec", dont_inherit=True)
        )
    except (OSError, SyntaxError, ValueError):
        is_current = False
    if not is_current or not isinstance(definition, ast.FunctionDef) or definition.name != code.co_name:
        # A lambda, or code typed at a prompt. Its bytecode holds for one version of Python.
        return repr([(each.opname, each.argval) for each in _instructions(code) if each.opname != "NOP"])
    body = definition.body[1:] if ast.get_docstring(definition) is not None else definition.body
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return "\n".join([",".join(parameters), *map(ast.unparse, body)])
