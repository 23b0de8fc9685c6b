"""The verbs for writing a problem of one's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from pinnsweep.errors import InputError, writing
from pinnsweep.isolation import plain_torch
from pinnsweep.losses.groups import training_groups
from pinnsweep.models.base import network_for
from pinnsweep.models.scaling import affine_layer
from pinnsweep.problems.checks import (
    advice_on_zero,
    describe_mismatch,
    exact_mismatches,
    is_solved_by_zero,
    open_boundaries,
)
from pinnsweep.problems.formulation import Case
from pinnsweep.problems.terms import Term
from pinnsweep.scheduling.cases import pilot_on_one_thread
from pinnsweep.search.sweep import load_sweep
from pinnsweep.store.folder import Store, parse_sweep_name

if TYPE_CHECKING:
    import pandas as pd

_TEMPLATES = Path(__file__).parents[1] / "templates"
_PICTURES = (".png", ".pdf", ".svg")


def init(name: str | Path) -> list[Path]:
    """Write NAME.py and NAME.yaml, which run as they are."""
    stem = parse_sweep_name(Path(name).name.removesuffix(".py").removesuffix(".yaml"))
    paths = {Path(name).with_name(stem + suffix): _TEMPLATES / f"problem{suffix}.txt" for suffix in (".py", ".yaml")}
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} exists already")
    for path, template in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(template.read_text(encoding="utf-8")).substitute(name=stem), encoding="utf-8")
    return list(paths)


@dataclass(frozen=True)
class Checked:
    name: str
    runs: int
    parameters: int  # of the first config, which the tables also describe
    terms: "pd.DataFrame"
    fields: "pd.DataFrame"
    unknowns: "pd.DataFrame"
    faults: list[str]  # in the exact solution; any other fault raises InputError
    open_boundaries: list[str]  # the parts of the boundary that have no condition


@plain_torch()
def check(
    sweep: str | Path | Mapping[str, Any],
    *,
    set: Mapping[str, Any] | None = None,
    store: str | Path = "mlruns",
    output: str | Path | None = None,
) -> Checked:
    """Make `run`'s checks, find the scales, and train nothing. `output` names a picture of the domain."""
    if output and Path(output).suffix.lower() not in _PICTURES:
        raise InputError(f"{output}: the picture is written as {', '.join(_PICTURES)}")
    resolved = load_sweep(sweep, set, Store(store))
    import pandas as pd

    formulation, config = resolved.formulation, resolved.stages[0].typical_configs()[0]
    outline, case = formulation.outline, Case.of(config)
    if output:
        from pinnsweep.reports.domain_figure import save_domain_figure  # Matplotlib is slow to load

        with writing(Path(output)):
            save_domain_figure(formulation, config, resolved.stages[0].seeds[0], Path(output))
    formulation.reference(dict(case.constants))
    if is_solved_by_zero(formulation, case):
        raise InputError(advice_on_zero(formulation))
    scaling, mismatches = pilot_on_one_thread(formulation, case), list(exact_mismatches(formulation, case))
    shares = {term: share for term, share, _ in mismatches}

    def row(term: Term, points: int) -> dict[str, Any]:
        asked = dict.fromkeys(formulation.problem.spell(*key[1:]) for key in sorted(term.needs.derivatives))
        scales = ", ".join(f"{scale:g}" for scale in scaling.terms[term.label])
        described = {
            "term": term.label,
            "kind": term.kind,
            "derivatives": ", ".join(asked),
            "points": points,
            "scales": scales,
        }
        return described | ({"exact_residual": shares.get(term, float("nan"))} if shares else {})

    affine = affine_layer(outline, config, scaling)
    fields = [(key.setting[2:], w, affine[key._replace(kind="b")]) for key, w in affine.items() if key.kind == "w"]
    unknowns = [(name, config[f"guess.{name}"], scaling.unknowns[name]) for name in outline.unknowns]
    return Checked(
        name=resolved.name,
        runs=sum(stage.runs for stage in resolved.stages),
        parameters=network_for(outline, config).parameters,
        terms=pd.DataFrame(
            [
                row(term, group.count)
                for group in training_groups(formulation, config)
                for term in group.terms
                if term not in formulation.priors
            ]
        ),
        fields=pd.DataFrame(fields, columns=["field", "w", "b"]),
        unknowns=pd.DataFrame(unknowns, columns=["unknown", "guess", "rough_estimate"]),
        faults=[describe_mismatch(term, share) for term, share, is_wrong in mismatches if is_wrong],
        open_boundaries=list(open_boundaries(formulation)),
    )
