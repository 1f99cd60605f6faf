"""Commands for a first campaign."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from neon_hpc.cli.options import Json


def init(
    example: Annotated[str | None, typer.Argument(help="Leave it out to list them.", metavar="EXAMPLE")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file or a folder.  [default: here]")] = None,
) -> None:
    """Copy a shipped campaign, to start from."""
    from neon_hpc.api import starting

    if example is None:
        for name, summary in starting.examples().items():
            print(f"{name:21} {summary}")
    else:
        path = shlex.quote(str(starting.init(example, output)))
        print(f"Wrote {path}. Run it with: neon-hpc run {path}")


def schema(site: Annotated[bool, typer.Option("--site", help="Print that of a site file.")] = False) -> None:
    """Print the JSON Schema of a campaign file, for an editor's completion."""
    from neon_hpc.api import starting

    print(json.dumps(starting.schema(site=site), indent=1))


def doctor(as_json: Json = False) -> None:
    """Try PETSc, MPI, Ray, GPUs and Slurm, and say how to mend what is missing."""
    from neon_hpc.api.doctor import doctor as examine

    findings = examine()
    if as_json:
        print(json.dumps(findings, indent=2))
    else:
        for finding in findings:
            print(f"{finding['part']:6}{finding['state']:8}{finding['found']}")
            if finding["remedy"]:
                print(f"{'':14}{finding['remedy']}")
    if any(finding["state"] == "broken" for finding in findings):
        raise typer.Exit(1)
