"""Compiles the kernel for a GPU that need not be present, and reads its use of registers."""

import re
import subprocess
import tempfile

import triton
from triton.backends.compiler import GPUTarget


class AbsentGpu:
    """Just enough of a driver for Triton to take a launch's real path as far as the machine code."""

    def __init__(self, capability):
        self.capability = capability

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0


def compile_for(capability, launcher, weights, training):
    triton.runtime.driver.set_active(AbsentGpu(capability))
    return launcher.compile(weights, training)


def resources(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        report = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", report).groups()
    return {"registers": int(registers), "spilled": int(stack), "shared": kernel.metadata.shared}
