"""Runs and commands in this process, for tests of a stage's logic. A new process would import torch again."""

from functools import partial

from typer.testing import CliRunner

import neon_hpc
from neon_hpc.cli import app

run_here = partial(neon_hpc.run, use_ray=False)


def output_of(*arguments):
    """Give what a command that must succeed prints. Its errors are raised."""
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
