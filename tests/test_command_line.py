"""What breaks first with an old release of a dependency. `make test-oldest` runs this with the oldest allowed."""

import pytest
from typer.testing import CliRunner

from neon_hpc.cli import app

COMMAND_NAMES = [command.callback.__name__ for command in app.registered_commands]


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_every_command_has_its_help(name):
    shown = CliRunner().invoke(app, [name, "--help"], catch_exceptions=False)
    assert shown.exit_code == 0 and f" {name} [OPTIONS]" in shown.output


@pytest.mark.parametrize("arguments", [["run"], ["submit", "c.yaml"]], ids=["argument", "option"])
def test_what_a_command_lacks_is_bad_input(arguments):
    refused = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert refused.exit_code == 2 and "Missing" in refused.output
