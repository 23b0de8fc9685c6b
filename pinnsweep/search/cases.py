"""Prepares each case of a sweep, once, before any of its runs is trained."""

from collections.abc import Iterable

from pinnsweep.errors import located
from pinnsweep.problems.checks import require_finite_residuals
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.tracking.ledger import Ledger
from pinnsweep.training.batches import reference_of
from pinnsweep.training.pilot import find_scaling
from pinnsweep.training.view import Scaling

_MOST_REFERENCES = 12  # a report shows no more cases


class Cases:
    def __init__(self, formulation: Formulation, ledger: Ledger) -> None:
        self._formulation, self._ledger = formulation, ledger
        self._scalings: dict[Case, Scaling] = {}

    def check(self, cases: Iterable[Case]) -> None:
        """Constants that the problem's code refuses are named here, while nothing has started."""
        formulation, ledger = self._formulation, self._ledger
        for position, case in enumerate(sorted(set(cases) - self._scalings.keys(), key=lambda each: each.constants)):
            if ledger.scaling(ledger.plan, case) is None:
                with located(
                    "with "
                    + (", ".join(f"const.{name} = {value:g}" for name, value in case.constants) or "this problem")
                ):
                    require_finite_residuals(formulation, case)
                    reference = reference_of(formulation, dict(case.constants))
                if reference.values and not formulation.evidence.reference and position < _MOST_REFERENCES:
                    ledger.keep_reference(case, reference.values)

    def scaling(self, case: Case) -> Scaling:
        if case not in self._scalings:
            if (scaling := self._ledger.scaling(self._ledger.plan, case)) is None:
                self._ledger.keep_case(case, scaling := find_scaling(self._formulation, case))
            self._scalings[case] = scaling
        return self._scalings[case]
