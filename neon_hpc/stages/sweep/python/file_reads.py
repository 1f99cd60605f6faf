"""The files that a user's function reads without their being listed. Its results go stale when they change.

A file is named by its path from the campaign's folder, so that the folder can move. One that the function reaches by a
full path elsewhere keeps that path.
"""

import glob
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any

from neon_hpc.errors import RunError
from neon_hpc.stages.sweep.python.scratch import Scratch, is_within
from neon_hpc.stages.sweep.python.user_code import is_library
from neon_hpc.store.layout import WRITTEN_BY_THE_CASES, digest_of
from neon_hpc.text.files import Folder, digest

LISTING = "the files matching "  # in front of a pattern, whose digest is that of the names which match it
SYSTEM_FOLDERS = (
    "/proc",
    "/sys",
    "/dev",
    "/etc",
    "/usr",
    "/lib",
    "/lib64",
    "/bin",
    "/sbin",
    "/opt",
    "/run",
    "/var/lib",
    "/var/spool",
)
_EVENTS = frozenset(
    {"open", "subprocess.Popen", "os.system", "ctypes.dlopen"}
    | {"os.listdir", "os.scandir", "glob.glob", "pathlib.Path.glob"}
)


def present_digest(folder: Folder, name: str) -> str | None:
    """Gives None for a file that is not there."""
    if name.startswith(LISTING):
        return digest_of(sorted(glob.glob(name.removeprefix(LISTING), root_dir=folder.path, recursive=True)))
    path = folder.locate(name)
    return digest(path) if os.path.isfile(path) else None


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a file is one of these, lies in one of these folders, or fits one of these patterns."""
    path = name.removeprefix(LISTING)
    normalised = (os.path.normpath(os.path.expanduser(pattern)) for pattern in patterns)
    return any(fnmatchcase(path, pattern) or is_within(path, pattern) for pattern in normalised)


def is_unchanged(folder: Folder, name: str, noted: str) -> bool:
    """A file on a disk that this machine lacks gives no reason to compute anything again."""
    if noted == WRITTEN_BY_THE_CASES:
        return True
    present = present_digest(folder, name)
    return present == noted or (present is None and os.path.isabs(name))


@dataclass
class Touched:
    """The full paths that one process has read and written during a case, and the patterns that it has listed."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    named: dict[str, int] = field(default_factory=dict)  # files handed over by name, and when each was last changed
    updatable: dict[str, int] = field(default_factory=dict)  # the same of files opened for both reading and writing


class FileReads:
    """Python's audit events tell what Python code opens. The scratch folder tells what other code opens there.

    `working_folder` stands for `folder`, and lies under `root`. Only the first rank has the `scratch` itself.
    `known_files` already count in the identity. What `matches` one of the `exempt` is not tracked.
    """

    def __init__(
        self,
        folder: Folder,
        working_folder: str,
        root: str,
        scratch: Scratch | None,
        known_files: Collection[str],
        exempt: Collection[str],
    ) -> None:
        self.is_listening = False
        self._folder = folder
        self._working_folder = working_folder
        self._root = root
        self._scratch = scratch
        self._known_files = known_files
        self._exempt = exempt
        self._started = time.time()
        self._touched: Touched | None = None
        self._noted: dict[str, str] = {}
        sys.addaudithook(self._audit)

    def take_touched(self) -> Touched | None:
        touched, self._touched = self._touched, None
        return touched

    def note_named_files(self, values: Iterable[Any]) -> None:
        """A file outside the scratch folder that is handed over by name is taken to be read, unless it changes."""
        for value in values:
            if isinstance(value, str | bytes | os.PathLike) and os.path.isfile(value):
                path = _full_path(value)
                if not is_within(os.path.realpath(path), self._root):
                    self._touching().named[path] = os.stat(path).st_mtime_ns

    def news(self, read_in_scratch: set[str], by_rank: list[Touched | None]) -> dict[str, str]:
        """Gives the digests of the files that this case has read, and no earlier case of this worker."""
        read, written, listed = set(read_in_scratch), set[str](), set[str]()
        for touched in filter(None, by_rank):
            read |= touched.read | {path for path, changed in touched.named.items() if _last_change(path) == changed}
            written |= touched.written
            written |= {
                path
                for path, changed in touched.updatable.items()
                if _last_change(path) != changed or changed > self._started * 1e9
            }
            listed |= touched.listed
        names = {*filter(None, map(self._name, read)), *(LISTING + pattern for pattern in listed)}
        names = {name for name in names if not matches(name, self._exempt)}
        news = {}
        # What a case writes outside its scratch folder, such as a log or a cache, is no input.
        outside = [path for path in written if not is_within(os.path.realpath(path), self._root)]
        for name in filter(None, map(self._name, outside)):
            if self._noted.get(name) != WRITTEN_BY_THE_CASES and (name in names or name in self._noted):
                news[name] = WRITTEN_BY_THE_CASES
            self._noted[name] = WRITTEN_BY_THE_CASES
        for name in names:
            if self._noted.get(name) != WRITTEN_BY_THE_CASES and (present := self._unchanged_digest(name)):
                news |= {} if name in self._noted else {name: present}
                self._noted[name] = present
        return news

    def _unchanged_digest(self, name: str) -> str | None:
        assert self._scratch
        present = present_digest(self._folder, name)
        as_read = self._noted.get(name) or self._scratch.digests.get(self._folder.locate(name))
        if present and as_read and present != as_read:
            raise RunError(f"{name} changed during the run. Run again to use it as it is now.")
        return present

    def _touching(self) -> Touched:
        self._touched = self._touched or Touched()
        return self._touched

    def _name(self, path: str) -> str | None:
        """Gives None for a file that does not count."""
        assert self._scratch
        if is_within(path, self._root):
            if self._scratch.is_made_here(path):
                return None
            name = os.path.relpath(path, self._working_folder)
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
        """Installed software, settings and caches in hidden folders, and temporary files are not tracked."""
        temporary = os.path.realpath(tempfile.gettempdir())
        if any(is_within(path, folder) for folder in (*SYSTEM_FOLDERS, sys.prefix)) or f"{os.sep}." in os.path.dirname(
            path
        ):
            return True
        with suppress(OSError):
            return is_within(path, temporary) and os.path.getmtime(path) > self._started
        return True

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not self.is_listening:
            return
        self.is_listening = False
        try:
            with suppress(OSError, ValueError, TypeError):  # the call itself will complain of an odd argument
                self._note(event, arguments)
        finally:
            self.is_listening = True

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note_opening(_full_path(arguments[0]), arguments[2])
        elif event == "subprocess.Popen":
            self._note_command(arguments[1], arguments[2])
        elif event == "os.system":
            self._note_command(arguments, None)
        elif event == "ctypes.dlopen":
            self.note_named_files(arguments)
        elif event == "glob.glob":
            self._note_listing(arguments[0])
        elif event == "pathlib.Path.glob":
            self._note_listing(os.path.join(*arguments))
        elif "importlib" not in sys._getframe(2).f_code.co_filename:
            self._note_listing(os.path.join(glob.escape(os.fsdecode(arguments[0] or os.curdir)), "*"))

    def _note_command(self, arguments: Any, folder: Any) -> None:
        start = os.fsdecode(folder or os.curdir)
        for argument in [arguments] if isinstance(arguments, str | bytes | os.PathLike) else arguments:
            self.note_named_files(os.path.join(start, word) for word in _words(os.fsdecode(argument)))

    def _note_opening(self, path: str, flags: int) -> None:
        access, touched = flags & os.O_ACCMODE, self._touching()
        if access != os.O_WRONLY and not flags & os.O_TRUNC and path not in touched.written and self._is_users(path):
            touched.read.add(path)
        if access == os.O_RDONLY:
            return
        if self._scratch:
            self._scratch.copy_before_writing(path)
        if access == os.O_RDWR and not flags & os.O_CREAT:  # as numpy.memmap opens a file that it may only read
            touched.updatable.setdefault(path, os.stat(path).st_mtime_ns)
        else:
            touched.written.add(path)

    def _is_users(self, path: str) -> bool:
        """A copy that this case has overwritten is not. The first rank sees for the others which copies they read."""
        if not is_within(os.path.realpath(path), self._root):
            return True
        return self._scratch is not None and self._scratch.is_as_made(path)

    def _note_listing(self, pattern: Any) -> None:
        """Not of the whole of the campaign's folder, where reports and notebooks come and go."""
        path = _full_path(pattern)
        name = os.path.relpath(path, self._working_folder)
        if is_within(path, self._working_folder) and name.strip("*/"):
            self._touching().listed.add(name)


def _words(argument: str) -> set[str]:
    """Gives what may be a path in a program's argument, which may be a shell's command or an option with a value.

    A file to which a shell sends output is left out, even if nothing is sent.
    """
    words = {argument}
    lexer = shlex.shlex(argument, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):  # a quote that is never closed
        words.update(word for before, word in pairwise(["", *lexer]) if not before.endswith(">"))
    return words | {word.partition("=")[2] for word in words}


def _last_change(path: str) -> int | None:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else None


def _full_path(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))
