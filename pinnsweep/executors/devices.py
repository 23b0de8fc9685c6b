"""A GPU counts only if an operation on it succeeds. Run as a program, it tries each one."""

import functools
import json
import re
import subprocess
import sys
from typing import NamedTuple


class UnusableGpu(Exception):
    """Says why, and how to mend it."""


class Gpu(NamedTuple):
    device: str
    name: str
    free_bytes: int


class Survey(NamedTuple):
    usable: dict[int, str]  # names, by torch's index
    faults: list[str]


def open_gpu(index: int = 0) -> Gpu:
    import torch

    builds = "from https://pytorch.org/get-started/locally"
    if not torch.version.cuda:
        raise UnusableGpu(f"torch {torch.__version__} was built without CUDA. Install a CUDA build {builds}")
    try:
        if (torch.arange(4.0, device=f"cuda:{index}") * 2).sum().item() != 12:
            raise RuntimeError("it gave a wrong sum")
        return Gpu("cuda", torch.cuda.get_device_name(index), torch.cuda.mem_get_info(index)[0])
    except (RuntimeError, AssertionError) as error:
        cause = re.split(r"\n|\. ", str(error).strip())[0]
        remedy = (
            f"Update the driver for CUDA {torch.version.cuda}, or install a torch for this card and driver {builds}"
        )
        if re.search("out of memory|busy", cause):
            remedy = "See what else is using it with nvidia-smi"
        raise UnusableGpu(f"{cause}. {remedy}") from error


def survey_gpus() -> Survey:
    """In another process, since this one would keep some of each card's memory for good."""
    child = subprocess.run([sys.executable, "-P", __file__], capture_output=True, text=True)
    if child.returncode:
        return Survey({}, [f"No GPU is used, since trying one crashed: {child.stderr.strip().rpartition(chr(10))[2]}"])
    usable, faults = json.loads(child.stdout.splitlines()[-1])
    return Survey({int(index): name for index, name in usable.items()}, faults)


@functools.cache
def driver_version() -> str:
    """Empty where there is no driver."""
    answer = subprocess.getoutput("nvidia-smi --query-gpu=driver_version --format=csv,noheader")
    return next(iter(re.findall(r"^[\d.]+$", answer, re.MULTILINE)), "")


def card(device: str) -> tuple[str, str]:
    """Its name, and its driver's version."""
    import torch

    return torch.cuda.get_device_name(device) if device.startswith("cuda") else device, driver_version()


def is_sound() -> bool:
    """After an illegal access, every later call in the process fails."""
    import torch

    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def _try_each() -> Survey:
    import torch

    survey = Survey({}, [])
    for index in range(max(1, torch.cuda.device_count())):
        try:
            survey.usable[index] = open_gpu(index).name
        except UnusableGpu as error:
            survey.faults.append(f"GPU {index} is not used: {error}")
    return survey


if __name__ == "__main__":
    print(json.dumps(_try_each()))
