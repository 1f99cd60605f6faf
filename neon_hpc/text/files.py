"""Reading users' files: as text, as a digest, and once for each version."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

from neon_hpc.errors import InputError, suggestion

T = TypeVar("T")
Stamp = tuple[int, int, int]


@dataclass(frozen=True)
class Folder:
    """Where relative paths start.

    A submitted job reads its frozen copies, which lie under `mirror` by their full paths. `copies` gives the paths
    of files that are kept elsewhere, by their names.
    """

    path: str
    mirror: str | None = None
    copies: Mapping[str, str] = field(default_factory=dict, hash=False)

    def original(self, name: str) -> str:
        return os.path.abspath(os.path.join(self.path, os.path.expanduser(name)))

    def locate(self, name: str) -> str:
        if name in self.copies:
            return self.copies[name]
        path = self.original(name)
        return self.mirror + path if self.mirror and os.path.exists(self.mirror + path) else path


def stamp(path: str | Path) -> Stamp:
    """A cheap sign that a file has changed."""
    try:
        status = os.stat(path)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.islink(path):
            raise InputError(f"{path}: this is a link to {os.path.realpath(path)}, which does not exist.") from None
        folder = Path(path).parent
        hint = suggestion(Path(path).name, os.listdir(folder)) if os.access(folder, os.R_OK) and folder.is_dir() else ""
        raise InputError(f"{path}: {error.strerror}.{hint if 'mean' in hint else ''}") from None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def once_per_version(read: Callable[[str], T], size: int = 32) -> Callable[[str], T]:
    """Remember what `read` gives for a path, until the file changes."""
    cached = lru_cache(size)(lambda path, _: read(path))
    return wraps(read)(lambda path: cached(path, stamp(path)))


def _digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


digest = once_per_version(_digest, size=100_000)


def read_text(path: str | Path, max_bytes: int) -> str:
    if (size := stamp(path)[0]) > max_bytes:
        raise InputError(f"{path}: the file has {size:,} bytes, and the limit is {max_bytes:,}.")
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text. Save the file as UTF-8.")
    return text
