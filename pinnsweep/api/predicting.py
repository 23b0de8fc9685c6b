"""The verbs that use a trained network."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pinnsweep.api.results import open_ledger
from pinnsweep.errors import InputError, NotSolvedWarning, require_known, writing
from pinnsweep.models.model import Model
from pinnsweep.reports.formats import describe
from pinnsweep.reports.selection import Selection
from pinnsweep.search.pointfiles import read_samples


def model(
    name: str, *, run: str | None = None, set: Mapping[str, Any] | None = None, store: str | Path = "mlruns"
) -> Model:
    """The best run of the best config, as a callable. `set` picks a case; `run` is a key, or the start of one."""
    selection = Selection(open_ledger(store, name))
    if run is not None:
        matches = [result for result in selection.results if result.run.key.startswith(run)]
        if len(matches) != 1:
            raise InputError(
                f"{len(matches)} runs of '{name}' have a key that starts with '{run}'; `table {name} runs` lists them"
            )
        if matches[0].status not in ("finished", "pruned"):
            raise InputError(f"the run {matches[0].run.key} is {matches[0].status}")
        return selection.ledger.model(matches[0].run)
    require_known("setting of a case", set or {}, selection.sweep.cases)
    winners = [
        best for best, *_ in selection.cases if all(best.config[key] == value for key, value in (set or {}).items())
    ]
    if len(winners) != 1:
        cases = "; ".join(
            describe(selection.case_of(best.config) | {key: best.config[key] for key in set or {}})
            for best, *_ in selection.cases[:12]
        )
        raise InputError(
            f"{len(winners)} cases fit; choose one with --set, or a run with --run. The cases: {cases or 'none'}"
        )
    if not winners[0].values:
        raise InputError(f"no run of '{name}' has finished")
    return selection.ledger.model(winners[0].best_run(selection.objective).run)


def predict(name: str, at: Any = None, *, output: str | Path | None = None, **choice: Any) -> pd.DataFrame:
    """The fields and observables at some points: a file, a DataFrame or a dict. The other keywords are `model`'s.

    `output` names a .vtu file for ParaView. Without points, that has a mesh of the whole domain.
    """
    if output and Path(output).suffix.lower() != ".vtu":
        raise InputError(f"output: expected a .vtu file, got {output}; the table that is returned can write any other")
    if at is None and not output:
        raise InputError("give the points with --at, or ask for a mesh of the whole domain with -o FILE.vtu")
    trained = _with_warning(model(name, **choice))
    if left_out := [each for each, program in trained.outline.observables.items() if program is None]:
        warnings.warn(
            f"{', '.join(left_out)}: left out, since only the problem's own code can evaluate it", stacklevel=2
        )
    if at is not None:
        points = dict(zip(trained.outline.domain, read_samples(at, trained.outline.domain).points))
        columns = points | trained(**points)
    if output:
        from pinnsweep.reports import paraview

        with writing(Path(output)):
            if at is None:
                columns = paraview.write_mesh(Path(output), trained)
            else:
                paraview.write_points(Path(output), trained.outline.domain, columns)
    table = pd.DataFrame(columns)
    table.attrs = {"error_estimate": trained.error_estimate, "solved": trained.solved, "verdict": trained.verdict}
    return table


def export(name: str, output: str | Path, **choice: Any) -> Path:
    """Write a `torch.export` program from points [count, coordinates] to fields. The keywords are `model`'s."""
    trained, path = _with_warning(model(name, **choice)), Path(output)
    if path.suffix.lower() in (".onnx", ".h5", ".npz", ".safetensors"):
        raise InputError(f"{path}: the file is a torch.export program; name it {path.with_suffix('.pt2').name}")
    from pinnsweep.models.exporting import export_model

    with writing(path):
        export_model(trained, path)
    return path


def _with_warning(trained: Model) -> Model:
    if trained.estimate and not trained.solved:
        warnings.warn(trained.verdict, NotSolvedWarning, stacklevel=3)
    return trained
