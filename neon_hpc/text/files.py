"""Reading users' files: as text, as a digest, and once for each version."""

import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

from neon_hpc.errors import InputError, guess

# The audit event for the use of a file that may not be opened again, so that it still counts among a case's inputs.
FILE_USED_EVENT = "neon_hpc.file_used"

T = TypeVar("T")
Stamp = tuple[int, int, int]  # a file's size, and the times in ns at which its content and its status last changed


@dataclass(frozen=True)
class Folder:
    """Where relative paths start.

    Attributes:
        path: The folder of the campaign file.
        mirror: The folder under which a submitted job's frozen copies lie, by their full paths.
        copies: The paths of files that are kept elsewhere, by their names.
    """

    path: str
    mirror: str | None = None
    copies: Mapping[str, str] = field(default_factory=dict, hash=False)

    def original(self, name: str) -> str:
        """Give the full path of the user's file, whatever copies of it there are."""
        return os.path.abspath(os.path.join(self.path, os.path.expanduser(name)))

    def locate(self, name: str) -> str:
        """Give the path to read a file from: that of its copy if it has one, and else the original."""
        if name in self.copies:
            return self.copies[name]
        path = self.original(name)
        return self.mirror + path if self.mirror and os.path.exists(self.mirror + path) else path


def stamp(path: str | Path) -> Stamp:
    """Give a cheap sign of a file's version, which differs once the file has changed."""
    try:
        status = os.stat(path)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.islink(path):
            raise InputError(f"{path}: this is a link to {os.path.realpath(path)}, which does not exist.") from None
        raise InputError(f"{path}: {error.strerror}.{_similar_file(Path(path))}") from None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _similar_file(missing: Path) -> str:
    """Give a sentence that names a file in the same folder with much the same name, if there is one."""
    folder = missing.parent
    if not (os.access(folder, os.R_OK) and folder.is_dir()):
        return ""
    return guess(missing.name, os.listdir(folder))


def once_per_version(read: Callable[[str], T], size: int = 32) -> Callable[[str], T]:
    """Remember what `read` gives for a path, until the file changes."""
    cached = lru_cache(size)(lambda path, _: read(path))

    @wraps(read)
    def remembered(path: str) -> T:
        sys.audit(FILE_USED_EVENT, path)
        return cached(path, stamp(path))

    return remembered


def _digest(path: str) -> str:
    """Give the SHA-256 of a file's content, in hexadecimal."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


digest = once_per_version(_digest, size=100_000)


def read_text(path: str | Path, max_bytes: int) -> str:
    """Read a UTF-8 file of at most `max_bytes`, or raise an `InputError` that says what is wrong with it."""
    size, _, _ = stamp(path)
    if size > max_bytes:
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
