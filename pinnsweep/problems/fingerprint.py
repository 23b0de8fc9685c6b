"""A digest that changes when a problem's meaning does, and stays when only its comments or layout do."""

import ast
import dis
import functools
import hashlib
import inspect
import os
import textwrap
import types
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from pinnsweep.errors import is_library_file
from pinnsweep.problems.formulation import Formulation
from pinnsweep.problems.geometry import even_points
from pinnsweep.problems.problem import Problem
from pinnsweep.problems.scope import NumpyScope

_PROBE_POINTS = 1024


def fingerprint(formulation: Formulation) -> str:
    """Constants are left out: their values are settings."""
    problem, digest = formulation.problem, _Digest()
    digest.add([list(problem.domain.items()), problem.fields])
    for term in formulation.terms:
        digest.add([term.name, term.place])
        digest.add_function(term.function)
    for function in (*problem.data_functions.values(), *problem.observables.values(), problem.exact_solution):
        digest.add_function(function)
    if not is_library_file(inspect.getfile(inspect.unwrap(formulation.terms[0].function))):
        digest.add(list(_probes(formulation)))
    return digest.hash.hexdigest()[:16]


def _probes(formulation: Formulation) -> Iterator[np.ndarray]:
    """What the functions return shows what their code cannot, such as a file that they read when called."""
    problem, constants = formulation.problem, formulation.problem.constants
    for term in formulation.terms:
        points = even_points(term.place, _PROBE_POINTS)
        made_up = np.linspace(0.1, 0.9, _PROBE_POINTS)
        derivatives = {key: made_up + index for index, key in enumerate(sorted(term.derivatives))}
        yield from map(_rounded, formulation.columns(term, points, constants).values())
        yield from map(_rounded, formulation.evaluate(term, points, constants, derivatives))
    exact = NumpyScope(problem, even_points((problem.box,), _PROBE_POINTS), constants).exact()
    yield from map(_rounded, exact.values())


def _rounded(values: np.ndarray) -> np.ndarray:
    """Coarse enough that another processor's last digits do not show."""
    finite = np.nan_to_num(values, nan=0.0, posinf=0.0, neginf=0.0)
    return np.append(np.round(finite / (abs(finite).max() or 1), 6) + 0.0, float(f"{abs(finite).max():.6e}"))


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._visited: dict[int, Any] = {}  # holds each object, so that its id is not used again

    def _write(self, *parts: object) -> None:
        self.hash.update(repr(parts).encode())

    def _is_new(self, value: Any) -> bool:
        known = id(value) in self._visited
        self._visited[id(value)] = value
        return not known

    def add(self, value: Any, attributes: frozenset[str] = frozenset()) -> None:
        """Of a module, only `attributes` count: the names that the code which refers to it mentions."""
        if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind != "O":
            self._write(value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest())
        elif isinstance(value, PurePath) or (isinstance(value, str) and os.path.isabs(value)):  # noqa: PTH117
            pass  # a project may move; what is read from a path shows in the probes
        elif value is None or isinstance(value, (bool, int, float, complex, str, bytes)):
            self._write(value)
        elif isinstance(value, (set, frozenset)):
            self._write(sorted(map(repr, value)))
        elif isinstance(value, Problem):
            self.add([value.domain, value.constants])
        elif isinstance(value, types.ModuleType):
            self._add_module(value, attributes)
        elif isinstance(value, tuple) or self._is_new(value):
            self._add_object(value)

    def _add_object(self, value: Any) -> None:
        if isinstance(value, (list, tuple, Mapping)):
            self._write(len(value))
            for item in value.items() if isinstance(value, Mapping) else value:
                self.add(item)
        elif isinstance(value, types.FunctionType) and not is_library_file(value.__code__.co_filename):
            self._add_code(value)
        elif isinstance(value, functools.partial):
            self.add([value.func, value.args, value.keywords])
        elif isinstance(value, types.MethodType):
            self.add([value.__func__, value.__self__])
        elif isinstance(value, type) and any(map(_is_own_function, vars(value).values())):
            self.add({name: member for name, member in vars(value).items() if not _is_bookkeeping(name, member)})
        elif hasattr(value, "__wrapped__"):
            self.add(value.__wrapped__)
        elif hasattr(value, "__qualname__"):
            self._write(value.__name__)
        elif hasattr(value, "__array__"):
            self.add(np.asarray(value.detach() if hasattr(value, "detach") else value).tolist())
        else:
            self.add([type(value), getattr(value, "__dict__", None)])

    def _add_module(self, module: types.ModuleType, attributes: frozenset[str]) -> None:
        filename = getattr(module, "__file__", None)
        if filename and not is_library_file(filename):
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
        used = {each.argval for each in instructions if each.opname == "LOAD_GLOBAL"} & function.__globals__.keys()
        values = {name: function.__globals__[name] for name in used}
        values |= {name: cell.cell_contents for name, cell in zip(code.co_freevars, function.__closure__ or ())}
        for name in sorted(values):
            self._write(name)
            self.add(values[name], mentioned)


def _is_own_function(member: Any) -> bool:
    return isinstance(member, types.FunctionType) and not is_library_file(member.__code__.co_filename)


def _is_bookkeeping(name: str, member: Any) -> bool:
    return name.startswith("__") and not _is_own_function(member)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, types.CodeType):
            yield from _instructions(instruction.argval)
        else:
            yield instruction


def _normalised_source(code: types.CodeType) -> str:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(code))).body
    except (OSError, SyntaxError, ValueError):
        definition = None
    if not isinstance(definition, ast.FunctionDef) or definition.name != code.co_name:
        # A lambda, or code typed at a prompt. Its bytecode holds for one version of Python.
        return repr([(each.opname, each.argval) for each in _instructions(code) if each.opname != "NOP"])
    body = definition.body[1:] if ast.get_docstring(definition) is not None else definition.body
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return "\n".join([",".join(parameters), *map(ast.unparse, body)])
