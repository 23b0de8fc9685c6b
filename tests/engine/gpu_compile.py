"""Compiles a kernel for a GPU that need not be present, and prints the shared memory that it needs there."""

import sys

import torch
import triton
from engine_cases import functions_of_the_field, make_case
from triton.backends.compiler import GPUTarget

from pinnsweep.executors.triton.launcher import Launcher
from pinnsweep.executors.triton.layout import Layout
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


def main(capability, width, streams):
    """Without streams: every function, two regions, an unknown and Fourier features."""
    if streams:
        network = Mlp(streams - 1, 2, 4, width)
        wanted = [tuple(int(axis == each) for each in range(network.inputs)) for axis in range(network.inputs)]
        batch, _ = make_case(network, wanted, 1000)
    else:
        network = Mlp(1, 1, 2, width, "silu", 2, frozenset([0]), 1, (0.5,))
        batch, _ = make_case(network, [], 5, (0, 1), head=functions_of_the_field, residuals=6)
    triton.runtime.driver.set_active(AbsentGpu(capability))
    precision = "ieee" if capability < 80 or width <= 16 else "bf16x6"
    kernel = Launcher(network, Layout(network), batch, "cpu", precision).compile(torch.zeros(2, 4), True)
    assert f".target sm_{capability}" in kernel.asm["ptx"]
    print(kernel.metadata.shared)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
