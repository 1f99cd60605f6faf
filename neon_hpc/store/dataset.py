"""A stage as xarray data."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray


def open_dataset(group: str | Path, *, with_dask: bool = True) -> "xarray.Dataset":
    import xarray
    from zarr.storage import LocalStore

    store = LocalStore(group, read_only=True)  # as text, a path would be taken for a URL, and cut at # or ?
    return xarray.open_zarr(store, consolidated=False, chunks={} if with_dask else None)
