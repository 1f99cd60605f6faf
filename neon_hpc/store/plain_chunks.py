"""The chunk of an array of small numeric results, in the format of Zarr's codecs `bytes`, `zstd` and `crc32c`.

A run rewrites a chunk of every output every two seconds. Zarr's pipeline takes several times as long over that as the
compression does, which tells in a sweep with thirty outputs.
"""

import numpy as np
from numcodecs import Zstd

from neon_hpc.arrays import Array
from neon_hpc.store.layout import Variable
from neon_hpc.store.shards import CHECKSUM_BYTES, passes_checksum, with_checksum

ZSTD_LEVEL = 1
_TYPES = ("uint8", "float32", "float64", "complex128")  # whose blank is the fill value that Zarr is told of
_ZSTD = Zstd(ZSTD_LEVEL)


def has_plain_chunks(variable: Variable) -> bool:
    """Tell whether an output's chunks have this format."""
    return variable.dtype in _TYPES and variable.case_bytes > 0 and not variable.is_bulky


def encoded(rows: Array, variable: Variable, room: int) -> bytes:
    """Give the file of a chunk with `room` for so many cases. They are consecutive, so any that it lacks come last."""
    whole = np.concatenate([rows, variable.blank_rows(room - len(rows))])
    return with_checksum(_ZSTD.encode(whole.astype(_stored_type(variable), copy=False)))


def decoded(content: bytes, variable: Variable, room: int) -> Array:
    """Undo `encoded`, and give a row for each case that there is `room` for.

    Raises:
        ValueError: If the file is damaged, or is another array's.
    """
    if not passes_checksum(content):
        raise ValueError("A chunk fails its checksum.")
    values = np.frombuffer(_ZSTD.decode(content[:-CHECKSUM_BYTES]), _stored_type(variable))
    return values.reshape(room, *variable.shape).astype(variable.dtype)


def _stored_type(variable: Variable) -> np.dtype[np.generic]:
    return np.dtype(variable.dtype).newbyteorder("<")
