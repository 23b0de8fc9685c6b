"""Finds the modules that a sweep names as networks."""

import inspect
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinnsweep.errors import InputError, located, unknown_name
from pinnsweep.parts import MODULES, load_part
from pinnsweep.problems.fingerprint.description import code_digest
from pinnsweep.problems.fingerprint.reach import Reach
from pinnsweep.problems.loading import run_file


@dataclass(frozen=True, eq=False)
class ModuleSource:
    kind: type
    defaults: Mapping[str, Any]  # by argument; `inspect.Parameter.empty` where there is none
    code: str  # a digest, which stands for the module in run keys
    files: list[Path]  # of data, which its code names
    code_files: list[Path]

    def decoded(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Those that are its own. A setting spells a list, or None, as JSON."""
        own = {name: value for name, value in arguments.items() if name in self.defaults}
        return own | {
            name: json.loads(each) for name, each in own.items() if each == "null" or str(each).startswith("[")
        }


def find_modules(given: Any, folder: Path) -> dict[str, ModuleSource]:
    """By their names in settings. `given` is a sweep, or any part of one."""
    found: dict[str, ModuleSource] = {}
    for value in dict.fromkeys(_networks_in(given)):
        name = value.__name__ if isinstance(value, type) else value
        with located(f"network {name}"):
            if name in found or (isinstance(value, type) and name in ("mlp", *MODULES)):
                raise InputError("two networks have this name")
            if name in MODULES:
                kind = load_part(MODULES[name])
                found[name] = ModuleSource(kind, _defaults(kind), name, [], [])
            elif isinstance(value, type) or ".py" in name:
                found[name] = _source(value, folder)
    return found


def _networks_in(given: Any, is_network: bool = False) -> Iterator[Any]:
    if isinstance(given, Mapping):
        for key, value in given.items():
            yield from () if key == "observations" else _networks_in(value, key == "network")
    elif isinstance(given, (list, tuple)):
        for each in given:
            yield from _networks_in(each, is_network)
    elif is_network and isinstance(given, (str, type)):
        yield given
    elif is_network and callable(given):
        raise InputError("network: give the module's class; each run builds its own, as Name(inputs, outputs)")


def _source(value: str | type, folder: Path) -> ModuleSource:
    import torch

    def is_module(each: Any) -> bool:
        return isinstance(each, type) and issubclass(each, torch.nn.Module)

    code_files: list[Path] = []
    if isinstance(value, str):
        filename, _, name = (value, "", "") if value.endswith(".py") else value.rpartition(":")
        names, code_files = run_file((folder / Path(filename).expanduser()).resolve())
        if not is_module(names.get(name)):
            classes = [key for key, each in names.items() if is_module(each)]
            raise (
                unknown_name("torch.nn.Module class", name, classes)
                if name
                else InputError("name the class, as in file.py:Name")
            )
        kind, folder = names[name], code_files[0].parent
    elif not is_module(kind := value):
        raise InputError("expected a subclass of torch.nn.Module")
    reach = Reach([kind, [base.__name__ for base in kind.__mro__]], folder)
    return ModuleSource(kind, _defaults(kind), code_digest(reach), [path.resolve() for path in reach.files], code_files)


def _defaults(kind: type) -> dict[str, Any]:
    named = [
        each
        for each in inspect.signature(kind).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    return {each.name: each.default for each in named[2:]}
