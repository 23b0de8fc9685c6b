"""The signs of a wrong winner that need no exact solution, such as seeds that end on different fields."""

from collections.abc import Iterator

import numpy as np

from pinnsweep.problems.formulation import Case
from pinnsweep.reports.formats import describe
from pinnsweep.reports.selection import Selection
from pinnsweep.store.ledger import MOST_CASES_SHOWN
from pinnsweep.store.ranking import ConfigScore

_MOST_SEEDS, _POINTS = 16, 1024
_TOLERANCE = 0.1


def disagreement(selection: Selection, score: ConfigScore) -> dict[str, float]:
    """For each field: the deviation between seeds, over how much their mean varies across the domain.

    Seeds that saw different noise are not expected to agree.
    """
    models = [selection.ledger.model(each.run) for each in score.results if each.status == "finished"][:_MOST_SEEDS]
    if len(models) < 2 or len({Case.of(score.config, each.run.seed) for each in score.results}) > 1:
        return {}
    outline = models[0].outline
    points = dict(zip(outline.domain, outline.domain.everywhere.even_points(_POINTS)))
    predictions, shares = [model(*outline.fields, **points) for model in models], {}
    for field in outline.fields:
        values = np.array([each[field] for each in predictions])
        values = values[:, np.isfinite(values).all(0)]
        # A field that is flat has no variation to compare with; its natural size stands in.
        natural = max(w for name, (w, _) in models[0].scaling.fields.items() if name.startswith(f"{field}."))
        shares[field] = (
            float(np.sqrt(values.var(0, ddof=1).mean()) / max(values.mean(0).std(), natural)) if values.size else 0.0
        )
    return shares


def warnings_about(selection: Selection) -> Iterator[str]:
    for best, *_ in selection.cases[:MOST_CASES_SHOWN]:
        where = f" for {describe(case)}" if (case := selection.case_of(best.config)) else ""
        for field, share in disagreement(selection, best).items():
            if share > _TOLERANCE:
                yield (
                    f"the seeds of the best config{where} disagree on {field} by {share:.0%} of its variation; "
                    "it has not converged, or the problem has more than one solution"
                )
        unknowns = selection.sweep.outline.unknowns
        if free := [name for name in unknowns if any(run.metrics.get(f"ci_{name}") == np.inf for run in best.results)]:
            yield f"the observations{where} do not determine {', '.join(free)}: other values fit them equally well"
        if best.failed:
            yield f"the best config{where} lost {best.failed} of its {len(best.results)} seeds"
