"""A stage as a CSV, Parquet or NetCDF file. It is written a block at a time, so it may be larger than memory."""

import io
import json
import math
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, STATUS_NAMES
from neon_hpc.text.spreadsheets import as_text, flat_columns, real_parts

SUFFIXES = (".csv", ".parquet", ".nc")
MAX_COLUMNS = 4096  # for one output
BLOCK_BYTES = 16_000_000


def export(group: Group, path: Path, suffix: str, wanted: Collection[str] = ()) -> list[str]:
    """Gives the outputs that are too large for a table, and were left out of it."""
    for name in set(wanted) - group.variables.keys():
        raise InputError(f"'{group.path.name}' has no output '{name}'.{suggestion(name, group.variables)}")
    names = list(wanted or group.variables)
    large = [name for name in names if math.prod(group.variables[name].shape) > MAX_COLUMNS and suffix != ".nc"]
    if large and wanted:
        raise InputError(f"'{large[0]}' has over {MAX_COLUMNS:,} values for each case. Export it as .nc.")
    try:
        if suffix == ".nc":
            _write_netcdf(group, path, names)
        else:
            _write_table(_blocks(group, [name for name in names if name not in large], suffix == ".csv"), path, suffix)
    except DamagedError:
        raise InputError(f"{group.path} holds damaged results. Run the campaign again to compute them anew.") from None
    if not group.is_in_place():
        raise InputError(f"A run rebuilt {group.path} while it was read. Export it again.")
    return large


def _blocks(group: Group, names: list[str], for_spreadsheets: bool) -> Iterator[Any]:
    status, arrays = group.status(), {name: group.arrays[name] for name in (*names, "seconds")}
    step = max(BLOCK_BYTES // sum(own.variable.case_bytes for own in arrays.values()), 1)
    for first in range(0, group.count, step):
        numbers = np.arange(first, min(first + step, group.count))
        columns: dict[str, Array] = group.cases.take(numbers) | {"status": np.array(STATUS_NAMES)[status[numbers]]}
        for name, array in (arrays | {"error": group.arrays["error"]}).items():
            is_held = status[numbers] == (FAILED if name == "error" else DONE)
            columns[name] = array.blank(len(numbers))
            columns[name][is_held] = array.read(numbers[is_held])
        flat = flat_columns(columns)
        for name, values in flat.items():
            if values.dtype.kind in "UT":
                distinct, places = np.unique(values, return_inverse=True)
                flat[name] = np.array([as_text(own) if for_spreadsheets else own for own in distinct.tolist()], object)[
                    places
                ]
        headings = [as_text(name) if for_spreadsheets else name for name in flat]
        yield pyarrow.table([pyarrow.array(own, from_pandas=True) for own in flat.values()], headings)


def _write_table(blocks: Iterator[Any], path: Path, suffix: str) -> None:
    from pyarrow import csv, parquet

    first = next(blocks)
    with (
        path.open("wb") as file,
        (csv.CSVWriter if suffix == ".csv" else parquet.ParquetWriter)(file, first.schema) as writer,
    ):
        writer.write_table(first)
        for block in blocks:
            writer.write_table(block)


class _FileThatFailsLate(io.FileIO):
    """HDF5 cannot close a file after a failed write, and crashes the process. So it is not told of one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        content = memoryview(data).cast("B")
        written = 0
        while written < len(content) and not self.failure:
            try:
                written += super().write(content[written:])
            except OSError as error:
                self.failure = error
        return len(content)


def _write_netcdf(group: Group, path: Path, names: list[str]) -> None:
    import xarray

    from neon_hpc.reports.reading import StageResults, loaded

    results, variables, coordinates = StageResults(group), dict[Any, Any](), dict[Any, Any]()
    stored = {name: results.data[name] for name in (*names, "seconds", "error", *results.data.coords)}
    stored["status"] = results.data.status.copy(data=results.status.reshape(results.data.status.shape))
    for name, own in stored.items():
        values = (results[name] if own.dtype.kind in "fc" and name not in own.coords else own).data
        values = np.array(loaded(values)[0].tolist(), object) if own.dtype.kind in "TO" else values
        attributes = {key: value for key, value in own.attrs.items() if key != "neon_hpc"}
        parts = {key: (own.dims, part, attributes) for key, part in real_parts(str(name), values, stored).items()}
        (coordinates if name in own.coords else variables).update(parts)
    attributes = {key: json.dumps(value) for key, value in group.attributes.items() if key != "neon_hpc"}
    data = xarray.Dataset(variables, coordinates, attributes)
    with _FileThatFailsLate(path, "w+") as file:
        loaded(data.to_netcdf(file, engine="h5netcdf", compute=False))  # type: ignore[call-overload]
    if file.failure:
        raise file.failure
