"""Reading and tending a store."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neon_hpc.campaign import status as watching
from neon_hpc.campaign import submissions
from neon_hpc.errors import InputError, suggestion
from neon_hpc.reports import comparison
from neon_hpc.store import lock
from neon_hpc.store.dataset import open_dataset
from neon_hpc.store.group import Group
from neon_hpc.store.root import Store

if TYPE_CHECKING:
    import xarray


def stage_of(root: Store, stage: str | None) -> Group:
    """The name may be left out if there is only one."""
    names = list(root.attributes["stages"])
    if (name := names[0] if stage is None and len(names) == 1 else stage) is None:
        raise InputError(f"{root.path}: name one of {', '.join(names)}.")
    if name not in names or (group := root.stage(name)) is None:
        cause = "has not started." if name in names else f"is not there.{suggestion(name, names)}"
        raise InputError(f"{root.path}: '{name}' {cause}")
    return group


def open_stage(store: str | Path, stage: str | None) -> "xarray.Dataset":
    return open_dataset(stage_of(Store(store), stage).path)


def open(store: str | Path, stage: str | None = None) -> "xarray.Dataset | xarray.DataTree":  # noqa: A001
    """A stage as lazy xarray data. With no name, the only stage, or else a tree of all that have started."""
    root = Store(store)
    if stage is not None or len(names := root.attributes["stages"]) == 1:
        return open_stage(store, stage)
    import xarray

    return xarray.DataTree.from_dict({name: open_dataset(root.path / name) for name in names if root.stage(name)})


def status(store: str | Path, *, verify: bool = True) -> dict[str, Any]:
    """Done, failed and pending cases, and the state of any run or job.

    With `verify`, damaged results count as pending.
    """
    return watching.status(Store(store), verify=verify)


def cancel(store: str | Path) -> bool:
    """Stop the run or job that works on a store. False if there was none."""
    return watching.cancel(Store(store))


def logs(store: str | Path, *, follow: bool = False) -> Iterator[str]:
    return watching.logs(Store(store), follow=follow)


def prune(store: str | Path, *, dry_run: bool = False) -> dict[str, int]:
    """Delete the results that edits have set aside. Gives the bytes of each group."""
    root = Store(store)
    if dry_run:
        return root.prune(dry_run=True)
    submissions.refuse_if_active(root)
    with lock.RunLock(root, has_ended=lambda record: submissions.has_ended(root, record), leaves_record=False):
        return root.prune()


def compare(store: str | Path, stage: str | None = None) -> list[dict[str, Any]]:
    """A stage's models, strategies or searches. A pair of figures is a mean over seeds and its 95% margin."""
    return comparison.compare(open_stage(store, stage))
