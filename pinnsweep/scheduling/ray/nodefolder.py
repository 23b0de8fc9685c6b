"""A private folder that a sweep's workers on one node share. It goes when the last of them ends, however that is."""

import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# It forks, since Ray ends the children of a worker. The lock comes free when no worker holds it any more.
_REMOVER = """
import fcntl, os, shutil, sys
if os.fork() == 0:
    folder = os.open(sys.argv[1], os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    if os.fstat(folder).st_nlink:
        shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


def hold_node_folder(secret: str) -> Path:
    """For as long as this process lives."""
    folder = Path(tempfile.gettempdir(), f"pinnsweep-{secret}")
    while True:
        try:
            folder.mkdir(0o700)
            is_first = True
        except FileExistsError:
            is_first = False
        try:
            handle = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:  # the last worker before us has just ended
            continue
        if os.fstat(handle).st_uid != os.getuid():
            raise PermissionError(f"{folder} belongs to another user")
        fcntl.flock(handle, fcntl.LOCK_SH)
        if os.fstat(handle).st_nlink:
            break
        os.close(handle)
    if is_first:
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-I", "-S", "-c", _REMOVER, str(folder)]
        subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True, check=True)
    return folder
