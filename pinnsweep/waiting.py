"""Tells the user what is going on, if it takes long."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

_FIRST_PAUSE, _SECOND_PAUSE, _LONGEST_PAUSE = 1.2, 5, 15


@contextlib.contextmanager
def announced(label: str, shown: bool = True) -> Iterator[None]:
    """From a thread, since the work may be one long call into a library."""
    done, started = threading.Event(), time.monotonic()

    def remind() -> None:
        pause = _FIRST_PAUSE
        while not done.wait(pause):
            from tqdm import tqdm  # writes around a progress bar

            tqdm.write(f"{label} ({tqdm.format_interval(time.monotonic() - started)})", file=sys.stderr)
            pause = min(max(_SECOND_PAUSE, 1.5 * pause), _LONGEST_PAUSE)

    if shown:
        threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        done.set()
