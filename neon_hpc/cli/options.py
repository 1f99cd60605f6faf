"""What several commands take, and how they end."""

from pathlib import Path
from typing import Annotated

import typer

# Exit codes
BAD_INPUT = 2
STOPPED = 3

File = Annotated[Path, typer.Argument(help="The campaign file.", metavar="FILE")]
StoreArgument = Annotated[Path, typer.Argument(help="The store's folder.", metavar="STORE")]
StoreOption = Annotated[Path | None, typer.Option(help="The store's folder.  [default: runs/NAME.zarr]", metavar="DIR")]
Set = Annotated[
    list[str] | None, typer.Option("--set", help="Override one of the file's variables.", metavar="NAME=VALUE")
]
Only = Annotated[list[str] | None, typer.Option(help="Only this stage. May be repeated.", metavar="STAGE")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Try failed cases again.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
