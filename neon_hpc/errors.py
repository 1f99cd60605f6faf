"""The errors that users are meant to read."""

import difflib
import errno
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

# The keys and list indices that lead from the top of a file to one of its values.
KeyPath = tuple[str | int, ...]

# The error numbers by which a system says that a disk, or a quota on it, is full.
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

# A write that fails deletes its drafts, so a disk that has run out of files is found with a few to spare.
_FEW_FILES = 32
_FEW_BYTES = 1_000_000
_MAX_COMPARED_CHARACTERS = 100
_MAX_CHOICES_SHOWN = 25


class NeonError(Exception):
    """A fault whose message says all that the user needs; no traceback is shown."""


class InputError(NeonError, ValueError):
    """Bad input.

    Attributes:
        path: The keys that lead to the place in the campaign file, as far as the raiser knows them.
    """

    def __init__(self, message: str, path: KeyPath = ()) -> None:
        super().__init__(message)
        self.path = path

    def under(self, *parents: str | int) -> "InputError":
        """Put `parents` before the path, and give this same error, to be raised from further up the file."""
        self.path = (*parents, *self.path)
        return self


class GeometryError(InputError):
    """Sizes that describe no structure. In a sweep, only the cases with such sizes fail."""


class SolveError(NeonError):
    """A solve that gave no trustworthy number."""


class RunError(NeonError):
    """A fault that stops a whole run, and says nothing about any one case."""


class NodesLostError(RunError):
    """The cluster has lost so many nodes that no stage with cases left fits the rest."""


def lack_of_room(error_number: int | None, place: Path) -> str:
    """Say what has run out, and what to do about it. A disk and a quota each limit both bytes and files.

    Args:
        error_number: One of `DISK_FULL`, which a write has just met.
        place: The file or folder that was written. It need not exist.
    """
    folder = next(path for path in (place, *place.absolute().parents) if path.is_dir())
    fewer_files = "Delete or archive folders of many small files"
    if error_number == errno.EDQUOT:
        if _refuses_empty_files(folder):
            return f"Your quota on the disk that holds {place} allows no more files. {fewer_files}, or ask for more."
        return f"Your quota on the disk that holds {place} is full. Free some space, or ask for more."
    disk = os.statvfs(folder)
    free_bytes = disk.f_bavail * disk.f_frsize
    counts_files = disk.f_files > 0
    if counts_files and disk.f_favail < _FEW_FILES and free_bytes > _FEW_BYTES:
        return (
            f"The disk that holds {place} can take no more files (inodes), though {free_bytes / 1e6:,.0f} MB are free. "
            f"{fewer_files}."
        )
    return f"The disk that holds {place} is full. Free some space."


def _refuses_empty_files(folder: Path) -> bool:
    """Try a few files of no bytes. Both kinds of quota give one error, and each file system has its own way to ask."""
    import tempfile

    try:
        with ExitStack() as files:
            for _ in range(_FEW_FILES):
                files.enter_context(tempfile.TemporaryFile(dir=folder))
    except OSError as error:
        return error.errno == errno.EDQUOT
    return False


def guess(word: object, choices: Iterable[str]) -> str:
    """Give a sentence, after a space, that names the choice nearest to `word`. It is empty if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).lower()[:_MAX_COMPARED_CHARACTERS], by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[close[0]]}'?" if close else ""


def suggestion(word: object, choices: Iterable[str]) -> str:
    """Give a sentence, after a space, that names the choice nearest to `word`, or else lists the choices."""
    distinct = list({choice.lower(): choice for choice in choices}.values())
    if not distinct:
        return ""
    shown = ", ".join(distinct[:_MAX_CHOICES_SHOWN])
    if len(distinct) > _MAX_CHOICES_SHOWN:
        shown += ", …"
    return guess(word, distinct) or f" Choose from: {shown}."
