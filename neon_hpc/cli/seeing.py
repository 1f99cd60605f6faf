"""Commands that show problems and results."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from neon_hpc.cli.options import File, Set, StoreArgument


def preview(
    file: File,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help=".png, .svg or .pdf.  [default: NAME.preview.png]", metavar="OUT"),
    ] = None,
    stage: Annotated[str | None, typer.Option("--stage", help="Only this stage's problem.", metavar="STAGE")] = None,
    at: Annotated[
        list[str] | None, typer.Option(help="A parameter's value. May be repeated.", metavar="NAME=VALUE")
    ] = None,
    assignments: Set = None,
) -> None:
    """Draw each problem's geometry, mesh and sources. Nothing is solved."""
    from neon_hpc.api import reports
    from neon_hpc.campaign.campaign import parse_overrides

    parameters = parse_overrides(at or [], "--at")
    variables = parse_overrides(assignments or [])
    print(f"Preview: {reports.preview(file, output, stage=stage, at=parameters, variables=variables)}")


def report(
    store: StoreArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="[default: beside the store]", metavar="OUT.html")
    ] = None,
) -> None:
    """Write one HTML page that shows a store, during a run too."""
    from neon_hpc.api import reports

    print(f"Report: {reports.report(store, output)}")


def compare(
    store: StoreArgument,
    stage: Annotated[str, typer.Argument(help="Of the kind surrogate, active_learning or screen.", metavar="STAGE")],
) -> None:
    """Show a stage's models, strategies or searches side by side, paired by seed."""
    from neon_hpc.api.stores import stage_of
    from neon_hpc.cli.tables import print_table
    from neon_hpc.reports.comparison import comparison_of
    from neon_hpc.store.root import Store

    table = comparison_of(stage_of(Store(store), stage)).table()
    print_table(table.headings, table.rows)
    print(table.caption)


def export(
    store: StoreArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .parquet or .nc file.", metavar="OUT")],
    stage: Annotated[str | None, typer.Argument(help="[default: the only one]", metavar="STAGE")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Only this output. May be repeated.", metavar="NAME")] = None,
) -> None:
    """Write a stage as CSV, Parquet or NetCDF."""
    from neon_hpc.api import reports

    if left_out := reports.export(store, stage, output, outputs=only or ()):
        print(f"Too large for a table, and left out: {', '.join(left_out)}. A .nc file holds them.", file=sys.stderr)
    print(f"Wrote {output}")
