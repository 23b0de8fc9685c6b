"""The search methods. None of them knows of Ray."""

from pinnsweep.search.stages.base import Stage
from pinnsweep.search.stages.exhaustive import Grid, Random

METHODS: dict[str, type[Stage]] = {"grid": Grid, "random": Random}
