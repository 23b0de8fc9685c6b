"""The best configs again, on fresh seeds, so that a lucky seed does not win."""

import functools
import itertools
from collections.abc import Sequence

from pinnsweep.errors import InputError
from pinnsweep.search import section
from pinnsweep.search.section import Section
from pinnsweep.search.stages.base import Search, Stage
from pinnsweep.settings import Config
from pinnsweep.store.ledger import Ledger
from pinnsweep.store.record import Trait

_FIRST_SEED = 1_000_000  # above any count of seeds, so that adding some to a search leaves these alone
_DEFAULT_SEEDS = 10


class Replicate(Stage):
    method, keys, traits = "replicate", ("top",), (Trait.FRESH_SEEDS,)

    def read(self, fields: Section) -> None:
        if not self.earlier and not self.imported:
            raise InputError("replicate needs an earlier stage, or `from: SWEEP`")
        self._top = self.read_option(fields, "top", section.count, 1)
        fields.get("seeds", section.count, None)  # its seeds are not the user's to choose
        count = len(self.seeds) if "seeds" in fields or self.context.seeds_are_fixed else _DEFAULT_SEEDS
        used = {seed for stage in self.earlier for seed in stage.seeds}
        first = _FIRST_SEED * (1 + sum(Trait.FRESH_SEEDS in stage.traits for stage in self.earlier))
        self.seeds = list(itertools.islice((seed for seed in itertools.count(first) if seed not in used), count))

    @property
    def sources(self) -> Sequence[Stage]:
        return [] if self.imported else super().sources or self.earlier

    @functools.cached_property
    def configs(self) -> int:
        return min(self._top, sum(stage.configs for stage in self.sources) or 1)

    def typical_configs(self) -> list[Config]:
        starts = self.sources[-1].typical_configs() if self.sources else [self.imported]
        return [self.config(start, {}) for start in starts]

    def search(self, ledger: Ledger) -> Search:
        configs = self.winners(ledger, self.sources, self._top) if self.sources else [self.imported]
        yield self.requests(self.config(config, {}) for config in configs)
