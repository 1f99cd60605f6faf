"""A stage as xarray data."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray


def open_dataset(group: str | Path, *, with_dask: bool = True) -> "xarray.Dataset":
    """An output that is a file holds the file's full path."""
    import xarray

    from neon_hpc.store.group import FILES
    from neon_hpc.store.pinned import PinnedStore

    store = PinnedStore(Path(group))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Object at \.\w+\.partial ")  # a file that a run is writing
        dataset = xarray.open_zarr(store, consolidated=False, chunks={} if with_dask else None)
    for name, output in list(dataset.data_vars.items()):
        if output.attrs.get("neon_hpc", {}).get("is_file"):
            names = output.values.astype(np.dtypes.StringDType())
            paths = np.where(names == "", names, os.path.join(group, FILES, "") + names)
            dataset[name] = output.copy(data=paths.astype(object))
    return dataset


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
