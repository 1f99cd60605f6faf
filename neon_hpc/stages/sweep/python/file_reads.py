"""The files that a user's function reads without their being listed. Its results go stale when they change.

A file is named by its path from the campaign's folder, so that the folder can move. One that the function reaches by a
full path elsewhere keeps that path.
"""

import glob
import os
import sys
import tempfile
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from neon_hpc.stages.sweep.python.listening import Touched
from neon_hpc.stages.sweep.python.scratch import Scratch, is_within
from neon_hpc.stages.sweep.python.user_code import is_library
from neon_hpc.stages.task import changed_during_run
from neon_hpc.store.layout import WRITTEN_BY_THE_CASES, digest_of
from neon_hpc.text.files import Folder, digest

LISTING = "the files matching "  # in front of a pattern, whose digest is that of the names which match it
SYSTEM_FOLDERS = (
    *("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/lib64", "/bin", "/sbin", "/opt", "/run"),
    *("/var/lib", "/var/spool"),
)


def present_digest(folder: Folder, name: str) -> str | None:
    """Give the digest of a file or a listing as it is now, or None for a file that is not there."""
    if name.startswith(LISTING):
        return digest_of(sorted(glob.glob(name.removeprefix(LISTING), root_dir=folder.path, recursive=True)))
    path = folder.locate(name)
    return digest(path) if os.path.isfile(path) else None


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Say whether a file is one of these, lies in one of these folders, or fits one of these patterns."""
    path = name.removeprefix(LISTING)
    normalised = (os.path.normpath(os.path.expanduser(pattern)) for pattern in patterns)
    return any(fnmatchcase(path, pattern) or is_within(path, pattern) for pattern in normalised)


def is_unchanged(folder: Folder, name: str, noted: str) -> bool:
    """Say whether a file still has the digest that was noted. One on a disk that this machine lacks counts as so."""
    if noted == WRITTEN_BY_THE_CASES:
        return True
    present = present_digest(folder, name)
    return present == noted or (present is None and os.path.isabs(name))


class FileReads:
    """Decides, on a worker's first rank, which of the files that its cases have touched are their inputs.

    Args:
        folder: The campaign's folder.
        scratch: The copy of it in which the cases run.
        known_files: Those that count in the identity already.
        exempt: Files, folders and patterns that are not tracked.
    """

    def __init__(self, folder: Folder, scratch: Scratch, known_files: Collection[str], exempt: Collection[str]) -> None:
        self._folder = folder
        self._scratch = scratch
        self._known_files = known_files
        self._exempt = exempt
        self._started = time.time()
        self._noted: dict[str, str] = {}

    def news(self, read_in_scratch: set[str], by_rank: list[Touched]) -> dict[str, str]:
        """Give the digests of the files that this case has read, and no earlier case of this worker.

        Args:
            read_in_scratch: What the scratch folder has seen any program open.
            by_rank: What Python code has touched on each rank.
        """
        read = self._names_read(read_in_scratch, by_rank)
        news = {}
        # What a case writes outside its scratch folder, such as a log or a cache, is no input.
        for name in self._names_written_outside(by_rank):
            if self._noted.get(name) != WRITTEN_BY_THE_CASES and (name in read or name in self._noted):
                news[name] = WRITTEN_BY_THE_CASES
            self._noted[name] = WRITTEN_BY_THE_CASES
        for name in read:
            if self._noted.get(name) == WRITTEN_BY_THE_CASES:
                continue
            present = self._unchanged_digest(name)
            if present and name not in self._noted:
                news[name] = self._noted[name] = present
        return news

    def _names_read(self, read_in_scratch: set[str], by_rank: list[Touched]) -> set[str]:
        paths = set(read_in_scratch)
        names = set()
        for touched in by_rank:
            paths |= touched.read
            paths |= {path for path, changed in touched.named.items() if _last_change(path) == changed}
            names |= {LISTING + pattern for pattern in touched.listed}
        names.update(filter(None, map(self._name, paths)))
        return {name for name in names if not matches(name, self._exempt)}

    def _names_written_outside(self, by_rank: list[Touched]) -> list[str]:
        paths = set()
        for touched in by_rank:
            paths |= touched.written
            for path, changed in touched.updatable.items():
                if _last_change(path) != changed or changed > self._started * 1e9:
                    paths.add(path)
        outside = [path for path in paths if not is_within(os.path.realpath(path), self._scratch.root)]
        return list(filter(None, map(self._name, outside)))

    def _unchanged_digest(self, name: str) -> str | None:
        present = present_digest(self._folder, name)
        as_read = self._noted.get(name) or self._scratch.digests.get(self._folder.locate(name))
        if present and as_read and present != as_read:
            raise changed_during_run(name)
        return present

    def _name(self, path: str) -> str | None:
        """Give the name that a file is noted under, or None for one that does not count."""
        if is_within(path, self._scratch.root):
            if self._scratch.is_made_here(path):
                return None
            name = os.path.relpath(path, self._scratch.path)
        elif is_within(path, self._folder.path):
            name = os.path.relpath(path, self._folder.path)
        elif self._is_no_input(path):
            return None
        else:
            name = path
        original = self._folder.locate(name)
        is_known = original in self._known_files or matches(path, self._exempt)
        return None if is_known or is_library(original) or "__pycache__" in name else name

    def _is_no_input(self, path: str) -> bool:
        """Say whether a file is installed software, a setting or cache in a hidden folder, temporary, or gone."""
        is_installed = any(is_within(path, folder) for folder in (*SYSTEM_FOLDERS, sys.prefix))
        if is_installed or f"{os.sep}." in os.path.dirname(path):
            return True
        with suppress(OSError):
            is_temporary = is_within(path, os.path.realpath(tempfile.gettempdir()))
            return is_temporary and os.path.getmtime(path) > self._started
        return True


def _last_change(path: str) -> int | None:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else None
