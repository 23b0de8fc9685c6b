"""Tells one store's sweep from another's of the same name, on an MLflow server that they share."""

import os
import uuid
from pathlib import Path
from typing import NamedTuple

from pinnsweep.store.files import read_json, write_json
from pinnsweep.store.ledger import Ledger
from pinnsweep.store.summary import stored_version


class Origin(NamedTuple):
    id: str
    folder: str
    user: int
    untagged_summary: str | None  # the version of the last one that was logged without an id, by format 1


def read_origin(sweep_folder: Path) -> Origin | None:
    try:
        return read_json(sweep_folder / "origin.json", lambda record: Origin(**record))
    except OSError:  # another user's folder
        return None


def claim_origin(ledger: Ledger) -> None:
    """For the writer alone. A store that was moved keeps its id, and a copy gets a new one."""
    known, here = read_origin(ledger.folder), (str(ledger.folder), os.getuid())
    if known is None:
        origin = Origin(uuid.uuid4().hex, *here, stored_version(ledger.folder))
    elif known.folder == here[0]:
        return
    elif known.user != here[1] or read_origin(Path(known.folder)) == known:
        origin = Origin(uuid.uuid4().hex, *here, None)
    else:
        origin = known._replace(folder=here[0])
    write_json(ledger.folder / "origin.json", origin._asdict())
