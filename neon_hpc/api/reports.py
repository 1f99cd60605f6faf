"""A store's report, a stage's export, and a campaign's preview."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from neon_hpc.api.stores import stage_of
from neon_hpc.errors import InputError
from neon_hpc.store.outputs import writing_output
from neon_hpc.store.root import Store

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def _suffix(path: Path, allowed: Collection[str]) -> str:
    if path.suffix.lower() not in allowed:
        raise InputError(f"{path}: the name must end in {' or '.join(allowed)}.")
    return path.suffix.lower()


def report(store: str | Path, output: str | Path | None = None) -> Path:
    """Write one HTML page that shows the store as it is now. By default it lies beside the store."""
    from neon_hpc.reports.page import page

    root = Store(store)
    path = Path(output or root.path.with_name(f"{root.path.name.removesuffix('.zarr')}.html"))
    _suffix(path, (".html", ".htm"))
    with writing_output(path) as draft:
        draft.write_text(page(root), encoding="utf-8")
    return path


def report_if_asked(store: Store) -> Path | None:
    return report(store.path) if store.attributes["campaign"].get("report") else None


def export(store: str | Path, stage: str | None, output: str | Path, *, outputs: Collection[str] = ()) -> list[str]:
    """Write a stage as .csv, .parquet or .nc. Gives the outputs that are too large for a table, and were left out."""
    from neon_hpc.reports import export as exporting

    group, suffix = stage_of(Store(store), stage), _suffix(Path(output), exporting.SUFFIXES)
    with writing_output(Path(output)) as draft:
        return exporting.export(group, draft, suffix, outputs)


def preview(
    file: str | Path,
    output: str | Path | None = None,
    *,
    stage: str | None = None,
    at: Mapping[str, Any] | None = None,
    variables: Mapping[str, Any] | None = None,
) -> Path:
    """Draw one case of each problem: the middle one of its first stage, with the parameters that `at` gives."""
    from neon_hpc.campaign.campaign import Campaign
    from neon_hpc.reports.drawing import style
    from neon_hpc.reports.geometry import drawing
    from neon_hpc.stages.sweep.examples import shown_problems

    path = Path(output or f"{Path(file).stem}.preview.png")
    suffix, campaign = _suffix(path, PICTURE_SUFFIXES), Campaign(file, variables)
    problems = shown_problems(campaign.selected([stage] if stage else []), at or {})
    with style(), writing_output(path) as draft:
        drawing(problems).savefig(draft, format=suffix[1:])
    return path
