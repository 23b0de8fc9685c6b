"""The search methods. None of them knows of Ray."""

from pinnsweep.search.stages.base import Stage
from pinnsweep.search.stages.bayes import Bayes
from pinnsweep.search.stages.exhaustive import Compare, Grid, Random
from pinnsweep.search.stages.genetic import Genetic
from pinnsweep.search.stages.halving import Halving
from pinnsweep.search.stages.polish import Polish
from pinnsweep.search.stages.replicate import Replicate

METHODS: dict[str, type[Stage]] = {
    kind.method: kind for kind in (Grid, Random, Bayes, Halving, Replicate, Compare, Genetic, Polish)
}
