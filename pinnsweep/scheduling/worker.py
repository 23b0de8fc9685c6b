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
from pinnsweep.models.windows import has_windows
from pinnsweep.problems.formulation import Formulation
from pinnsweep.scheduling.messages import Event, Failed, Job, Report, Started
from pinnsweep.training.trainer import Trainer


class Worker:
    def __init__(self, formulation: Formulation, kind: str) -> None:
        device, name = "cpu", "CPU"
        self._memory = min(psutil.virtual_memory().available, usable_memory()) / usable_cores()
        if kind == "gpu":
            import torch

            if not os.access(Path.home(), os.W_OK):  # Triton keeps its kernels there
                os.environ.setdefault("TRITON_CACHE_DIR", tempfile.mkdtemp(prefix="triton-"))
            assigned = f"GPU {os.environ.get('CUDA_VISIBLE_DEVICES', '0')}"
            name = f"CPU, because torch cannot use {assigned}"
            if torch.cuda.is_available():
                device, name = "cuda", f"{assigned} ({torch.cuda.get_device_name()})"
                self._memory = torch.cuda.mem_get_info()[0]
        self._description = f"Device: {name}, on {platform.node()}"
        self._trainer = Trainer(formulation, device)

    def libraries(self, job: Job) -> list[str]:
        """Those with threads of their own that the job may load."""
        config = job.pack.runs[0].config
        return ["scipy.linalg", *(["torch"] if config["executor"] == "torch" or has_windows(config) else [])]

    def work(self, job: Job) -> Iterator[Event]:
        yield Started(job.number, self._description, self._memory)
        try:
            for progress in self._trainer.train(job.pack, job.deadline - time.time()):
                yield Report(job.number, progress)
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
