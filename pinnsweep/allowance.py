"""What this process may use of its machine, within its CPU affinity and the limits of a container or a SLURM job."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

_CONTROL_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MEMORY_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller; version 2 names none


def usable_cores() -> int:
    """Part of a core counts as one."""
    import joblib  # slow to load, and not needed to refuse bad input

    return joblib.cpu_count()


def usable_memory() -> int:
    return min([psutil.virtual_memory().total, *_memory_limits()])


def _memory_limits() -> Iterator[int]:
    """Of this process's control group, and of each that holds it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents) if controller in _MEMORY_LIMITS else ():
            with contextlib.suppress(OSError, ValueError):  # no such file, or no limit
                yield int(
                    (_CONTROL_GROUPS / controller / folder.relative_to("/") / _MEMORY_LIMITS[controller]).read_text()
                )
