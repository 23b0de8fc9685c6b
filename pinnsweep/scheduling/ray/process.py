"""The process that owns Ray. It lives exactly as long as its connection to the driver."""

import contextlib
import os
import queue
import shutil
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import psutil

from pinnsweep.errors import InputError, SweepError
from pinnsweep.processes import quick_imports
from pinnsweep.scheduling.ray.pool import Setup


def _end(setup: Setup) -> NoReturn:
    """A private Ray holds nothing worth a graceful stop."""
    while children := psutil.Process().children(recursive=True):
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        psutil.wait_procs(psutil.Process().children(), timeout=1)
    shutil.rmtree(setup.scratch, ignore_errors=True)
    os._exit(0)


def _listen(connection: Connection, setup: Setup, jobs: queue.SimpleQueue[Any]) -> None:
    with contextlib.suppress(EOFError, OSError):
        while True:
            jobs.put(connection.recv())
    _end(setup)


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    setup: Setup = connection.recv()
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    listener = threading.Thread(target=_listen, args=(connection, setup, jobs))
    listener.start()
    with contextlib.suppress(ConnectionError):
        try:
            with quick_imports():
                from pinnsweep.scheduling.ray.tuner import serve

            serve(setup, jobs, connection)
        except (InputError, SweepError) as error:
            connection.send(error)
        except Exception as error:
            traceback.print_exc()
            connection.send(SweepError(f"Ray failed: {error}"))
    listener.join()


if __name__ == "__main__":
    main()
