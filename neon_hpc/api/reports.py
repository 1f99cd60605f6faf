"""A store's report, a stage's export, and a campaign's preview."""

from collections.abc import Collection, Mapping
from pathlib import Path

from neon_hpc.api.stores import stage_of
from neon_hpc.errors import InputError
from neon_hpc.store.outputs import writing_output
from neon_hpc.store.root import Store

PAGE_SUFFIXES = (".html", ".htm")
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def report(store: str | Path, output: str | Path | None = None) -> Path:
    """Write one HTML page that shows every stage of a store as it is, during a run too. It needs no other file.

    Args:
        store: The store's folder.
        output: The page, whose name must end in .html. By default it lies beside the store, and is named after it.

    Returns:
        The path of the page.

    Raises:
        InputError: If the folder is no store, or the page's name has another ending.
        RunError: If the disk is full.
    """
    from neon_hpc.reports.page import page

    root = Store(store)
    path = Path(output or root.path.with_name(f"{root.path.name.removesuffix('.zarr')}.html"))
    _checked_suffix(path, PAGE_SUFFIXES)
    with writing_output(path) as draft:
        draft.write_text(page(root), encoding="utf-8")
    return path


def report_if_asked(store: Store) -> Path | None:
    """Write the report and give its path, if the store's campaign asks for one after each run."""
    return report(store.path) if store.attributes["campaign"].get("report") else None


def export(store: str | Path, stage: str | None, output: str | Path, *, outputs: Collection[str] = ()) -> list[str]:
    """Write a stage as a CSV, Parquet or NetCDF file. The stage may be larger than memory.

    A table has a row for each case, in which an array is the columns NAME_0, NAME_1, …. In all three formats a complex
    output is NAME_re and NAME_im, and lengths are in µm.

    Args:
        store: The store's folder.
        stage: The name of the stage, or None if it is the only one.
        output: The file. Its ending, .csv, .parquet or .nc, chooses the format.
        outputs: The outputs to write. By default all are written.

    Returns:
        The outputs that were left out of a table because a case has over 4,096 values. A .nc file holds them too.

    Raises:
        InputError: If the stage, an output or the ending is unknown, one of `outputs` is too large for a table, or the
            results are damaged or were replaced meanwhile.
        RunError: If the disk is full.
    """
    from neon_hpc.reports import export as exporting

    group = stage_of(Store(store), stage)
    suffix = _checked_suffix(Path(output), exporting.SUFFIXES)
    with writing_output(Path(output)) as draft:
        return exporting.export(group, draft, suffix, outputs)


def preview(
    file: str | Path,
    output: str | Path | None = None,
    *,
    stage: str | None = None,
    at: Mapping[str, object] | None = None,
    variables: Mapping[str, object] | None = None,
) -> Path:
    """Draw the geometry, mesh and sources of each of a campaign's problems. Nothing is solved.

    A problem is drawn in one case: the middle one of the first stage that uses it.

    Args:
        file: The campaign file.
        output: The picture: .png, .svg or .pdf. By default it is NAME.preview.png in the current folder.
        stage: Draws only this stage's problem.
        at: Parameters to use in place of the middle case's, such as {"width": "250 nm"}. Plain lengths are in µm.
        variables: Values in place of the file's own variables, as --set gives them.

    Returns:
        The path of the picture.

    Raises:
        InputError: If the campaign is faulty or has nothing to draw, or a name or the picture's ending is unknown.
    """
    from neon_hpc.campaign.campaign import Campaign
    from neon_hpc.campaign.preview import drawing, shown_problems
    from neon_hpc.reports.drawing import style

    path = Path(output or f"{Path(file).stem}.preview.png")
    suffix = _checked_suffix(path, PICTURE_SUFFIXES)
    stages = Campaign(file, variables).selected([stage] if stage else [])
    problems = shown_problems(stages, at or {})
    with style(), writing_output(path) as draft:
        drawing(problems).savefig(draft, format=suffix.removeprefix("."))
    return path


def _checked_suffix(path: Path, allowed: Collection[str]) -> str:
    if path.suffix.lower() not in allowed:
        raise InputError(f"{path}: the name must end in {' or '.join(allowed)}.")
    return path.suffix.lower()
