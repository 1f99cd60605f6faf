"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from neon_hpc.errors import InputError, NeonError

EXIT_CODES = {"finished": 0, "failed": 1, "interrupted": 130}
BAD_INPUT, STOPPED = 2, 3
WATCH_SECONDS = 3

app = typer.Typer(
    help="Run nanophotonics campaigns from one YAML file into one Zarr store.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

File = Annotated[Path, typer.Argument(help="The campaign file.", metavar="FILE")]
StoreArgument = Annotated[Path, typer.Argument(help="The store's folder.", metavar="STORE")]
StoreOption = Annotated[Path | None, typer.Option(help="The store's folder.  [default: runs/NAME.zarr]", metavar="DIR")]
Set = Annotated[
    list[str] | None, typer.Option("--set", help="Override one of the file's variables.", metavar="NAME=VALUE")
]
Only = Annotated[list[str] | None, typer.Option(help="Only this stage. May be repeated.", metavar="STAGE")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Try failed cases again.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _choices(assignments: list[str] | None, only: list[str] | None, retry_failed: bool) -> dict[str, Any]:
    from neon_hpc.campaign.campaign import parse_overrides

    return {"variables": parse_overrides(assignments or []), "only": only or [], "retry_failed": retry_failed}


@app.command()
def run(
    file: File,
    store: StoreOption = None,
    assignments: Set = None,
    only: Only = None,
    retry_failed: RetryFailed = False,
    cpus: Annotated[int | None, typer.Option(min=1, help="Cores to use.  [default: all]")] = None,
) -> None:
    """Compute what the store lacks, on this machine."""
    from neon_hpc.api import campaigns
    from neon_hpc.cli import display

    with display.progress_bars() as show:
        result = campaigns.run(file, store, cpus=cpus, on_progress=show, **_choices(assignments, only, retry_failed))
    display.results(result)
    raise typer.Exit(EXIT_CODES.get(result["state"], STOPPED))


@app.command()
def plan(
    file: File,
    store: StoreOption = None,
    assignments: Set = None,
    only: Only = None,
    retry_failed: RetryFailed = False,
    as_json: Json = False,
) -> None:
    """Show what would run and why, and what it would cost."""
    from neon_hpc.api import campaigns
    from neon_hpc.cli import display

    result = campaigns.plan(file, store, **_choices(assignments, only, retry_failed))
    print(json.dumps(result, indent=2)) if as_json else display.plan(result)


@app.command()
def submit(
    file: File,
    site: Annotated[str, typer.Option(help="A site file, or the name of a shipped one.", metavar="SITE")],
    store: StoreOption = None,
    assignments: Set = None,
    only: Only = None,
    retry_failed: RetryFailed = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the job's script, and submit nothing.")] = False,
) -> None:
    """Hand a campaign to Slurm, a Ray cluster or the background."""
    import shlex

    from neon_hpc.api import campaigns

    result = campaigns.submit(file, site, store, dry_run=dry_run, **_choices(assignments, only, retry_failed))
    for job in result["jobs"]:
        print(job["script"] if dry_run else f"Submitted job {job['id']}: {', '.join(job['stages'])}")
    if not dry_run:
        print(f"Follow it with: neon-hpc status --watch {shlex.quote(result['store'])}")


@app.command()
def status(
    store: StoreArgument,
    as_json: Json = False,
    watch: Annotated[bool, typer.Option("--watch", help="Repeat until the run ends.")] = False,
) -> None:
    """Show done, failed and pending cases, and the job's state."""
    from neon_hpc.api import stores
    from neon_hpc.cli import display

    while True:
        result = stores.status(store, verify=not watch)
        print(json.dumps(result, indent=None if watch else 2), flush=True) if as_json else display.status(
            result, afresh=watch
        )
        if not watch or result["state"] not in ("queued", "running", "unknown"):
            return
        time.sleep(WATCH_SECONDS)


@app.command()
def logs(
    store: StoreArgument,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
) -> None:
    """Print the logs of a store's runs and latest job."""
    from neon_hpc.api import stores

    for text in stores.logs(store, follow=follow):
        print(text, end="", flush=True)


@app.command()
def cancel(store: StoreArgument) -> None:
    """Stop the run or job on a store. Finished results stay."""
    from neon_hpc.api import stores

    print("Cancelled." if stores.cancel(store) else "Nothing is running on this store.")


@app.command()
def prune(
    store: StoreArgument, dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False
) -> None:
    """Delete the results that edits have set aside."""
    from neon_hpc.api import stores
    from neon_hpc.cli import display

    sizes = stores.prune(store, dry_run=dry_run)
    for name, size in sizes.items():
        print(f"{'Would delete' if dry_run else 'Deleted'} {name} ({display.size(size)})")
    if not sizes:
        print("Nothing is set aside.")


MaskOption = Annotated[Path, typer.Option("--output", "-o", help="The mask: .oas, .gds or .npz.", metavar="OUT")]


@app.command()
def design(
    pictures: Annotated[
        list[Path], typer.Argument(help="A colour picture, or one for each channel.", metavar="PHOTO...")
    ],
    output: MaskOption,
    refine: Annotated[int, typer.Option(min=0, help="Steps of descent after the designer.", metavar="STEPS")] = 0,
    model: Annotated[
        Path | None, typer.Option(help="A designer's file, stage or store.  [default: the bundled one]")
    ] = None,
    size: Annotated[
        str | None, typer.Option(help="Pillars.  [default: one for each pixel]", metavar="WIDTHxHEIGHT")
    ] = None,
    srgb: Annotated[bool, typer.Option("--srgb", help="Decode sRGB. Else pixel values are intensities.")] = False,
    as_json: Json = False,
) -> None:
    """Turn a picture into a hologram's mask, with a preview beside it."""
    if size and not (sides := re.fullmatch(r"\s*(\d{1,9})\s*[xX×,]\s*(\d{1,9})\s*", size)):
        raise InputError(f"--size takes a width and a height, as in 2040x1536; got '{size}'.")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # page faults would take a third of torch's time
    from neon_hpc.api import holograms
    from neon_hpc.cli import holograms as display

    wanted = (int(sides[1]), int(sides[2])) if size and sides else None
    display.design(
        holograms.design(pictures, output, model=model, refine=refine, size=wanted, srgb=srgb), output, as_json
    )


@app.command()
def mask(
    store: StoreArgument,
    stage: Annotated[str, typer.Argument(help="A stage of the kind design.", metavar="STAGE")],
    output: MaskOption,
    which: Annotated[str | None, typer.Option("--design", help="Its number from 0, or its picture's name.")] = None,
) -> None:
    """Write a stored design as a mask."""
    from neon_hpc.api import masks

    masks.mask(store, stage, output, design=which)
    print(f"Mask: {output}")


SurrogateStage = Annotated[str, typer.Argument(help="A stage of the kind surrogate.", metavar="STAGE")]


@app.command()
def predict(
    store: StoreArgument,
    stage: SurrogateStage,
    table: Annotated[Path, typer.Argument(help="A table with a column for each parameter.", metavar="IN.csv")],
    output: Annotated[Path, typer.Option("--output", "-o", help="That table with predictions.", metavar="OUT.csv")],
    interval: Annotated[float, typer.Option(help="The share of true values that intervals hold; 0 for none.")] = 0.9,
    model: Annotated[str | None, typer.Option(help="Which of the stage's models.  [default: the first]")] = None,
    seed: Annotated[int | None, typer.Option(help="Which of its seeds.  [default: 0]")] = None,
) -> None:
    """Add a surrogate's predictions and intervals to a table of parameters."""
    import warnings

    from neon_hpc.api import surrogates

    chosen = {key: value for key, value in (("model", model), ("seed", seed)) if value is not None}
    with warnings.catch_warnings(record=True) as caught:
        count = surrogates.predict_table(
            surrogates.Neon.from_pretrained(store, stage, **chosen), table, output, interval or None
        )
    for warning in caught:
        print(f"Warning: {warning.message}", file=sys.stderr)
    print(f"{count:,} rows: {output}")


@app.command()
def compare(store: StoreArgument, stage: SurrogateStage) -> None:
    """Show a surrogate stage's models beside the baselines, paired by seed."""
    from neon_hpc.api import stores
    from neon_hpc.cli import surrogates

    surrogates.comparison(stores.compare(store, stage))


@app.command(hidden=True)
def job(folder: Path, step: int) -> None:
    from neon_hpc.campaign.job import Supervisor

    raise typer.Exit(Supervisor(folder, step).supervise())


@app.command(hidden=True)
def drive(folder: Path, step: int, address: Annotated[str | None, typer.Argument()] = None) -> None:
    from neon_hpc.campaign import job

    job.drive(folder, step, address)


def main() -> None:
    try:
        app(prog_name="neon-hpc")
    except NeonError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else STOPPED)
    except OSError as error:
        print(f"Error: {error.filename or 'neon-hpc'}: {error.strerror or error}.", file=sys.stderr)
        sys.exit(STOPPED)
