"""The error estimates that the driver makes itself, from stored weights."""

import math
import time
from collections.abc import Iterable, Sequence

from pinnsweep.diagnosis.correction import estimate_errors
from pinnsweep.isolation import one_thread
from pinnsweep.problems.formulation import Case, Formulation
from pinnsweep.store.estimates import Estimated
from pinnsweep.store.ledger import Ledger, Result
from pinnsweep.store.ranking import ConfigScore, rank_sweep

_SHARE_OF_TIME = 0.1
_FEWEST_COMPARED, _MOST_COMPARED, _COMPARED_AGAIN = 5, 200, 10


def estimate_runs(
    formulation: Formulation, ledger: Ledger, results: Sequence[Result], seconds: float = math.inf
) -> float:
    """Corrects the first, and for about so many more seconds compares the others with it. Returns the time taken.

    All must have solved the same case with the same data.
    """
    models, estimated, taken = (ledger.model(each.run) for each in results), list[Estimated](), list[float]()
    with one_thread("scipy.linalg")():
        for result, estimate in zip(results, estimate_errors(formulation, _case(results[0]), models)):
            estimated.append(Estimated.of(result.run.key, result.epoch, result.metrics["val_loss"], estimate))
            taken.append(estimate.seconds)
            if len(estimated) > _FEWEST_COMPARED and sum(taken[1:]) >= seconds:
                break
    ledger.estimates.append(estimated)
    return sum(taken)


def estimate_leaders(formulation: Formulation, ledger: Ledger, workers: int, deadline: float) -> None:
    """Each case's winner, and where the estimate is to decide, its rivals. The first estimate is always made."""
    sweep, results = ledger.plan.sweep, ledger.results()
    made = [each.estimate.seconds for each in results if each.estimate and each.estimate.cycles]
    budget = _SHARE_OF_TIME * sum(each.seconds for each in results) / workers
    cases = [case for case in rank_sweep(ledger, by_estimate=False) if case[0].values]
    for position, case in enumerate(cases):
        winner = case[0].best_run(sweep.objective)
        left = min(budget - sum(made[1:]), deadline - time.monotonic())
        if winner.estimate or winner.status != "finished" or left <= (max(made) if made else -budget):
            continue
        share = left / (len(cases) - position)
        rivals = _rivals(winner, case) if sweep.ranks_by_estimate else []
        made.append(taken := estimate_runs(formulation, ledger, [winner, *rivals], share / 2))
        # A comparison is only as good as the correction, which is best when it starts from the best run.
        ranked = sorted(_estimated(ledger, [winner, *rivals]), key=lambda each: each.estimate.badness)  # type: ignore[union-attr]
        if ranked[0].run != winner.run and taken < share:
            made.append(estimate_runs(formulation, ledger, ranked[:_COMPARED_AGAIN]))


def _case(result: Result) -> Case:
    return Case.of(result.run.config, result.run.seed)


def _rivals(winner: Result, case: Sequence[ConfigScore]) -> list[Result]:
    """In the order of their configs' rank."""
    finished = (each for score in case for each in score.results if each.status == "finished" and not each.estimate)
    return [each for each in finished if each is not winner and _case(each) == _case(winner)][:_MOST_COMPARED]


def _estimated(ledger: Ledger, results: Iterable[Result]) -> list[Result]:
    return [again for each in results if (again := ledger.appraised(each)).estimate]
