"""The polygons on one layer of a cell in a GDS or OASIS file.

A damaged file can crash gdstk or hold it for ever, so `layout_reader.py` reads it in a process of its own.
"""

import io
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems import layout_reader
from neon_hpc.text.files import once_per_version

# A layer's number, which takes all its datatypes, or the layer and one datatype, as (1, 0) or "1/0".
LayoutLayer = int | tuple[int, int] | str

_GDS_START = b"\x00\x06\x00\x02"
_OASIS_START = b"%SEMI-OASIS\r\n"
_GZIP_START = b"\x1f\x8b"
_OASIS_END_RECORD = b"\x02"
_OASIS_END_BYTES = 256
_LAYER_AS_TEXT = re.compile(r"\(?\s*(\d{1,10})\s*(?:[/,:]\s*(\d{1,10})\s*)?\)?")


def read_polygons(file: str, cell: str | None = None, layer: LayoutLayer | None = None) -> tuple[Array, ...]:
    """Give the outline of all that a cell has on a layer, with its references and arrays written out.

    Args:
        file: The path of a GDS or OASIS file. It is read again only when it has changed.
        cell: The cell's name. It may be left out if the file has one top cell.
        layer: It may be left out if the cell has shapes on one layer only.

    Returns:
        Rings over (vertex, x or y) in µm, which do not cross. Outer rings run counter-clockwise, and holes clockwise.
        They are shared between callers, and so cannot be written to.
    """
    return _reader_of(os.fspath(file))(cell, _layer_numbers(layer))


def _layer_numbers(layer: LayoutLayer | None) -> tuple[int, ...]:
    """Give the layer's number and its datatype, as far as they are given."""
    if layer is None:
        return ()
    if not isinstance(layer, str):
        return tuple(int(number) for number in np.atleast_1d(layer))
    match = _LAYER_AS_TEXT.fullmatch(layer.strip())
    if match is None:
        raise InputError(f"layer must be a number, or a number and a datatype as in 1/0; got '{layer}'.", ("layer",))
    return tuple(int(number) for number in match.groups() if number is not None)


@once_per_version
def _reader_of(path: str) -> Callable[[str | None, tuple[int, ...]], tuple[Array, ...]]:
    return lru_cache(64)(partial(_read_apart, path, _format_of(path)))


def _format_of(path: str) -> str:
    """Tell "GDS" from "OASIS" by the file's content, and refuse what is neither."""
    start, end = _first_and_last_bytes(path)
    if not start:
        raise InputError(f"{path}: the file is empty.", ("file",))
    if start.startswith(_GZIP_START):
        raise InputError(f"{path}: the file is compressed. Unpack it with gunzip first.", ("file",))
    if start.startswith(_GDS_START):
        return "GDS"
    if not start.startswith(_OASIS_START):
        raise InputError(f"{path}: this is neither a GDS nor an OASIS file.", ("file",))
    if not end.startswith(_OASIS_END_RECORD):
        raise InputError(f"{path}: the OASIS file is damaged or cut short, for it has no END record.", ("file",))
    return "OASIS"


def _first_and_last_bytes(path: str) -> tuple[bytes, bytes]:
    if not os.path.isfile(path):
        raise InputError(f"{path}: this is not a file.", ("file",))
    try:
        with open(path, "rb") as file:
            start = file.read(len(_OASIS_START))
            file.seek(max(os.path.getsize(path) - _OASIS_END_BYTES, 0))
            return start, file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.", ("file",)) from None


def _read_apart(path: str, file_format: str, cell: str | None, layer: tuple[int, ...]) -> tuple[Array, ...]:
    """Run the reader, and give its rings or turn its failure into an `InputError`."""
    reader = subprocess.run(
        [sys.executable, "-P", layout_reader.__file__],
        input=json.dumps([path, file_format, cell, layer]).encode(),
        capture_output=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        check=False,
    )
    if reader.returncode == layout_reader.REFUSED:
        key, reason = json.loads(reader.stdout)
        raise InputError(f"{path}: {reason}", (key,))
    if reader.returncode != 0:
        raise InputError(f"{path}: {_why_it_failed(reader, file_format)}", ("file",))
    with np.load(io.BytesIO(reader.stdout)) as arrays:
        vertices = arrays["vertices"]
        ends = arrays["ends"]
    vertices.flags.writeable = False
    return tuple(np.split(vertices, ends[:-1]))


def _why_it_failed(reader: "subprocess.CompletedProcess[bytes]", file_format: str) -> str:
    smaller = "Save the cell in a file of its own."
    if reader.returncode == -signal.SIGXCPU:
        return f"reading it takes more than {layout_reader.MAX_SECONDS} s. It is damaged, or too large. {smaller}"
    if reader.returncode < 0:
        gigabytes = layout_reader.MAX_BYTES / 1e9
        return f"the {file_format} file is damaged, or takes more than {gigabytes:g} GB of memory to read. {smaller}"
    last_line = reader.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return f"it cannot be read as {file_format} ({last_line[:200]})."
