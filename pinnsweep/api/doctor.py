"""Tests this machine. Ray, MLflow and the rest are imported only for the last step, which does without them."""

import functools
import importlib.metadata
import importlib.util
import platform
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pinnsweep.allowance import usable_cores, usable_memory
from pinnsweep.executors.base import first_line
from pinnsweep.executors.devices import driver_version, survey_gpus
from pinnsweep.isolation import one_thread, plain_torch
from pinnsweep.training.checkup import Finding, check_executors, time_the_paper
from pinnsweep.waiting import announced

_LIBRARIES = ("pinnsweep", "numpy", "scipy", "numba", "torch", "triton", "ray", "mlflow")
_TINY_SWEEP = {
    "name": "doctor",
    "problem": "biot",
    "seeds": 2,
    "settings": {"layers": 2, "width": 8, "epochs": 200, "finish": "none", "scaling": "none"},
}
_FOLDERS = re.compile(r"(?<![\w:/.])(?:/[^/:;\n]+)+/")


@dataclass(frozen=True)
class Checkup:
    findings: list[Finding]

    @property
    def is_sound(self) -> bool:
        return all(finding.is_sound for finding in self.findings)

    def __str__(self) -> str:
        width = max(len(finding.subject) for finding in self.findings)
        return "\n".join(f"{each.subject:{width}}  {_FOLDERS.sub('.../', each.result)}" for each in self.findings)


@plain_torch()
def doctor(*, progress: bool = True) -> Checkup:
    """Name the devices and versions, check and time every executor, and run a tiny sweep on each kind of device."""
    with announced("Looking for GPUs", progress):
        gpus, driver = survey_gpus(), driver_version()
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    findings = [
        Finding("system", f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"),
        Finding("versions", ", ".join(f"{name} {installed.get(name, 'absent')}" for name in _LIBRARIES)),
        Finding("CPU", f"{_processor()}, {usable_cores()} cores, {usable_memory() / 2**30:.0f} GiB"),
        *(Finding(f"GPU {index}", f"{name}, driver {driver}") for index, name in gpus.usable.items()),
        *(Finding("GPU", fault, False) if driver else Finding("GPU", "none") for fault in gpus.faults),
    ]
    for device in ("cpu", "cuda")[: 1 + (0 in gpus.usable)]:
        for label, step in (("Checking the executors", _engine), ("Running a sweep", _sweep)):
            with announced(f"{label} on {device}", progress):
                findings += _guarded(label, functools.partial(step, device))
    return Checkup(findings)


def _processor() -> str:
    import llvmlite.binding

    return llvmlite.binding.get_host_cpu_name()


def _guarded(label: str, step: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    try:
        yield from step()
    except Exception as error:  # it is what the report is for
        yield Finding(label.lower(), f"FAILED ({first_line(error)})", False)


def _engine(device: str) -> list[Finding]:
    with one_thread("torch", "scipy.linalg")():
        return [*check_executors(device), time_the_paper(device)]


def _sweep(device: str) -> list[Finding]:
    subject, started = f"Ray on {device}", time.monotonic()
    if absent := [name for name in ("ray", "mlflow") if not importlib.util.find_spec(name)]:
        return [Finding(subject, f"not tried, for want of {' and '.join(absent)}")]
    from pinnsweep.api.running import run

    workers = {"cpus": 1, "gpus": 0} if device == "cpu" else {"cpus": 0, "gpus": 1}
    with tempfile.TemporaryDirectory(prefix="pinn-") as store:
        summary = run(_TINY_SWEEP, store=store, address="local", tracking_uri="", progress=False, **workers)  # type: ignore[arg-type]
    finished, seconds = summary.statuses.get("finished", 0), time.monotonic() - started
    return [Finding(subject, f"{finished} of 2 runs finished in {seconds:.0f} s", finished == 2)]
