"""A stage's results, of which Dask reads only what is shown."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np
import xarray
from dask.base import compute

from neon_hpc.reports.drawing import described
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.cases import is_digest
from neon_hpc.store.dataset import open_dataset
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE

MAX_PARAMETERS_IN_TITLE = 3  # of a listed case, which otherwise goes by its number

Lazy = TypeVar("Lazy")


class StageResults:
    """What a stage has stored, as its part of a report reads it.

    A run may be adding results meanwhile. `results[name]` and `results.small()` show only those of the cases that were
    done, and whole, when this object was made.

    Attributes:
        data: The whole stage as a lazy xarray dataset, as `neon_hpc.open` gives it. Its `attrs` hold the layout's
            attributes. Select before you compute, since a stage may be larger than memory.
        dims: The names of the dimensions that the cases lie along.
        done: The numbers of the cases that are done, rising. Cases are numbered in C order over `dims`.
        is_done: Whether each case is done, over `dims`.
        status: The status of each case by its number: 0 for pending, 1 for done, 2 for failed.
        group: The stage's group in the store, which has its variables and files.
    """

    def __init__(self, group: Group) -> None:
        self.group = group
        self.status = group.status()  # before the data, so that every case that counts as done is in them
        self.data = open_dataset(group.path)
        self.dims = list(group.sizes)
        self.done = np.flatnonzero(self.status == DONE)
        self.is_done = xarray.DataArray((self.status == DONE).reshape(tuple(group.sizes.values())), dims=self.dims)

    def __getitem__(self, name: str) -> xarray.DataArray:
        """Give one output lazily, with NaN where a case is not done."""
        return self.data[name] if len(self.done) == len(self.status) else self.data[name].where(self.is_done)

    def small(self) -> xarray.Dataset:
        """Read into memory all outputs that are numbers and take under 16 kB a case, with NaN where one is not done."""
        outputs = {
            name: self[name]
            for name, variable in self.group.variables.items()
            if not variable.is_bulky and variable.dtype != "str"
        }
        return loaded(xarray.Dataset(outputs, self.data.coords, self.data.attrs))

    def place(self, number: int) -> dict[str, int]:
        """Give a case's index along each dimension, so that `data.isel(results.place(number))` selects it."""
        return dict(zip(self.dims, map(int, np.unravel_index(number, self.is_done.shape)), strict=True))

    def title(self, place: Mapping[str, int], separator: str = ", ") -> str:
        """Spell out what tells a place from others, as in 'width 0.2 µm, polarization Ez'.

        That is every axis of a grid, and a listed case's few parameters or else its number.

        Args:
            place: An index along some or all of the dimensions.
            separator: What stands between two parameters.
        """
        parameters = [self.data[name] for name in self.group.record["parameters"] if not is_digest(name)]
        varying = [values for values in parameters if values.size > 1 and set(values.dims) <= set(place)]
        listed = [values for values in varying if values.name not in place]
        if len(listed) > MAX_PARAMETERS_IN_TITLE:
            case_numbers = self.data[listed[0].dims[0]]
            varying = [case_numbers, *(values for values in varying if values.name in place)]
        return described(loaded([values.isel(place, missing_dims="ignore") for values in varying]), separator)


def thinned(variable: xarray.DataArray, dims: Iterable[str], most: int) -> xarray.DataArray:
    """Keep evenly spaced values along each of these dimensions, at most so many."""
    return variable.isel({dim: slice(None, None, math.ceil(variable.sizes[dim] / most)) for dim in dims})


def loaded(lazy: Lazy) -> Lazy:
    """Compute lazy data, or lists and dicts of them, one chunk at a time, which bounds the memory on any machine.

    Raises:
        DamagedError: If a chunk cannot be read.
    """
    try:
        return compute(lazy, scheduler="synchronous")[0]
    except (ValueError, RuntimeError) as error:
        raise DamagedError(str(error)) from None
