"""Picks the fastest executor that can hold a pack, and that proves itself on the device."""

from collections.abc import Sequence

from pinnsweep.executors.base import Executor, State, Unsupported, first_line
from pinnsweep.executors.batch import Batch
from pinnsweep.models.base import Network
from pinnsweep.parts import load_part
from pinnsweep.symbolic.expression import Untraceable

_EXECUTORS = {
    "numba": "executors.numba.numba_executor:NumbaExecutor",
    "triton": "executors.triton.triton_executor:TritonExecutor",
    "triton-plain": "executors.triton.triton_executor:PlainTritonExecutor",
    "torch": "executors.torch_executor:TorchExecutor",
}


def executor_class(name: str) -> type[Executor]:
    """Imported late: each of them takes a second or so, and a machine may lack the others' compilers."""
    return load_part(_EXECUTORS[name])


def executors_for(device: str) -> list[str]:
    """The fastest first."""
    return ["numba", "torch"] if device == "cpu" else ["triton", "triton-plain", "torch"]


def build_executor(
    network: Network, batches: Sequence[Batch], trained: int, state: State, device: str, name: str = "auto"
) -> Executor:
    *compiled, last = executors_for(device) if name == "auto" else [name]
    refusals: dict[str, list[str]] = {}
    for candidate in compiled:
        try:
            executor = executor_class(candidate)(network, batches, trained, state, device)
            executor.prove()
            break
        except Untraceable as error:
            refusals.setdefault(f"a residual cannot be compiled ({first_line(error)})", []).append(candidate)
        except (Unsupported, ImportError) as error:
            refusals.setdefault(first_line(error), []).append(candidate)
    else:
        executor = executor_class(last)(network, batches, trained, state, device)
    executor.refusals = "; ".join(f"not {' or '.join(names)}, as {why}" for why, names in refusals.items())
    return executor
