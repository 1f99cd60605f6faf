"""What helps a first campaign along: examples to copy, and the file's schema."""

import itertools
from pathlib import Path
from typing import Any

from neon_hpc.errors import InputError, suggestion
from neon_hpc.shipped import shipped


def examples() -> dict[str, str]:
    """The shipped campaigns, each with the first sentence of its heading."""
    found = {}
    for path in sorted(shipped("campaigns").glob("*.yaml")):
        heading = itertools.takewhile(
            lambda line: line.startswith("# ") and line[2] != " ", path.read_text("utf-8").splitlines()
        )
        found[path.stem] = " ".join(line[2:] for line in heading).split(". ")[0].rstrip(".")
    return found


def init(example: str, output: str | Path | None = None) -> Path:
    """Copy a shipped campaign to a file or into a folder. Nothing is overwritten."""
    if (name := example.removesuffix(".yaml")) not in examples():
        raise InputError(f"There is no example '{name}'.{suggestion(name, examples())}")
    path = Path(output or ".")
    path = path if path.suffix.lower() in (".yaml", ".yml") else path / f"{name}.yaml"
    if path.exists():
        raise InputError(f"{path} exists already. Name another file with -o.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write((shipped("campaigns") / f"{name}.yaml").read_bytes())
    return path


def schema(*, site: bool = False) -> dict[str, Any]:
    """The JSON Schema of a campaign file, or of a site file."""
    from neon_hpc.campaign.schema import campaign_schema, site_schema

    return site_schema() if site else campaign_schema()
