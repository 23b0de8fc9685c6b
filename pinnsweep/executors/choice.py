"""Picks the fastest executor that can hold a pack."""

import importlib.util
import os
from collections.abc import Iterator, Sequence

from pinnsweep.executors.base import Executor, State, Unsupported
from pinnsweep.executors.batch import Batch
from pinnsweep.models.base import Network
from pinnsweep.parts import load_part
from pinnsweep.symbolic.expression import Untraceable

_EXECUTORS = {
    "numba": "executors.numba.numba_executor:NumbaExecutor",
    "ptx": "executors.ptx.ptx_executor:PtxExecutor",
    "triton": "executors.triton.triton_executor:TritonExecutor",
    "torch": "executors.torch_executor:TorchExecutor",
}


def executor_class(name: str) -> type[Executor]:
    """Imported late: each of them takes a second or so, and a machine may lack the others' compilers."""
    return load_part(_EXECUTORS[name])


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
    if device != "cpu" and not os.environ.get("NOPTX"):
        yield "ptx"
    compiler = "numba" if device == "cpu" else "triton"
    if importlib.util.find_spec(compiler):
        yield compiler
    yield "torch"
