"""Loads and launches PTX through the GPU's driver, which compiles it and keeps the result on disk."""

import ctypes
import functools
from typing import Any, NamedTuple

import torch

from pinnsweep.executors.devices import driver_version
from pinnsweep.executors.ptx.assembly import Code


class Card(NamedTuple):
    name: str
    driver: str
    capability: int
    processors: int
    shared_bytes: int  # the most for one block


def card() -> Card:
    own = torch.cuda.get_device_properties(torch.cuda.current_device())
    sizes = own.multi_processor_count, own.shared_memory_per_block_optin
    return Card(own.name, driver_version(), 10 * own.major + own.minor, *sizes)


def is_sound() -> bool:
    """After an illegal access, every later call in the process fails."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def can_launch(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda


class Kernel:
    def __init__(self, code: Code) -> None:
        from cuda.bindings import driver  # it comes with torch's GPU builds

        self._driver, self._code = driver, code
        torch.cuda.synchronize()  # makes torch's context the current one in this thread
        (module,) = self._call("cuModuleLoadData", code.text.encode() + b"\0")
        (self._function,) = self._call("cuModuleGetFunction", module, b"kernel")
        attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._call("cuFuncSetAttribute", self._function, attribute, code.shared_bytes)
        (self.blocks_per_processor,) = self._call(
            "cuOccupancyMaxActiveBlocksPerMultiprocessor", self._function, code.threads, code.shared_bytes
        )

    def launch(self, blocks: int, *arguments: torch.Tensor | int) -> None:
        values = tuple(each if isinstance(each, int) else each.data_ptr() for each in arguments)
        types = tuple(ctypes.c_int if isinstance(each, int) else ctypes.c_void_p for each in arguments)
        sizes = (blocks, 1, 1, self._code.threads, 1, 1, self._code.shared_bytes)
        stream = self._driver.CUstream(torch.cuda.current_stream().cuda_stream)
        self._call("cuLaunchKernel", self._function, *sizes, stream, (values, types), 0)

    def _call(self, name: str, *arguments: Any) -> list[Any]:
        status, *results = getattr(self._driver, name)(*arguments)
        if status:
            raise RuntimeError(f"CUDA error: {name} gave {status.name}")
        return results


loaded = functools.cache(Kernel)
