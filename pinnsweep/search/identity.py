"""Decides which of a store's runs were trained on the problem as it now stands."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from pinnsweep.models.scaling import Scaling
from pinnsweep.models.windows import has_windows
from pinnsweep.problems.fingerprint.description import Describer, Description
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.settings import Run
from pinnsweep.store.files import Damaged
from pinnsweep.store.fingerprints import Fingerprints
from pinnsweep.store.keys import digest
from pinnsweep.store.ledger import Ledger
from pinnsweep.store.plans import Plan
from pinnsweep.training.replaying import scores_as_logged


class Identifier:
    def __init__(self, formulation: Formulation, describer: Describer, folder: Path) -> None:
        """`folder` is the sweep's in the store."""
        self._formulation, self._describer, self._folder = formulation, describer, folder
        self._known = Fingerprints(folder)

    def fingerprint(self, case: Case, description: Description) -> str:
        """That of the stored version which the description matches, or else one that no stored version has."""
        described = self._known.read(case)
        for version in described:
            is_alike = description.matches(version.structure, version.sums)
            if is_alike and all(self._describer.is_unchanged(each, description) for each in version.files):
                return version.fingerprint
        taken = {version.fingerprint for version in described}
        for fingerprint, (plan, runs) in self._stored.get(case.constants, {}).items():
            if fingerprint not in taken and self._is_same_problem(plan, list(runs.values()), description):
                return fingerprint
            taken.add(fingerprint)
        is_new = description.fingerprint not in taken  # an edit may be too small to change the leading digits
        return description.fingerprint if is_new else digest([description.structure, description.sums, sorted(taken)])

    @functools.cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self._folder)

    @functools.cached_property
    def _stored(self) -> dict[tuple, dict[str, tuple[Plan, dict[str, Run]]]]:
        """By constants and fingerprint: the last plan that had it, and all its trained runs."""
        stored: dict[tuple, dict[str, tuple[Plan, dict[str, Run]]]] = {}
        for plan, run in self._ledger.trained_runs():
            case = Case.of(run.config)
            versions = stored.setdefault(case.constants, {})
            versions.setdefault(plan.sweep.fingerprint_of(case), (plan, {}))[1][run.key] = run
        return stored

    def _is_same_problem(self, plan: Plan, runs: list[Run], description: Description) -> bool:
        """For a version without a description, as in format 1: its sources must be ours, and its runs score alike."""
        formulation = self._formulation
        own, stored = (
            (dict(each.domain), each.regions, each.domain.time, each.fields, each.unknowns)
            for each in (formulation.outline, plan.sweep.outline)
        )
        if own != stored or plan.sweep.truth != formulation.evidence.truth:
            return False
        if not runs[0].config.keys() <= formulation.catalog.keys() or not all(self._sources_agree(plan, description)):
            return False
        scalings = {run.key: self._ledger.scaling(plan, Case.of(run.config)) for run in runs}
        scaled = [(run, scaling) for run in runs if (scaling := scalings[run.key])]
        return were_trained_with(formulation, self._ledger, scaled)

    def _sources_agree(self, plan: Plan, description: Description) -> Iterator[bool]:
        """For each stored copy of a file that this case uses. A bundled problem's own file is not among those."""
        describer = self._describer
        files = [*describer.code_files, *description.files, *self._formulation.evidence.files]
        for kind, copy in ((each, path) for each in (plan.folder / "source").glob("*/") for path in each.rglob("*")):
            # Files beside the problem keep their relative path; any other has a number before its name.
            name = copy.name.partition("-")[2] if kind.name == "data" else copy.relative_to(kind).as_posix()
            if namesakes := [path for path in files if path.as_posix().endswith(f"/{name}")]:
                yield any(describer.digest_of(copy.read_bytes(), path) == describer.content(path) for path in namesakes)


def were_trained_with(formulation: Formulation, ledger: Ledger, runs: list[tuple[Run, Scaling]]) -> bool:
    """Whether the oldest and the newest of these stored runs give the metrics that they logged."""
    segments, verdicts = ledger.segments, []
    by_age = sorted(runs, key=lambda each: segments.chains[each[0].key][0].file)
    for run, scaling in by_age[:1] + by_age[1:][-1:]:
        tip = segments.chains[run.key][-1]
        epochs = [0] if tip.outcome == "diverged" else [0, tip.stop]
        logged = {epoch: segments.metrics_at(run.key, epoch) for epoch in epochs}
        if scaling.terms.keys() != {term.label for term in formulation.terms}:
            return False
        with contextlib.suppress(Damaged):
            for epoch, metrics in logged.items():
                if metrics and (epoch or not (run.parent or has_windows(run.config))):
                    weights = segments.weights(run.key) if epoch else None
                    verdicts.append(scores_as_logged(formulation, scaling, run, weights, metrics))
    return bool(verdicts) and all(verdicts)
