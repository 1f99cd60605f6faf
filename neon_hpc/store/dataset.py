"""A stage as xarray data."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neon_hpc.store.cases import CASE

if TYPE_CHECKING:  # a worker that reads no input imports neither xarray nor Zarr
    import xarray


def open_dataset(group: str | Path, *, with_dask: bool = True) -> "xarray.Dataset":
    """Open the group in a folder lazily. An output that is a file holds the file's full path."""
    import xarray

    from neon_hpc.store.group import FILES
    from neon_hpc.store.pinned import PinnedStore
    from neon_hpc.store.records import RECORD

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Object at \.\w+\.partial ")  # a file that a run is writing
        dataset = xarray.open_zarr(PinnedStore(Path(group)), consolidated=False, chunks={} if with_dask else None)
    for name, output in list(dataset.data_vars.items()):
        if output.attrs.get(RECORD, {}).get("is_file"):
            names = output.values.astype(np.dtypes.StringDType())
            paths = np.where(names == "", names, os.path.join(group, FILES, "") + names)
            dataset[name] = output.copy(data=paths.astype(object))
    return dataset


def open_input(group: str | Path) -> "xarray.Dataset":
    """Open a group for a user's function, which must see the same data wherever the content's digest is the same.

    So a grid is sorted as the digest reads it, and the seconds that cases took are left out.
    """
    dataset = open_dataset(group, with_dask=False).drop_vars("seconds")
    dims = sorted(map(str, dataset.status.dims))
    if dims == [CASE]:
        return dataset
    return dataset.sortby([dim for dim in dims if dim in dataset.coords]).transpose(*dims, ...)
