"""A stage as xarray data."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray


def open_dataset(group: str | Path, *, with_dask: bool = True) -> "xarray.Dataset":
    import xarray
    from zarr.storage import LocalStore

    store = LocalStore(group, read_only=True)  # as text, a path would be taken for a URL, and cut at # or ?
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Object at \.\w+\.partial ")  # a file that a run is writing
        return xarray.open_zarr(store, consolidated=False, chunks={} if with_dask else None)


def open_input(group: str | Path) -> "xarray.Dataset":
    """In the order in which its digest reads it, so that a function sees the same data wherever the digest is the
    same.
    """
    dataset = open_dataset(group, with_dask=False).drop_vars("seconds")
    dims = sorted(map(str, dataset.status.dims))
    return (
        dataset.sortby([dim for dim in dims if dim in dataset.coords]).transpose(*dims, ...)
        if dims != ["case"]
        else dataset
    )
