from pinnsweep.search.stages.base import Stage


class Ends(Stage):
    """The lowest corner of its space, and the highest."""

    method, keys, configs = "ends", ("space",), 2

    def read(self, fields):
        self.read_space(fields)

    def search(self, ledger):
        corners = [{name: each.at(share) for name, each in self.space.items()} for share in (0, 1)]
        yield self.requests(self.config(start, corner) for start in self.starting_points(ledger) for corner in corners)
