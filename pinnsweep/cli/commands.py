"""One function per command."""

import contextlib
import shlex
from pathlib import Path
from typing import Any

import click

import pinnsweep
from pinnsweep.cli import options
from pinnsweep.cli.options import show
from pinnsweep.errors import SweepError

_ROWS_AFTER_RUN = 10


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pinnsweep")
def commands() -> None:
    """Hyperparameter search and experiment tracking for physics-informed neural networks."""


@commands.command()
@click.argument("sweep")
@options.assignments
@options.store
@click.option("--address", metavar="RAY", help="Run on this Ray cluster, not on a private local one.")
@click.option("--tracking-uri", metavar="URI", help="Log to this MLflow server [$MLFLOW_TRACKING_URI, or the store].")
@click.option("--cpus", type=click.IntRange(0), help="Cores of the private Ray [all].")
@click.option("--gpus", type=click.IntRange(0), help="GPUs of the private Ray; 0 trains on the CPU [all].")
def run(sweep: str, store: str, **arguments: Any) -> None:
    """Run SWEEP, a file or a bundled name. Running it again trains only what is missing."""
    try:
        summary = pinnsweep.run(sweep, store=store, **arguments)
    except KeyboardInterrupt:
        raise SweepError("stopped. What was trained is stored; run the same command again to go on") from None
    show(pinnsweep.table(summary.name, top=_ROWS_AFTER_RUN, store=store))
    stages = pinnsweep.status(summary.name, store=store)
    if len(stages) > 1:
        click.echo()
        show(stages.drop(columns=["sweep", "state"]))
    program, name = click.get_current_context().find_root().info_name, shlex.quote(summary.name)
    where = "" if store == options.DEFAULT_STORE else f" --store {shlex.quote(store)}"
    total = sum(summary.statuses.values())
    click.echo(
        f"\n{total} runs: {summary.trained} trained now, {total - summary.trained} already stored. Next:", err=True
    )
    click.echo(f"  {program} ui{where}\n  {program} table {name} best -o best.csv{where}", err=True)
    if failed := summary.statuses.get("failed"):
        raise SweepError(f"{failed} runs failed; `table {name} runs` says why, and running again retries them")


@commands.command("list")
def list_bundled() -> None:
    """List the bundled sweeps and problems."""
    show(pinnsweep.list_bundled())


@commands.command()
@click.argument("name", required=False)
@options.store
@options.table_format
def status(name: str | None, store: str, style: str | None) -> None:
    """Show how far each stage has come, for the sweep NAME or for all."""
    show(pinnsweep.status(name, store=store), style)


@commands.command()
@options.store
@click.option("--port", default=5000, type=click.IntRange(1, 65535), help="[5000]")
def ui(store: str, port: int) -> None:
    """Serve the MLflow UI on 127.0.0.1."""
    with contextlib.suppress(KeyboardInterrupt):
        pinnsweep.ui(store=store, port=port)


@commands.command()
@click.argument("name")
@click.argument("kind", default="best")
@click.option("--stage", help="Only this stage's runs.")
@click.option("--top", type=click.IntRange(1), help="Only the best N of each case.", metavar="N")
@options.table_format
@options.output
@options.store
def table(name: str, kind: str, style: str | None, output: Path | None, **arguments: Any) -> None:
    """Print a table of the sweep NAME. KIND is best, runs or history."""
    show(pinnsweep.table(name, kind, **arguments), style, output)


@commands.command()
@click.argument("problem")
@options.points
@options.assignments
@options.output
def reference(problem: str, output: Path | None, **arguments: Any) -> None:
    """Print the exact solution of PROBLEM, a bundled name or file.py:variable, as CSV."""
    show(pinnsweep.reference(problem, **arguments), None if output else "csv", output)
