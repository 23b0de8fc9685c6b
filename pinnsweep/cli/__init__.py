"""The command line: parse, call the API, print."""

import gc
import os
import sys
import warnings

import click

from pinnsweep.cli.commands import commands
from pinnsweep.cli.stopping import stop_on_signals
from pinnsweep.errors import InputError, SweepError

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000  # at Python's 700, a fifth of a short command goes on collecting


def main() -> None:
    stop_on_signals()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        # scripts/run sets the name, so that what we tell users to type next works for them.
        commands(prog_name=os.environ.get("PINNSWEEP_COMMAND", "pinnsweep"))
    except (InputError, SweepError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        if "triton" not in sys.modules:  # which would then list its own objects as leaks
            gc.freeze()  # or Python would search all its libraries' objects once more before it exits
