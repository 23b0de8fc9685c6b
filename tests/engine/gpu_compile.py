"""Compiles the kernels for GPUs that need not be present, and prints what they need there as JSON."""

import json
import subprocess
import sys
import tempfile

import torch
import triton
from engine_cases import functions_of_the_field, make_case
from triton.backends.compiler import GPUTarget

from pinnsweep.executors.base import Unsupported
from pinnsweep.executors.layout import Layout
from pinnsweep.executors.ptx.blocks import blocked
from pinnsweep.executors.ptx.driver import Card
from pinnsweep.executors.ptx.ptx_executor import PtxLauncher
from pinnsweep.executors.ptx.update import update_kernel
from pinnsweep.executors.triton.triton_executor import TritonLauncher, by_rows
from pinnsweep.models.mlp import Mlp
from pinnsweep.optimisers.adam import _RULE

SHARED_BYTES = {75: 64 * 1024, 80: 163 * 1024, 89: 99 * 1024, 90: 227 * 1024}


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


def assemble(code, capability):
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(code.text)
        file.flush()
        subprocess.run(
            [triton.knobs.nvidia.ptxas.path, f"-arch=sm_{capability}", file.name, "-o", "/dev/null"], check=True
        )


def fitting_kernels(capability, network, batch):
    card, fitting = Card("", "", capability, 100, SHARED_BYTES[capability]), []
    try:
        for code in PtxLauncher(network, Layout(network, blocked), batch, "cpu", card).identity().values():
            assemble(code, capability)
        fitting.append("ptx")
    except Unsupported:
        pass
    triton.runtime.driver.set_active(AbsentGpu(capability))
    precision = "ieee" if capability < 80 or network.width <= 16 else "bf16x6"
    try:
        launcher = TritonLauncher(network, Layout(network, by_rows), batch, "cpu", precision)
    except Unsupported:
        return fitting
    kernel = launcher.compile(torch.zeros(2, 4), True)
    assert f".target sm_{capability}" in kernel.asm["ptx"]
    return fitting + ["triton"] * (kernel.metadata.shared <= card.shared_bytes)


def biot_head(inputs):
    ((u, p),) = inputs.outputs
    return [u[2, 0] - p[1, 0], u[1, 1] - p[2, 0]]


def main(capability):
    paper, odd = Mlp(2, 2, 12, 40), Mlp(1, 1, 2, 7, "silu", 2, frozenset([0]), 1, (0.5,))
    batches = {
        paper: make_case(paper, [(2, 0), (1, 1)], 1000, head=biot_head, residuals=2)[0],
        odd: make_case(odd, [], 5, (0, 1), head=functions_of_the_field, residuals=6)[0],
    }
    assemble(update_kernel(_RULE, 2, capability), capability)
    print(json.dumps([fitting_kernels(capability, network, batch) for network, batch in batches.items()]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
