"""Picks the fastest executor that can hold a pack."""

import importlib.util
from collections.abc import Iterator, Sequence

from pinnsweep.models.adam import State
from pinnsweep.models.batch import Batch
from pinnsweep.models.executor import Executor, Unsupported
from pinnsweep.models.network import Network
from pinnsweep.symbolic.expression import Untraceable


def executor_class(name: str) -> type[Executor]:
    """Imported late: each of them takes a second or so, and a machine may lack the others' compilers."""
    if name == "numba":
        from pinnsweep.models.cpu.executor import NumbaExecutor

        return NumbaExecutor
    if name == "triton":
        from pinnsweep.models.gpu.executor import TritonExecutor

        return TritonExecutor
    from pinnsweep.models.reference import TorchExecutor

    return TorchExecutor


def build_executor(
    network: Network, batches: Sequence[Batch], trained: int, state: State, device: str, name: str = "auto"
) -> Executor:
    *compiled, last = _candidates(device) if name == "auto" else [name]
    for candidate in compiled:
        try:
            return executor_class(candidate)(network, batches, trained, state, device)
        except (Unsupported, Untraceable):
            continue
    return executor_class(last)(network, batches, trained, state, device)


def _candidates(device: str) -> Iterator[str]:
    compiler = "numba" if device == "cpu" else "triton"
    if importlib.util.find_spec(compiler):
        yield compiler
    yield "torch"
