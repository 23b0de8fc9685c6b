"""The process that feeds MLflow. It ends when told to and caught up, or at once if the driver dies.

Its arguments are a store and the sweep to follow. Without a sweep, it brings the store's database up to date.
"""

import contextlib
import functools
import json
import logging
import os
import sys
import threading
from pathlib import Path
from typing import Any

from pinnsweep.processes import quick_imports
from pinnsweep.store.folder import Store
from pinnsweep.tracking.database import NO_WAITING_FOR_DISK, inode
from pinnsweep.tracking.mirror import URI_VARIABLE
from pinnsweep.tracking.tracker import Tracker
from pinnsweep.tracking.writer import Writer, without_credentials


def _open_client(store: Store, place: str | Path) -> Tracker:
    """On a server's address, or on a database in the store's folder, which is the working one."""
    with quick_imports():
        from pinnsweep.tracking.client_tracker import ClientTracker

        if isinstance(place, Path):
            _follow_replacements(store.database)
        return ClientTracker(f"sqlite:///{place.name}" if isinstance(place, Path) else place)


@functools.cache
def _follow_replacements(database: Path) -> None:
    """MLflow pools its connections for good, and they would go on leading to a file that was set aside."""
    from sqlalchemy import event, exc, pool

    @event.listens_for(pool.Pool, "connect")
    def note(connection: Any, record: Any) -> None:
        record.info["file"] = inode(database)
        connection.execute(NO_WAITING_FOR_DISK)

    @event.listens_for(pool.Pool, "checkout")
    def check(connection: Any, record: Any, proxy: Any) -> None:
        if record.info["file"] != inode(database):
            raise exc.DisconnectionError


def _watch_driver(finishing: threading.Event) -> None:
    while os.read(0, 64):
        finishing.set()
    os._exit(1)


def _record_without_credentials(*arguments: Any, **keywords: Any) -> logging.LogRecord:
    record = logging.LogRecord(*arguments, **keywords)
    record.msg, record.args, record.exc_info = without_credentials(record.getMessage()), None, None
    return record


def main() -> None:
    store, uri = Store(sys.argv[1]), os.environ[URI_VARIABLE] or None
    writer = Writer(store, next(iter(sys.argv[2:]), None), uri, functools.partial(_open_client, store))
    logging.setLogRecordFactory(_record_without_credentials)
    threading.Thread(target=_watch_driver, args=(writer.finishing,), daemon=True).start()
    if uri:
        from pinnsweep.tracking.throttling import wait_when_throttled

        wait_when_throttled()
    else:
        os.chdir(store.folder)
    with contextlib.redirect_stdout(sys.stderr):
        cause = writer.run()
    print(json.dumps([writer.notes, writer.link, cause]), flush=True)


if __name__ == "__main__":
    os.nice(10)  # like Ray's workers, it gives way to the UI
    main()
    os._exit(0)  # all is written, and unloading MLflow takes a second
