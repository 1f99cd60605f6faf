"""Reading and tending a store."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from neon_hpc.campaign import status as watching
from neon_hpc.campaign import submissions
from neon_hpc.errors import InputError, suggestion
from neon_hpc.reports.comparison import ComparisonRow, comparison_of
from neon_hpc.store.dataset import open_dataset
from neon_hpc.store.disk import folder_bytes
from neon_hpc.store.group import Group
from neon_hpc.store.root import Store

if TYPE_CHECKING:
    import xarray


def stage_of(root: Store, stage: str | None) -> Group:
    """Open the group of a stage that a user named. The name may be left out if the store has only one.

    Raises:
        InputError: If the name is needed or unknown, or the stage has not started.
    """
    names = list(root.attributes["stages"])
    if stage is None and len(names) != 1:
        raise InputError(f"{root.path}: name one of {', '.join(names)}.")
    name = names[0] if stage is None else stage
    if name not in names:
        raise InputError(f"{root.path}: '{name}' is not there.{suggestion(name, names)}")
    group = root.stage(name)
    if group is None:
        raise InputError(f"{root.path}: '{name}' has not started.")
    return group


def open(store: str | Path, stage: str | None = None) -> "xarray.Dataset | xarray.DataTree":  # noqa: A001
    """Open results as lazy xarray data, during a run too. Values are read only when they are used.

    Once a later run has rebuilt the stage, reading raises InputError. To keep data across runs, call their `load()`.

    Args:
        store: The store's folder, such as "runs/slab.zarr".
        stage: The name of a stage. If it is left out, all stages are meant.

    Returns:
        A dataset whose coordinates are the stage's parameters, with lengths in µm. Beside the outputs it holds each
        case's `status` (0 for pending, 1 for done, 2 for failed), `seconds` and `error`. The outputs of a case that is
        not done are NaN. If no stage is named and the store has several, a tree with a dataset for each that has
        started.

    Raises:
        InputError: If the folder is no store, or the stage is unknown or has not started.
    """
    root = Store(store)
    names = root.attributes["stages"]
    if stage is not None or len(names) == 1:
        return open_dataset(stage_of(root, stage).path)
    import xarray

    return xarray.DataTree.from_dict({name: open_dataset(root.path / name) for name in names if root.stage(name)})


def status(store: str | Path, *, verify: bool = True) -> watching.Status:
    """Tell how far a store is, and whether a run or job works on it. This starts no Ray, and changes nothing.

    Args:
        store: The store's folder.
        verify: Whether to check the stored results, and count cases whose results are damaged as pending.

    Returns:
        A dict with the `state` of the latest run or job. Under `stages` it has for each stage the numbers of cases that
        are `done`, `failed` and `pending`, and the `failures` by cause. During a run it also has the `rate` in cases
        per second, and the `seconds_left`. After a submission, `jobs` gives the state of each of its jobs.

    Raises:
        InputError: If the folder is no store.
    """
    return watching.status(Store(store), verify=verify)


def cancel(store: str | Path) -> bool:
    """Stop the run or job that works on a store, and wait until it has. All that it has finished stays stored.

    Args:
        store: The store's folder.

    Returns:
        Whether there was a run or job to stop.

    Raises:
        InputError: If the folder is no store.
        RunError: If the job's site cannot be asked from here, or the run does not stop in time.
    """
    return watching.cancel(Store(store))


def logs(store: str | Path, *, follow: bool = False) -> Iterator[str]:
    """Give the text of the run's log and then of the latest jobs' logs. With `follow`, go on until the run ends."""
    return watching.logs(Store(store), follow=follow)


def prune(store: str | Path, *, dry_run: bool = False) -> dict[str, int]:
    """Delete the results that edits of the campaign have set aside. Undoing those edits then computes them anew.

    Args:
        store: The store's folder.
        dry_run: Whether only to list what would be deleted.

    Returns:
        The size in bytes of each group that was set aside, by the name of its folder. The copies of public files that
        a submission has brought along are deleted too, and count as 'downloads'.

    Raises:
        InputError: If the folder is no store, or a run or job works on it.
    """
    root = Store(store)
    if dry_run:
        return _prune(root, dry_run=True)
    with submissions.holding_alone(root, submissions.run_lock(root, leaves_record=False)):
        return _prune(root, dry_run=False)


def _prune(root: Store, *, dry_run: bool) -> dict[str, int]:
    sizes = root.prune(dry_run=dry_run)
    downloads = submissions.downloads_folder(root)
    if downloads.exists():
        sizes[downloads.name] = folder_bytes(downloads)
        if not dry_run:
            shutil.rmtree(downloads)
    return sizes


def compare(store: str | Path, stage: str | None = None) -> list[ComparisonRow]:
    """Set a stage's models, strategies or searches side by side, as 'neon-hpc compare' prints them.

    Args:
        store: The store's folder.
        stage: A stage of the kind surrogate, active_learning or screen. It may be left out if it is the only stage.

    Returns:
        A dict for each `model`, `strategy` or `search`. A pair of numbers in it is a mean over the seeds and half the
        width of its 95% interval. The `difference` is from the first row, or for strategies from random picks, and is
        paired by seed.

    Raises:
        InputError: If the stage is unknown, has not started, or is of a kind that cannot be compared.
    """
    return comparison_of(stage_of(Store(store), stage)).rows
