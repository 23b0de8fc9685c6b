"""The best configs again, on fresh seeds, so that a lucky seed does not win."""

import itertools
from collections.abc import Sequence

from pinnsweep.errors import InputError
from pinnsweep.search import section
from pinnsweep.search.section import Section
from pinnsweep.search.stages.base import Search, Stage
from pinnsweep.settings import Config
from pinnsweep.tracking.ledger import Ledger

_FIRST_SEED = 1_000_000  # above any count of seeds, so that adding some to a search leaves these alone
_DEFAULT_SEEDS = 10


class Replicate(Stage):
    method, keys = "replicate", ("top",)

    def read(self, fields: Section) -> None:
        if not self.earlier and not self.imported:
            raise InputError("replicate needs an earlier stage, or `from: SWEEP`")
        self._top = self.read_option(fields, "top", section.count, 1)
        self._sources: Sequence[Stage] = [] if self.imported else [self.parent] if self.parent else self.earlier
        fields.get("seeds", section.count, None)  # its seeds are not the user's to choose
        count = len(self.seeds) if "seeds" in fields or self.context.seeds_are_fixed else _DEFAULT_SEEDS
        used = {seed for stage in self.earlier for seed in stage.seeds}
        first = _FIRST_SEED * (1 + sum(stage.method == self.method for stage in self.earlier))
        self.seeds = list(itertools.islice((seed for seed in itertools.count(first) if seed not in used), count))

    @property
    def starts(self) -> int:
        return max((stage.cases for stage in self._sources), default=1)

    @property
    def configs(self) -> int:
        return min(self._top, sum(stage.configs for stage in self._sources) or 1)

    @property
    def searched(self) -> list[str]:
        return list(dict.fromkeys([*self.imported, *(name for stage in self._sources for name in stage.searched)]))

    @property
    def needs_results(self) -> bool:
        return bool(self._sources)

    def typical_choices(self) -> list[Config]:
        return [{**stage.own_settings, **each} for stage in self._sources[-1:] for each in stage.typical_choices()] or [
            {}
        ]

    def search(self, ledger: Ledger) -> Search:
        configs = self.winners(ledger, self._sources, self._top) if self._sources else [self.imported]
        yield self.requests(self.config(config, {}) for config in configs)
