"""The command line: parse, call the API, print."""

import os
import sys
import warnings

import click

from pinnsweep.cli.commands import commands
from pinnsweep.cli.stopping import stop_on_signals
from pinnsweep.errors import InputError, SweepError


def main() -> None:
    stop_on_signals()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        # scripts/run sets the name, so that what we tell users to type next works for them.
        commands(prog_name=os.environ.get("PINNSWEEP_COMMAND", "pinnsweep"))
    except (InputError, SweepError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
