"""A stage as xarray data."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neon_hpc.store.cases import CASE
from neon_hpc.store.layout import Variable, consecutive_shape
from neon_hpc.store.records import RECORD

if TYPE_CHECKING:  # a worker that reads no input imports neither xarray nor Zarr
    import xarray

    from neon_hpc.store.pinned import PinnedStore

PIECE_BYTES = 1_000_000  # of a bulky output that Dask reads at once, unless one case has more


def open_dataset(group: str | Path, *, with_dask: bool = True) -> "xarray.Dataset":
    """Open the group in a folder lazily. An output that is a file holds the file's full path."""
    from neon_hpc.store.group import FILES
    from neon_hpc.store.pinned import PinnedStore

    store = PinnedStore(Path(group))
    dataset = _opened(store, with_dask=with_dask)
    packed = [name for name in dataset.data_vars if dataset[name].encoding.get("shards")]
    for name in packed:
        dataset[name].encoding = {}  # or `to_zarr` would refuse a selection
    if with_dask and packed:
        whole = _opened(store, with_dask=False)
        dataset = dataset.assign({name: _in_pieces(whole[name]).variable for name in packed})
    for name, output in list(dataset.data_vars.items()):
        if output.attrs.get(RECORD, {}).get("is_file"):
            names = output.values.astype(np.dtypes.StringDType())
            paths = np.where(names == "", names, os.path.join(group, FILES, "") + names)
            dataset[name] = output.copy(data=paths.astype(object))
    return dataset


def _opened(store: "PinnedStore", *, with_dask: bool) -> "xarray.Dataset":
    import xarray

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Object at \.\w+\.partial ")  # a file that a run is writing
        return xarray.open_zarr(store, consolidated=False, chunks={} if with_dask else None)


def _in_pieces(output: "xarray.DataArray") -> "xarray.DataArray":
    """Have Dask read a few cases at a time. By itself it would read a whole shard to compute with one case."""
    variable = Variable.from_json(output.attrs[RECORD])
    case_shape = output.shape[: output.ndim - len(variable.shape)]
    piece = consecutive_shape(case_shape, PIECE_BYTES // variable.case_bytes) + variable.shape
    pieces = output.chunk(dict(zip(output.dims, piece, strict=True)))
    pieces.encoding = {}  # or `to_zarr` would refuse pieces that are no whole shards
    return pieces


def open_input(group: str | Path) -> "xarray.Dataset":
    """Open a group for a user's function, which must see the same data wherever the content's digest is the same.

    So a grid is sorted as the digest reads it, and the seconds that cases took are left out.
    """
    dataset = open_dataset(group, with_dask=False).drop_vars("seconds")
    dims = sorted(map(str, dataset.status.dims))
    if dims == [CASE]:
        return dataset
    return dataset.sortby([dim for dim in dims if dim in dataset.coords]).transpose(*dims, ...)
