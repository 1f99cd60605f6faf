"""What the doctor finds, and how a job tells it. That goes through the job's output, which needs no shared folder."""

import json
from typing import Literal, NotRequired, TypedDict

Health = Literal["ok", "missing", "broken"]

LAST_LINE = "The doctor's job has tried everything."
NO_PETSC = "none that the solvers can use, so they use SciPy on one rank"
_MARK = "The doctor finds: "


class Finding(TypedDict):
    """What the doctor says of one part of an installation or a site.

    Attributes:
        pool: The pool of the site in which it was tried. A finding about this machine has none.
        part: Such as 'PETSc', 'MPI', 'Ray' or 'GPUs'.
        state: 'ok'; 'missing', for a part that one can do without; or 'broken'.
        found: The part's version, or what is wrong with it.
        remedy: How to mend or to get it. It is empty for a part that is ok.
    """

    pool: NotRequired[str]
    part: str
    state: Health
    found: str
    remedy: str


def ok(part: str, description: str) -> Finding:
    """Make the finding of a part that works."""
    return Finding(part=part, state="ok", found=description, remedy="")


def missing(part: str, description: str, remedy: str) -> Finding:
    """Make the finding of a part that is not there, and that some campaigns can do without."""
    return Finding(part=part, state="missing", found=description, remedy=remedy)


def broken(part: str, description: str, remedy: str) -> Finding:
    """Make the finding of a part that would make a campaign fail."""
    return Finding(part=part, state="broken", found=description, remedy=remedy)


def tell(finding: Finding) -> None:
    """Print a finding, from inside the job."""
    print(f"{_MARK}{json.dumps(finding)}", flush=True)


def told_in(output: str) -> tuple[list[Finding], list[str]]:
    """Split a job's output into its findings and its other lines. Of a job that ran twice, the later findings count."""
    findings: dict[str, Finding] = {}
    other_lines = []
    for line in output.splitlines():
        if _MARK in line:
            finding, _ = json.JSONDecoder().raw_decode(line.partition(_MARK)[2])
            findings[finding["part"]] = finding
        elif line.strip():
            other_lines.append(line.strip())
    return list(findings.values()), other_lines
