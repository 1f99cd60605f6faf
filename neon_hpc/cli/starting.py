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
        print("\n".join(f"{name:21} {about}" for name, about in starting.examples().items()))
    else:
        path = shlex.quote(str(starting.init(example, output)))
        print(f"Wrote {path}. Run it with: neon-hpc run {path}")


def schema(site: Annotated[bool, typer.Option("--site", help="Of a site file.")] = False) -> None:
    """Print the JSON Schema of a campaign file, for an editor's completion."""
    from neon_hpc.api import starting

    print(json.dumps(starting.schema(site=site), indent=1))


def doctor(as_json: Json = False) -> None:
    """Try PETSc, MPI, Ray, GPUs and Slurm, and say how to mend what is missing."""
    from neon_hpc.api.doctor import doctor as examine

    findings = examine()
    lines = [f"{own['part']:6}{own['state']:8}{own['found']}\n{'':14}{own['remedy']}".rstrip() for own in findings]
    print(json.dumps(findings, indent=2) if as_json else "\n".join(lines))
    raise typer.Exit(int(any(own["state"] == "broken" for own in findings)))
