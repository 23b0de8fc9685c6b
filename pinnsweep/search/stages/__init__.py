"""The search methods. None of them knows of Ray."""

from pinnsweep.parts import STAGES, load_part
from pinnsweep.search.stages.base import Stage

METHODS: dict[str, type[Stage]] = {name: load_part(address) for name, address in STAGES.items()}
