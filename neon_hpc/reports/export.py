"""A stage as a CSV, Parquet or NetCDF file. It is written a block at a time, so it may be larger than memory."""

import io
import json
import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow
from typing_extensions import Buffer, override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.reports.entries import listed_entries
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.group import Group
from neon_hpc.store.layout import STATUS_NAMES, status_with_values
from neon_hpc.store.records import RECORD
from neon_hpc.text.spreadsheets import as_text, flat_columns, real_parts

if TYPE_CHECKING:  # only NetCDF needs it
    import xarray

SUFFIXES = (".csv", ".parquet", ".nc")
MAX_COLUMNS = 4096  # for one output
BLOCK_BYTES = 16_000_000


def export(group: Group, path: Path, suffix: str, wanted: Collection[str] = ()) -> list[str]:
    """Write a group's parameters, status and outputs to a file.

    Args:
        group: The stage to write.
        path: The file, whatever its name ends in.
        suffix: One of SUFFIXES, which chooses the format.
        wanted: The outputs to write, if not all.

    Returns:
        The outputs that are too large for a table, and were left out of it.

    Raises:
        InputError: If a wanted output is unknown or too large, or the group is damaged or was replaced meanwhile.
    """
    names = _checked_names(group, wanted)
    too_large = [name for name in names if suffix != ".nc" and math.prod(group.variables[name].shape) > MAX_COLUMNS]
    if too_large and wanted:
        raise InputError(f"'{too_large[0]}' has over {MAX_COLUMNS:,} values for each case. Export it as .nc.")
    try:
        _write(group, [name for name in names if name not in too_large], path, suffix)
    except DamagedError:
        _check_in_place(group)
        raise InputError(f"{group.path} holds damaged results. Run the campaign again to compute them anew.") from None
    _check_in_place(group)
    return too_large


def _checked_names(group: Group, wanted: Collection[str]) -> list[str]:
    for name in wanted:
        if name not in group.variables:
            raise InputError(f"'{group.path.name}' has no output '{name}'.{suggestion(name, group.variables)}")
    return list(wanted or group.variables)


def _check_in_place(group: Group) -> None:
    if not group.is_in_place():
        raise InputError(f"A run rebuilt {group.path} while it was read. Export it again.") from None


def _write(group: Group, names: list[str], path: Path, suffix: str) -> None:
    if suffix == ".nc":
        _write_netcdf(group, names, path)
    else:
        _write_table(group, names, path, is_csv=suffix == ".csv")


def _write_table(group: Group, names: list[str], path: Path, *, is_csv: bool) -> None:
    from pyarrow import csv, parquet

    headings = listed_entries(group)
    tables = (
        _arrow_table(flat_columns(columns, headings), for_spreadsheets=is_csv) for columns in _blocks(group, names)
    )
    first = next(tables)
    writer_class = csv.CSVWriter if is_csv else parquet.ParquetWriter
    with path.open("wb") as file, writer_class(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _blocks(group: Group, names: list[str]) -> Iterator[dict[str, Array]]:
    """Give the columns of the table for one run of cases after another. Those that are not done are blank."""
    status = group.status()
    case_bytes = sum(group.arrays[name].variable.case_bytes for name in {*names, "seconds"})
    block_size = max(BLOCK_BYTES // case_bytes, 1)
    for first in range(0, group.count, block_size):
        numbers = np.arange(first, min(first + block_size, group.count))
        columns = group.cases.take(numbers) | {"status": np.array(STATUS_NAMES)[status[numbers]]}
        for name in (*names, "seconds", "error"):
            has_value = status[numbers] == status_with_values(name)
            columns[name] = group.arrays[name].blank(len(numbers))
            columns[name][has_value] = group.arrays[name].read(numbers[has_value])
        yield columns


def _arrow_table(flat: dict[str, Array], *, for_spreadsheets: bool) -> "pyarrow.Table":
    """Make flat columns into a table in which NaN is null. For spreadsheets, no text can be taken for a formula."""
    escape = as_text if for_spreadsheets else str
    for name, values in flat.items():
        if values.dtype.kind in "UT":
            distinct, places = np.unique(values, return_inverse=True)
            flat[name] = np.array([escape(text) for text in distinct.tolist()], object)[places]
    arrays = [pyarrow.array(values, from_pandas=True) for values in flat.values()]
    return pyarrow.table(arrays, [escape(name) for name in flat])


class _FileThatFailsLate(io.FileIO):
    """A file that keeps a failed write to itself. HDF5 cannot close a file after one, and crashes the process."""

    failure: OSError | None = None

    @override
    def write(self, data: Buffer) -> int:
        content = memoryview(data).cast("B")
        written = 0
        while written < len(content) and not self.failure:
            try:
                written += super().write(content[written:])
            except OSError as error:
                self.failure = error
        return len(content)


def _write_netcdf(group: Group, names: list[str], path: Path) -> None:
    from neon_hpc.reports.reading import loaded

    data = _netcdf_dataset(group, names)
    with _FileThatFailsLate(path, "w+") as file:
        loaded(data.to_netcdf(file, engine="h5netcdf", compute=False))  # type: ignore[call-overload]
    if file.failure:
        raise file.failure


def _netcdf_dataset(group: Group, names: list[str]) -> "xarray.Dataset":
    """Give a group as lazy data in the types that NetCDF has: no complex numbers, and attributes as JSON text."""
    import xarray

    from neon_hpc.reports.reading import StageResults, loaded

    results = StageResults(group)
    coordinates = list(map(str, results.data.coords))
    stored = {name: results.data[name] for name in (*names, "seconds", "error", *coordinates)}
    stored["status"] = results.data.status.copy(data=results.status.reshape(results.data.status.shape))
    as_variables: dict[str, object] = {}
    as_coordinates: dict[str, object] = {}
    for name, array in stored.items():
        is_result = array.dtype.kind in "fc" and name not in coordinates
        values = results[name].data if is_result else array.data
        if array.dtype.kind in "TO":
            values = np.array(loaded(values).tolist(), object)
        attributes = {key: value for key, value in array.attrs.items() if key != RECORD}
        destination = as_coordinates if name in coordinates else as_variables
        for part_name, part in real_parts(name, values, stored).items():
            destination[part_name] = (array.dims, part, attributes)
    attributes = {key: json.dumps(value) for key, value in group.attributes.items() if key != RECORD}
    return xarray.Dataset(as_variables, as_coordinates, attributes)
