"""Commands for a first campaign."""

import itertools
import json
import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from neon_hpc.cli.options import Json

if TYPE_CHECKING:
    from neon_hpc.campaign.checkup.findings import Finding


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


def doctor(
    site: Annotated[str | None, typer.Option(help="Try this site instead, with a short job in each pool.")] = None,
    folder: Annotated[Path | None, typer.Option(help="Where the site's stores would lie.  [default: here]")] = None,
    as_json: Json = False,
) -> None:
    """Try PETSc, MPI, Ray, GPUs and Slurm, here or on a site's nodes, and say what to mend."""
    from neon_hpc.api.doctor import doctor as examine

    news = logging.getLogger("neon_hpc.campaign.checkup")  # of jobs that wait in a queue
    news.setLevel(logging.INFO)
    news.addHandler(logging.StreamHandler())
    findings = examine(site, folder)
    if as_json:
        print(json.dumps(findings, indent=2))
    else:
        _print_findings(findings)
    if any(finding["state"] == "broken" for finding in findings):
        raise typer.Exit(1)


def _print_findings(findings: "list[Finding]") -> None:
    for pool, of_the_pool in itertools.groupby(findings, key=lambda finding: finding.get("pool")):
        if pool:
            print(f"Pool '{pool}'")
        for finding in of_the_pool:
            print(f"{finding['part']:7}{finding['state']:8}{finding['found']}")
            if finding["remedy"]:
                print(f"{'':15}{finding['remedy']}")
