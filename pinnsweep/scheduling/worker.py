"""One worker's side of a job. It knows nothing of Ray."""

import os
import platform
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

import psutil

from pinnsweep.allowance import usable_cores, usable_memory
from pinnsweep.errors import InputError, describe_failure, raised_in_user_code
from pinnsweep.executors import devices
from pinnsweep.executors.base import KernelCrash
from pinnsweep.models.windows import has_windows
from pinnsweep.problems.formulation import Formulation
from pinnsweep.scheduling.messages import Event, Failed, Job, Report, Started
from pinnsweep.training.trainer import Trainer


class Worker:
    def __init__(self, formulation: Formulation, kind: str, secret: str = "") -> None:
        """`secret` names a folder that a sweep's workers share on a node."""
        device, name = "cpu", "CPU"
        self._memory = min(psutil.virtual_memory().available, usable_memory()) / usable_cores()
        self._lacks_gpu = self.is_spoilt = False
        if kind == "gpu":
            if not os.access(Path.home(), os.W_OK):  # compiled kernels and their verdicts are kept there
                private = Path(tempfile.gettempdir(), f"pinnsweep-cache-{secret}")
                private.mkdir(mode=0o700, exist_ok=True)
                for variable in ("XDG_CACHE_HOME", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
                    os.environ.setdefault(variable, str(private))
            assigned = f"GPU {os.environ.get('CUDA_VISIBLE_DEVICES', '0')}"
            try:
                device, name, self._memory = devices.open_gpu()
                name = f"{assigned} ({name})"
            except devices.UnusableGpu as error:
                name, self._lacks_gpu = f"CPU in place of {assigned} ({error})", True
        self._description = f"Device: {name}, on {platform.node()}"
        self._trainer = Trainer(formulation, device)

    def libraries(self, job: Job) -> list[str]:
        """Those with threads of their own that the job may load."""
        config = job.pack.runs[0].config
        uses_torch = config["executor"] == "torch" or has_windows(config) or config.get("network", "mlp") != "mlp"
        return ["scipy.linalg", *(["torch"] if uses_torch else [])]

    def work(self, job: Job) -> Iterator[Event]:
        yield Started(job.number, self._description, self._memory)
        if job.needs_gpu and self._lacks_gpu:
            yield Failed(job.number, "device", self._description)
            return
        try:
            for progress in self._trainer.train(job.pack, job.deadline - time.time()):
                yield Report(job.number, progress)
        except KernelCrash as error:
            self.is_spoilt = True
            yield Failed(job.number, "kernel", str(error))
        except InputError as error:
            yield Failed(job.number, "input", str(error))
        except Exception as error:
            if _is_out_of_memory(error):
                yield Failed(job.number, "memory", f"a worker ran out of memory with {len(job.pack.runs)} runs")
            elif raised_in_user_code(error):
                yield Failed(job.number, "input", describe_failure(error))
            else:
                yield Failed(job.number, "error", f"a worker failed:\n{traceback.format_exc()}")


def _is_out_of_memory(error: Exception) -> bool:
    """torch has a class for the GPU's memory, but only a message for the host's."""
    return type(error).__name__.endswith("MemoryError") or "can't allocate memory" in str(error)
