"""What helps a first campaign along: examples to copy, and the file's schema."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from neon_hpc.errors import InputError, suggestion
from neon_hpc.shipped import shipped

if TYPE_CHECKING:
    from pydantic.json_schema import JsonSchemaValue


def examples() -> dict[str, str]:
    """Give the names of the shipped campaigns, each with the first sentence of the comment that heads its file."""
    return {path.stem: _first_sentence(path) for path in sorted(shipped("campaigns").glob("*.yaml"))}


def _first_sentence(path: Path) -> str:
    lines = path.read_text("utf-8").splitlines()
    # An indented line of the comment is a command to type, and ends the prose.
    prose = itertools.takewhile(lambda line: line.startswith("# ") and not line.startswith("#  "), lines)
    heading = " ".join(line.removeprefix("# ") for line in prose)
    return heading.split(". ")[0].rstrip(".")


def init(example: str, output: str | Path | None = None) -> Path:
    """Copy a shipped campaign, to start from. Nothing is overwritten.

    Args:
        example: The campaign's name, such as 'slab'. The command `neon-hpc init` lists them.
        output: A file that ends in .yaml or .yml, or else a folder. By default it is the current folder.

    Returns:
        The file that was written.

    Raises:
        InputError: There is no such example, or the file exists already.
    """
    name = example.removesuffix(".yaml")
    if name not in examples():
        raise InputError(f"There is no example '{name}'.{suggestion(name, examples())}")
    path = Path(output or ".")
    if path.suffix.lower() not in (".yaml", ".yml"):
        path /= f"{name}.yaml"
    if path.exists():
        raise InputError(f"{path} exists already. Name another file with -o.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write((shipped("campaigns") / f"{name}.yaml").read_bytes())
    return path


def schema(*, site: bool = False) -> "JsonSchemaValue":
    """Give the JSON Schema of a campaign file, with which an editor completes and checks it.

    Args:
        site: Give that of a site file instead.

    Returns:
        The schema, in draft 7, ready for `json.dump`.
    """
    from neon_hpc.campaign.schema import campaign_schema, site_schema

    return site_schema() if site else campaign_schema()
