"""Trains a pack, pausing to report progress and to hand over checkpoints."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from pinnsweep.diagnosis.correction import estimate_errors
from pinnsweep.diagnosis.pilot import find_scaling
from pinnsweep.losses.building import BatchMaker
from pinnsweep.losses.metrics import metric_names
from pinnsweep.models.model import Model
from pinnsweep.models.scaling import Scaling
from pinnsweep.models.windows import has_windows
from pinnsweep.optimisers.base import finish_steps, last_epoch
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.training.cost import cost_of
from pinnsweep.training.descent import Descent
from pinnsweep.training.finishing import Finishing
from pinnsweep.training.journal import Journal
from pinnsweep.training.marching import Marching
from pinnsweep.training.pack import Pack, Progress, Segment

Pause = Callable[[], None] | None  # brings the journal's weights up to date; None if no checkpoint is possible now


class Trainer:
    def __init__(
        self, formulation: Formulation, device: str = "cpu", report_seconds: float = 2, checkpoint_seconds: float = 55
    ) -> None:
        self.formulation, self.device = formulation, device
        self.maker = BatchMaker(formulation, self.scaling)
        self._report_seconds, self._checkpoint_seconds = report_seconds, checkpoint_seconds
        self._scalings: dict[Case, Scaling] = {}

    def scaling(self, case: Case) -> Scaling:
        if case not in self._scalings:
            self._scalings[case] = find_scaling(self.formulation, case)
        return self._scalings[case]

    def journal(self, pack: Pack) -> Journal:
        self._scalings |= pack.scalings
        return Journal(pack, metric_names(self.formulation), self.device)

    def train(self, pack: Pack, seconds: float = math.inf) -> Iterator[Progress]:
        """The last item ends every run's segments. It comes early if `seconds` run out."""
        started = reported = saved = time.monotonic()
        journal = self.journal(pack)
        for share, pause in self._work(pack, journal):
            if (now := time.monotonic()) - started >= seconds and pause:
                pause()
                yield Progress(min(share, 0.999), journal.segments(), journal.latest, last=True)
                return
            if now - reported >= self._report_seconds:
                reported, segments = now, []
                if pause and now - saved >= self._checkpoint_seconds:
                    pause()
                    saved, segments = now, journal.segments()
                yield Progress(share, segments, journal.latest)
        yield Progress(1.0, journal.segments(), journal.latest, last=True)

    def segments(self, pack: Pack) -> list[Segment]:
        return [segment for progress in self.train(pack) for segment in progress.segments]

    def _work(self, pack: Pack, journal: Journal) -> Iterator[tuple[float, Pause]]:
        if has_windows(pack.runs[0].config):
            yield from self._march(pack, journal)
        else:
            yield from self._descend_and_finish(pack, journal)
        for run, entry in zip(pack.runs, journal.entries) if pack.is_estimated else ():
            if not entry.diverged and entry.weights is not None and not entry.estimate:
                yield 0.999, None
                model = Model(self.formulation.outline, run.config, self.maker.scaling(run), entry.weights)
                (entry.estimate,) = estimate_errors(self.formulation, Case.of(run.config, run.seed), [model])

    def _march(self, pack: Pack, journal: Journal) -> Iterator[tuple[float, Pause]]:
        (run,) = pack.runs
        marching = Marching(self.maker, run, pack.state, self.device, journal)
        for _ in marching.iterate(pack.stop):
            share = np.interp(marching.covered * last_epoch(run.config), [pack.start, pack.stop], [0, 0.999])
            yield float(share), lambda: None

    def _descend_and_finish(self, pack: Pack, journal: Journal) -> Iterator[tuple[float, Pause]]:
        config, is_polish = pack.runs[0].config, bool(pack.runs[0].parent)
        cost = cost_of(self.formulation, config)
        first = config["epochs"] if is_polish and not pack.start else pack.start

        def share(epoch: float) -> float:
            return cost.flops(first, epoch) / cost.flops(first, pack.stop)

        if not is_polish and (pack.start < config["epochs"] or pack.state is None):
            descent = Descent(self.maker, pack, self.device, journal)
            while not descent.done:
                descent.advance(self._report_seconds / 2)
                if not descent.done:
                    yield share(descent.epoch), descent.hand_over
            descent.hand_over()
        elif pack.state:
            for entry, weights in zip(journal.entries, pack.state.weights):
                entry.weights = weights
        if pack.stop == last_epoch(config):
            adam_share = share(max(first, config["epochs"]))
            for runs_done, pause in self._finish(pack, journal):
                yield adam_share + (1 - adam_share) * runs_done / len(pack.runs), pause

    def _finish(self, pack: Pack, journal: Journal) -> Iterator[tuple[float, Pause]]:
        evidence = self.formulation.evidence
        for index, (run, entry) in enumerate(zip(pack.runs, journal.entries)):
            config, steps = run.config, finish_steps(run.config)
            is_noisy = evidence.observations is not None and (not evidence.is_synthetic or config["noise"] > 0)
            has_intervals = is_noisy and config.get("unknowns") == "trained" and self.formulation.outline.unknowns
            if entry.diverged or not (steps or has_intervals):
                continue
            with journal.untimed():
                finishing = Finishing(self.maker, run, journal, index)
            for _ in finishing.iterate() if steps else ():
                yield index + (entry.reached - config["epochs"]) / steps, lambda: None
            if has_intervals and not entry.diverged:
                finishing.add_intervals()
            # Without a finish, the waiting runs would be handed over as finished before they have their intervals.
            yield index + 1, (lambda: None) if steps and index + 1 < len(pack.runs) else None
