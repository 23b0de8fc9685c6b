"""A second-order finish for the best runs."""

import functools
import math
from collections.abc import Sequence

from pinnsweep.errors import InputError, SweepError
from pinnsweep.optimisers.base import last_epoch
from pinnsweep.search import section
from pinnsweep.search.pace import bound_of
from pinnsweep.search.section import Section
from pinnsweep.search.stages.base import Search, Stage
from pinnsweep.settings import Config
from pinnsweep.store.ledger import Ledger
from pinnsweep.store.plans import Request
from pinnsweep.store.ranking import rank_sweep

# The other settings say what the parent's weights mean, or concern Adam.
_CHANGEABLE = ("finish", "points_", "weight_", "sampling", "resample", "executor")


class Polish(Stage):
    method, keys = "polish", ("top",)

    def read(self, fields: Section) -> None:
        if not self.earlier or self.imported or "seeds" in fields:
            raise InputError("polish continues the runs of earlier stages of this sweep, with their seeds")
        self._top, self.seeds = self.read_option(fields, "top", section.count, 1), [0]
        if frozen := [name for name in self.own_settings if not name.startswith(_CHANGEABLE)]:
            raise InputError(f"settings: {frozen[0]} cannot change once a run is trained")
        if self.config({}, {})["finish"] == "none":
            raise InputError("polish needs a finish other than `none`")

    @property
    def sources(self) -> Sequence[Stage]:
        return super().sources or self.earlier

    @functools.cached_property
    def configs(self) -> int:
        return min(self._top, sum(stage.runs for stage in self.sources))

    def config(self, start: Config, chosen: Config) -> Config:
        """With the parent's finish if the sweep states one, and otherwise Broyden's."""
        settings = self.context.settings
        if bound_of(start):  # the parent's finish was made to end where the parent is now
            start = {**start, **{name: settings[name] for name in ("finish_error", "finish_steps", "resample_every")}}
        stated = settings["finish"] if "finish" in self.context.stated else "none"
        if stated != "none" and start.get("finish") != "none":
            return super().config(start, chosen)
        finish = {"finish": "broyden" if stated == "none" else stated, "finish_steps": settings["finish_steps"]}
        return super().config({**start, **finish}, chosen)

    def typical_configs(self) -> list[Config]:
        return [self.config(config, {}) for config in self.sources[-1].typical_configs()]

    def mean_stretch(self, config: Config) -> tuple[float, float]:
        return config["epochs"], last_epoch(config)

    def search(self, ledger: Ledger) -> Search:
        context, requests = self.context, []
        for case in rank_sweep(ledger, [stage.name for stage in self.sources], as_asked=True):
            finished = ([each for each in score.results if each.status == "finished"] for score in case)
            ranked = [
                run
                for runs in finished
                for run in sorted(runs, key=lambda each: each.metrics.get(context.objective, math.inf))
            ]
            for parent in (result.run for result in ranked[: self._top]):
                config = self.config(parent.config, {})
                (run,) = context.runs(config, [parent.seed], parent.key)
                requests.append(Request(run, last_epoch(config)))
        if not requests:
            raise SweepError(f"the stage '{self.name}' has nothing to polish: no earlier run finished")
        yield requests
