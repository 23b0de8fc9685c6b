"""Remembers, in the user's cache folder, which kernels have passed on which card and which have failed."""

import contextlib
import hashlib
import os
from pathlib import Path


def verdict_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pinnsweep", "kernels")


class Verdict:
    def __init__(self, kernels: object, launch: object) -> None:
        """A fault counts against the `kernels` however they are launched, and a pass only for this `launch`."""
        self._fault, self._pass = (
            verdict_folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.{kind}"
            for kind, key in (("fault", kernels), ("pass", (kernels, launch)))
        )

    @property
    def has_passed(self) -> bool:
        return os.access(self._pass, os.R_OK)

    @property
    def fault(self) -> str:
        return self._fault.read_text() if os.access(self._fault, os.R_OK) else ""

    def record(self, fault: str = "") -> None:
        with contextlib.suppress(OSError):  # then it is checked again next time
            self._fault.parent.mkdir(parents=True, exist_ok=True)
            (self._fault if fault else self._pass).write_text(fault)
