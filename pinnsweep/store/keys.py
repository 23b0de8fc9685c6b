"""A run's key: the same key means the same training, in this release and every later one."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from pinnsweep.settings import Catalog, Config, Run


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def keyed_runs(fingerprint: str, catalog: Catalog, config: Config, seeds: Iterable[int], parent: str = "") -> list[Run]:
    settings = digest(catalog.keyed(config))
    return [Run(digest([fingerprint, settings, seed, parent]), config, seed, parent) for seed in seeds]
