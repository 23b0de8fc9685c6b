"""The methods that know all their configs in advance."""

from typing import Any

from pinnsweep.search import section
from pinnsweep.search.section import Section
from pinnsweep.search.space import grid, grid_size, sample
from pinnsweep.search.stages.base import Context, Search, Stage
from pinnsweep.tracking.ledger import Ledger


class Grid(Stage):
    method, keys = "grid", ("space",)

    def __init__(self, name: str, fields: Section, context: Context, has_space: bool = True) -> None:
        super().__init__(name, fields, context)
        if has_space:
            self.read_space(fields)
        self._size = grid_size(self.space)

    @property
    def configs(self) -> int:
        return self._size

    def search(self, ledger: Ledger) -> Search:
        yield self.requests(map(self.config, grid(self.space)))


class Random(Stage):
    method, keys = "random", ("space", "calls", "search_seed")

    def __init__(self, name: str, fields: Section, context: Context) -> None:
        super().__init__(name, fields, context)
        self.read_space(fields)
        self._calls, self._seed = fields.get("calls", section.count), fields.get("search_seed", section.seed, 0)

    @property
    def configs(self) -> int:
        return self._calls

    def search(self, ledger: Ledger) -> Search:
        yield self.requests(map(self.config, sample(self.space, self._calls, self._seed)))

    def record(self) -> dict[str, Any]:
        return super().record() | {"calls": self._calls, "search_seed": self._seed}
