"""Compiles the kernel for a GPU that need not be present, and reads its use of registers."""

import itertools
import re
import subprocess
import tempfile

import torch
import triton
from engine_cases import functions_of_the_field, make_case
from triton.backends.compiler import GPUTarget

from pinnsweep.executors.layout import Layout
from pinnsweep.executors.triton.triton_executor import TritonLauncher, by_rows
from pinnsweep.models.mlp import Mlp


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


def biot_head(inputs):
    ((u, p),) = inputs.outputs
    return [u[2, 0] - p[1, 0], u[1, 1] - p[2, 0]]


def main():
    paper, odd = Mlp(2, 2, 12, 40), Mlp(1, 1, 2, 7, "silu", 2, frozenset([0]), 1, (0.5,))
    shapes = {
        "paper": (paper, *make_case(paper, [(2, 0), (1, 1)], 1000, head=biot_head, residuals=2)),
        "odd": (odd, *make_case(odd, [], 5, (0, 1), head=functions_of_the_field, residuals=6)),
    }
    for capability, (name, (network, batch, weights)) in itertools.product((80, 90), shapes.items()):
        launcher = TritonLauncher(
            network, Layout(network, by_rows), batch, "cpu", "bf16x6" if network is paper else "ieee"
        )
        for training in (True, False):
            kernel = compile_for(capability, launcher, torch.tensor(weights).float(), training)
            assert f".target sm_{capability}" in kernel.asm["ptx"]
            assert kernel.metadata.shared <= 99 * 1024  # the least that any such GPU has
            print(f"sm_{capability}", name, "training" if training else "scoring", resources(kernel))


if __name__ == "__main__":
    main()
