"""A stage's results, of which Dask reads only what is shown."""

from collections.abc import Hashable
from typing import Any

import dask
import numpy as np
import xarray

from neon_hpc.reports.drawing import described
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.dataset import open_dataset
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE

MAX_LISTED = 3


class StageResults:
    """`done` holds the numbers of the cases that were done when it was made. A run may be adding to them."""

    def __init__(self, group: Group) -> None:
        self.group, self.status, self.data = group, group.status(), open_dataset(group.path)
        self.done, self.dims = np.flatnonzero(self.status == DONE), list(group.sizes)
        self.is_done = xarray.DataArray((self.status == DONE).reshape(tuple(group.sizes.values())), dims=self.dims)

    def __getitem__(self, name: str) -> xarray.DataArray:
        """NaN where a case is not done."""
        return self.data[name] if len(self.done) == len(self.status) else self.data[name].where(self.is_done)

    def small(self) -> xarray.Dataset:
        """All but the bulky outputs, in memory."""
        names = [name for name, own in self.group.variables.items() if not own.is_bulky and own.dtype != "str"]
        return loaded(xarray.Dataset({name: self[name] for name in names}, self.data.coords, self.data.attrs))[0]

    def place(self, number: int) -> dict[Hashable, int]:
        return dict(zip(self.dims, map(int, np.unravel_index(number, self.is_done.shape)), strict=True))

    def title(self, place: dict[Hashable, int], separator: str = ", ") -> str:
        """What tells this place from others: every axis of a grid, and a listed case's number or few parameters."""
        varying = [self.data[name] for name in self.group.record["parameters"] if not name.endswith("_digest")]
        varying = [own for own in varying if own.size > 1 and set(own.dims) <= set(place)]
        if len(listed := [own for own in varying if own.name not in place]) > MAX_LISTED:
            dim = listed[0].dims[0]
            varying = [self.data[dim], *(own for own in varying if own.name in place)]
        return described(loaded([own.isel(place, missing_dims="ignore") for own in varying])[0], separator)


def thinned(variable: xarray.DataArray, dims: list[Any], most: int) -> xarray.DataArray:
    return variable.isel({dim: slice(None, None, -(-variable.sizes[dim] // most)) for dim in dims})


def loaded(*lazy: Any) -> tuple[Any, ...]:
    """One chunk at a time, which bounds the memory on a machine of any size."""
    try:
        return dask.compute(*lazy, scheduler="synchronous")  # type: ignore[attr-defined]
    except (ValueError, RuntimeError) as error:
        raise DamagedError(str(error)) from None
