"""The options and the output that several commands share."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pinnsweep.errors import InputError, SweepError, located, writing

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_STORE = "mlruns"
_SUFFIXES = {".csv": "csv", ".md": "md", ".tex": "latex", ".json": "json"}


def _assignments(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    from pinnsweep.search.sweepfile import parse_yaml

    values = {}
    for assignment in given:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        with located(f"--set {assignment}"):
            if not equals:
                raise InputError("expected KEY=VALUE")
            values[key] = value if key == "name" else parse_yaml(value)
    return values


store = click.option("--store", default=DEFAULT_STORE, metavar="DIR", help="Where results are kept [./mlruns].")
assignments = click.option(
    "--set", "set", multiple=True, metavar="KEY=VALUE", callback=_assignments, help="Fix a value; may be repeated."
)
points = click.option("--at", required=True, metavar="POINTS.csv", help="A file with a column per coordinate.")
table_format = click.option(
    "--format", "style", type=click.Choice(list(_SUFFIXES.values())), help="[md, or as the output file's suffix says]"
)
output = click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
folder = click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="[./NAME-report]"
)


def running(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--dry-run", is_flag=True, help="Only count the runs, and measure their time and disk."),
        click.option("--time-limit", metavar="TIME", help="Save and end within this time, such as 90m or 12h."),
        click.option("--gpus", type=click.IntRange(0), help="GPUs to use; 0 trains on the CPU [all]."),
        click.option("--cpus", type=click.IntRange(0), help="Cores to use [all]."),
        click.option("--tracking-uri", metavar="URI", help="An MLflow server [$MLFLOW_TRACKING_URI, or the store]."),
        click.option("--address", metavar="RAY", help="A Ray cluster; `local` is a private one, even for a small job."),
        store,
        assignments,
    ):
        command = option(command)
    return command


def choice_of_run(command: Callable[..., None]) -> Callable[..., None]:
    return click.option("--run", metavar="KEY", help="This run, not the best one.")(assignments(store(command)))


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise SweepError("stopped. What was trained is stored; run the same command again to go on") from None


def show(table: "pd.DataFrame", style: str | None = None, output: Path | None = None) -> None:
    from pinnsweep.reports.formats import FORMATS

    if output and output.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".html", ".pdf", ".vtu"):
        raise InputError(f"{output}: tables are written as {', '.join(_SUFFIXES)}")
    text = FORMATS[style or (_SUFFIXES.get(output.suffix.lower(), "csv") if output else "md")](table)
    if output is None:
        click.echo(text, nl=False)
        return
    with writing(output):
        output.write_text(text, encoding="utf-8")
