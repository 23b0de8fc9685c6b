"""Prepares each case of a sweep, once, before any of its runs is trained."""

import functools
from collections.abc import Iterable, Mapping

import numpy as np

from pinnsweep.diagnosis.pilot import find_scaling
from pinnsweep.errors import located
from pinnsweep.geometry.meshing import figure_points
from pinnsweep.isolation import one_thread
from pinnsweep.models.scaling import Scaling
from pinnsweep.problems.evidence import Samples
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.problems.numpy_scope import exact_values
from pinnsweep.scheduling.progress import Display
from pinnsweep.search.identity import were_trained_with
from pinnsweep.search.sweep import Sweep
from pinnsweep.settings import Run
from pinnsweep.store.fingerprints import Fingerprints
from pinnsweep.store.ledger import MOST_CASES_SHOWN, Ledger


def pilot_on_one_thread(formulation: Formulation, case: Case) -> Scaling:
    with one_thread("scipy.linalg")():
        return find_scaling(formulation, case)


class Cases:
    def __init__(self, sweep: Sweep, ledger: Ledger, display: Display) -> None:
        self._sweep, self._formulation, self._ledger, self._display = sweep, sweep.formulation, ledger, display
        self._prepared: set[Case] = set()
        self._scalings: dict[Case, Scaling] = {}

    @functools.cached_property
    def _trained(self) -> dict[Case, dict[str, Run]]:
        """The stored runs on this version of the problem."""
        trained: dict[Case, dict[str, Run]] = {}
        for _, run in self._ledger.trained_runs(like=self._ledger.plan):
            trained.setdefault(Case.of(run.config), {})[run.key] = run
        return trained

    def prepare(self, cases: Iterable[Case]) -> None:
        formulation, ledger = self._formulation, self._ledger
        for position, case in enumerate(sorted(set(cases) - self._prepared, key=lambda each: each.constants)):
            self._prepared.add(case)
            description = self._sweep.descriptions[case.constants]
            Fingerprints(ledger.folder).keep(case, ledger.plan.sweep.fingerprint_of(case), description)
            is_new = ledger.scaling(ledger.plan, case) is None
            is_shown = formulation.scored and not formulation.evidence.reference and position < MOST_CASES_SHOWN
            if is_new or (is_shown and not ledger.reference(case)):
                with located(case.label), self._display.step(f"Computing the exact solution {case.label}"):
                    reference = formulation.reference(dict(case.constants))
                if is_shown:
                    ledger.keep_reference(case, self._for_figures(case, reference))
            if is_new and case in self._trained:
                self.scaling(case)  # their scales were lost; this decides whether they stay

    def scaling(self, case: Case) -> Scaling:
        if case not in self._scalings:
            self._scalings[case] = self._ledger.scaling(self._ledger.plan, case) or self._new_scaling(case)
        return self._scalings[case]

    def _for_figures(self, case: Case, scored: Samples) -> Mapping[str, np.ndarray]:
        problem = self._formulation.problem
        if problem.domain.has_grid:
            return scored.values
        points = figure_points(problem.domain)
        exact = exact_values(problem, points, dict(case.constants), self._formulation.evidence.truth)
        return dict(zip(problem.domain, points)) | exact

    def _new_scaling(self, case: Case) -> Scaling:
        with self._display.step(f"Finding the scales {case.label}"):
            scaling = pilot_on_one_thread(self._formulation, case)
        self._sweep.sources.require_unchanged()
        runs = self._trained.get(case, {})
        if runs and not were_trained_with(self._formulation, self._ledger, [(run, scaling) for run in runs.values()]):
            self._display.note(f"The scales {case.label} were lost and came out differently; its runs start afresh")
            self._ledger.segments.forget(runs)
        self._ledger.keep_case(case, scaling)
        return scaling
