"""Ends a command soon after Ctrl-C or SIGTERM, whatever it is doing."""

import os
import signal
import threading
import time

_GRACE_SECONDS = 7
_STOPS = (signal.SIGTERM, signal.SIGINT)


def stop_on_signals() -> None:
    """Python handles a signal only between calls into libraries, so a thread stands by to end the process.

    That is safe at any moment: the store's files are whole or absent, and helpers end when their pipes close.
    """
    # A scheduler's stop is handled like Ctrl-C; and a shell starts background jobs with SIGINT ignored.
    for stop in _STOPS:
        signal.signal(stop, signal.default_int_handler)
    arrivals, notices = os.pipe()
    os.set_blocking(notices, False)
    signal.set_wakeup_fd(notices)
    threading.Thread(target=_end_after_grace, args=(arrivals,), daemon=True).start()


def _end_after_grace(arrivals: int) -> None:
    while os.read(arrivals, 1)[0] not in _STOPS:
        continue
    time.sleep(_GRACE_SECONDS)
    try:
        os.write(2, b"\nError: stopped\n")
    finally:
        os._exit(1)
