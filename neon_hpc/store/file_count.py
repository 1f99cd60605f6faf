"""How many files a group has. A folder counts as one, as it does for a quota."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from neon_hpc.store.arrays import coordinate_chunk_shape
from neon_hpc.store.layout import BOOKKEEPING, FAILED, Chunks, Layout, Variable, chunk_count
from neon_hpc.store.reuse import Reuse

FOLDER_AND_METADATA = 2


def files_of_arrays(layout: Layout, reuse: Reuse | None = None) -> int:
    """Count the files of a group and its arrays once all its pending cases are done, without those that it keeps."""
    variables = {**BOOKKEEPING, **(reuse.variables if reuse else layout.variables)}
    chunks = _chunks(layout, variables, reuse)
    failed = np.flatnonzero(reuse.status == FAILED) if reuse else np.zeros(0, int)
    counts = [len(list(chunks.pop("error").split(failed))), *map(len, chunks.values())]
    columns = [column.values for column in (*layout.cases.columns.values(), *layout.labels.values())]
    for values in (*columns, *layout.coordinates.values()):
        counts.append(chunk_count(values.shape, coordinate_chunk_shape(values.shape)))
    return FOLDER_AND_METADATA * (1 + len(counts)) + sum(counts)


def _chunks(layout: Layout, variables: Mapping[str, Variable], reuse: Reuse | None) -> dict[str, Chunks]:
    """Give each array's chunks. A group that stays keeps those that it has, even from an earlier release."""
    shape = layout.cases.shape
    chunks = {name: Chunks(shape, Chunks.shape_for(shape, variable)) for name, variable in variables.items()}
    if reuse and reuse.current:
        chunks |= {name: array.chunks for name, array in reuse.current.arrays.items()}
    return chunks


def files_below(folder: Path) -> int:
    """Count a folder and all that it holds."""
    return 1 + sum(1 for _ in folder.rglob("*"))
