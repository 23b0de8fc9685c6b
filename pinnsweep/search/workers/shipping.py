"""Sends a problem to workers that may not have its files."""

import contextlib
import io
import linecache
import marshal
import pickle
import sys
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle

from pinnsweep.errors import is_library_file, user_code
from pinnsweep.problems.formulation import Formulation


class _Pickler(cloudpickle.Pickler):
    """Keeps each function's file name and lines, so that an error on a worker can show them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            self.sources[value.co_filename] = linecache.getlines(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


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


def ship(formulation: Formulation, remote: bool) -> bytes:
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    with (
        user_code("sending the problem to the workers"),
        _own_modules_by_value() if remote else contextlib.nullcontext(),
    ):
        pickler.dump(formulation)
    return pickle.dumps((buffer.getvalue(), pickler.sources))


def receive(shipment: bytes) -> Formulation:
    formulation, sources = pickle.loads(shipment)
    linecache.cache.update({name: (0, None, lines, name) for name, lines in sources.items()})
    return pickle.loads(formulation)
