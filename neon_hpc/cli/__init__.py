"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import sys

import typer

from neon_hpc.cli import models, running, seeing, starting
from neon_hpc.cli.options import BAD_INPUT, STOPPED
from neon_hpc.errors import InputError, NeonError

# In the order in which --help lists them.
COMMANDS = (
    starting.init,
    seeing.preview,
    running.plan,
    running.run,
    running.submit,
    running.status,
    running.logs,
    running.cancel,
    running.prune,
    seeing.report,
    seeing.compare,
    seeing.export,
    models.design,
    models.mask,
    models.predict,
    starting.schema,
    starting.doctor,
)

app = typer.Typer(
    help="Run nanophotonics campaigns from one YAML file into one Zarr store.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in COMMANDS:
    app.command()(command)

# A job that waits in a queue calls these two, whichever release submitted it, so their names and arguments must stay.
app.command(hidden=True)(running.job)
app.command(hidden=True)(running.drive)


def main() -> None:
    """Run a command. An error that a user can mend ends it with a message and an exit code, not with a traceback."""
    try:
        app(prog_name="neon-hpc")
    except NeonError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else STOPPED)
    except OSError as error:
        print(f"Error: {error.filename or 'neon-hpc'}: {error.strerror or error}.", file=sys.stderr)
        sys.exit(STOPPED)
