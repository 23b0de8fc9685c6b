"""One function per command."""

import contextlib
import shlex
import warnings
from pathlib import Path
from typing import Any

import click

import pinnsweep
from pinnsweep.cli import options
from pinnsweep.cli.options import show
from pinnsweep.errors import InputError, NotSolvedWarning, SweepError
from pinnsweep.waiting import announced

_ROWS_AFTER_RUN = 10
_NOT_SOLVED = 3  # the exit status


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pinnsweep")
def commands() -> None:
    """Hyperparameter search and experiment tracking for physics-informed neural networks."""


@announced("Timing the sweep")
def _show_estimate(sweep: str, arguments: dict[str, Any]) -> None:
    from tqdm import tqdm

    table = pinnsweep.estimate(sweep, **{name: arguments[name] for name in ("set", "store", "cpus", "gpus")})
    show(table.assign(seconds=table.seconds.map(tqdm.format_interval)).rename(columns={"seconds": "time"}))
    click.echo(
        f"\n{sweep}: {table.runs.sum():,} runs, {table.stored.sum():,} of them stored. The rest take about "
        f"{tqdm.format_interval(table.seconds.sum())} and {table.megabytes.sum():,.1f} MB, "
        f"by timings on this machine's {table.attrs['workers']}.\n"
    )


@commands.command()
@click.argument("sweep")
@options.running
def run(sweep: str, dry_run: bool, **arguments: Any) -> None:
    """Run SWEEP, a file or a bundled name. Running it again trains only what is missing."""
    if dry_run:
        _show_estimate(sweep, arguments)
        return
    store = arguments["store"]
    with options.resumable():
        summary = pinnsweep.run(sweep, **arguments)
    with announced("Reading the results"):
        best = pinnsweep.table(summary.name, top=_ROWS_AFTER_RUN, store=store)
        stages = pinnsweep.status(summary.name, store=store)
    show(best)
    if len(stages) > 1:
        click.echo()
        show(stages.drop(columns=["sweep", "state"]))
    if summary.has_unknowns:
        click.echo()
        show(pinnsweep.table(summary.name, "estimates", store=store))
    program, name = click.get_current_context().find_root().info_name, shlex.quote(summary.name)
    where = "" if store == options.DEFAULT_STORE else f" --store {shlex.quote(store)}"
    total, stored = (
        sum(summary.statuses.values()),
        sum(summary.statuses.get(each, 0) for each in ("finished", "diverged", "pruned")),
    )
    click.echo(
        f"\n{total} runs: {summary.trained} trained now, {max(0, stored - summary.trained)} already stored. Next:",
        err=True,
    )
    if summary.link:
        click.echo(f"  {summary.link}", err=True)
    for command in ("ui", f"report {name}", f"table {name} best -o best.csv")[bool(summary.link) :]:
        click.echo(f"  {program} {command}{where}", err=True)
    if not summary.complete:
        click.echo("The time limit came first. Run the same command again to go on.", err=True)
    if summary.settings:
        click.echo("\nThe best attempt, to paste into a sweep:\n" + "\n".join(summary.settings))
    click.echo(f"\n{summary.verdict}")
    if failed := summary.statuses.get("failed"):
        raise SweepError(f"{failed} runs failed; `table {name} runs` says why, and running again retries them")
    if summary.has_attempts and not summary.solved:
        raise click.exceptions.Exit(_NOT_SOLVED)


@commands.command()
@click.argument("paper")
@options.folder
@options.running
def reproduce(paper: str, output: Path | None, dry_run: bool, **arguments: Any) -> None:
    """Run all the sweeps of PAPER (afpinn or tpinn), and write their tables and figures."""
    if dry_run:
        from pinnsweep.api.reproducing import sweeps_of

        with announced("Checking the paper's sweeps"):
            sweeps = sweeps_of(paper, arguments["set"])
        for sweep, overrides in sweeps.items():
            _show_estimate(sweep, arguments | {"set": overrides})
        return
    with options.resumable():
        click.echo("\n".join(map(str, pinnsweep.reproduce(paper, output, **arguments))))


@commands.command()
@click.argument("name")
@options.folder
@options.store
@announced("Writing the report")
def report(name: str, output: Path | None, store: str) -> None:
    """Write an HTML report of the sweep NAME, with its figures and tables as files."""
    click.echo(pinnsweep.report(name, output, store=store))


@commands.command("list")
@announced("Reading the bundled sweeps")
def list_bundled() -> None:
    """List the bundled sweeps and problems."""
    show(pinnsweep.list_bundled())


@commands.command()
@click.argument("name", required=False)
@options.store
@options.table_format
@announced("Reading the store")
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
@click.option("--metric", "metrics", multiple=True, help="For improvement and thresholds; may be repeated.")
@click.option("--below", multiple=True, type=float, metavar="VALUE", help="For thresholds; may be repeated.")
@options.table_format
@options.output
@options.store
@announced("Reading the store")
def table(name: str, kind: str, style: str | None, output: Path | None, **arguments: Any) -> None:
    """Print a table of the sweep NAME. KIND is best, runs, history, improvement, thresholds or estimates."""
    show(pinnsweep.table(name, kind, **arguments), style, output)


@commands.command()
@click.argument("problem")
@options.points
@options.assignments
@options.output
@announced("Computing the exact solution")
def reference(problem: str, output: Path | None, **arguments: Any) -> None:
    """Print the exact solution of PROBLEM, a bundled name or file.py:variable, as CSV."""
    show(pinnsweep.reference(problem, **arguments), None if output else "csv", output)


@commands.command()
@click.argument("name")
def init(name: str) -> None:
    """Write NAME.py and NAME.yaml: a commented problem and sweep to start from."""
    *_, sweep = paths = pinnsweep.init(name)
    click.echo("\n".join(map(str, paths)))
    program = click.get_current_context().find_root().info_name
    click.echo(
        "Next:" + "".join(f"\n  {program} {verb} {shlex.quote(str(sweep))}" for verb in ("check", "run")), err=True
    )


@commands.command()
@click.argument("sweep")
@options.assignments
@options.store
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False), help="Draw the domain and each term's points: FILE.png."
)
@announced("Checking the problem and finding its scales")
def check(sweep: str, **arguments: Any) -> None:
    """Check SWEEP and its problem, and show the terms, derivatives, points and scales."""
    checked = pinnsweep.check(sweep, **arguments)
    for each in (checked.terms, checked.fields, checked.unknowns):
        if len(each):
            show(each)
            click.echo()
    if checked.open_boundaries:
        click.echo(f"No condition holds on: {'; '.join(checked.open_boundaries)}.")
    if checked.faults:
        raise InputError("; ".join(checked.faults))
    click.echo(
        f"{checked.name}: no fault found. {checked.runs:,} runs; the first has {checked.parameters:,} parameters."
    )


@commands.command()
@click.argument("name")
@click.option(
    "--at", metavar="POINTS.csv", help="A file with a column per coordinate [for FILE.vtu, the whole domain]."
)
@options.output
@options.choice_of_run
@announced("Predicting")
def predict(name: str, output: Path | None, **arguments: Any) -> None:
    """Print the fields and observables of the best run of the sweep NAME, as CSV; or write FILE.vtu for ParaView."""
    is_mesh = output is not None and output.suffix.lower() == ".vtu"
    with warnings.catch_warnings(action="ignore", category=NotSolvedWarning):
        table = pinnsweep.predict(name, output=output if is_mesh else None, **arguments)
    if not is_mesh:
        show(table, None if output else "csv", output)
    click.echo(table.attrs["verdict"], err=True)


@commands.command()
@click.argument("name")
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False), help="The .pt2 file to write.")
@options.choice_of_run
@announced("Exporting")
def export(name: str, output: str, **choice: Any) -> None:
    """Write the best run of the sweep NAME as a torch.export program."""
    with warnings.catch_warnings(action="ignore", category=NotSolvedWarning):
        click.echo(pinnsweep.export(name, output, **choice))
    click.echo(pinnsweep.model(name, **choice).verdict, err=True)


@commands.command()
def doctor() -> None:
    """Test this machine, and print a block for a bug report. Nothing is sent anywhere."""
    checkup = pinnsweep.doctor()
    click.echo(f"```text\n{checkup}\n```")
    if not checkup.is_sound:
        raise SweepError("a check has failed")
