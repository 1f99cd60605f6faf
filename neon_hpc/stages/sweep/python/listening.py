"""The files that Python code opens, lists and names while a case runs, as its audit events tell them."""

import glob
import os
import shlex
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar

from neon_hpc.stages.sweep.python.scratch import Scratch, is_within
from neon_hpc.text import files

SomePath = str | bytes | os.PathLike[str]
_PATH_TYPES = (str, bytes, os.PathLike)
_EVENTS = frozenset(
    {"open", files.FILE_USED_EVENT, "subprocess.Popen", "os.system", "ctypes.dlopen"}
    | {"os.listdir", "os.scandir", "glob.glob", "pathlib.Path.glob"}
)


@dataclass
class Touched:
    """What one process has done to files during a case. Files are given by their full paths.

    Attributes:
        read: The user's files that it has opened for reading.
        written: The files that it has opened for writing.
        listed: The patterns that it has listed, from the working folder.
        named: The files that it has handed to other code by name, each with the time of its last change in ns.
        updatable: The same for files that it has opened for both reading and writing.
    """

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    named: dict[str, int] = field(default_factory=dict)
    updatable: dict[str, int] = field(default_factory=dict)


class FileListener:
    """Notes what is touched inside its `with` block.

    Args:
        working_folder: The scratch copy of the campaign's folder.
        root: The top of the scratch folder.
        scratch: The scratch folder itself, which only the first rank has.
        busy_store: The path of a store that other threads of this process write to. What they do there is not noted.
    """

    listening: ClassVar["FileListener | None"] = None

    def __init__(self, working_folder: str, root: str, scratch: Scratch | None, busy_store: str | None) -> None:
        self._working_folder = working_folder
        self._root = root
        self._scratch = scratch
        self._busy_store = busy_store
        self._thread = threading.get_ident()
        self._noting_threads: set[int] = set()
        self._touched: Touched | None = None
        _install_audit_hook()

    def __enter__(self) -> None:
        self._outer = FileListener.listening  # a function may run a campaign of its own
        FileListener.listening = self

    def __exit__(self, *error: object) -> None:
        FileListener.listening = self._outer

    def take_touched(self) -> Touched | None:
        """Give all that was noted since the last call, or None if nothing was."""
        touched = self._touched
        self._touched = None
        return touched

    def note_named_files(self, values: Iterable[object]) -> None:
        """Take each of these that names a file outside the scratch folder to be read, unless it changes."""
        for value in values:
            if isinstance(value, _PATH_TYPES) and os.path.isfile(value):
                path = _full_path(value)
                if not is_within(os.path.realpath(path), self._root):
                    self._touching().named[path] = os.stat(path).st_mtime_ns

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Note one audit event, but none of those that the noting itself causes."""
        thread = threading.get_ident()
        if thread in self._noting_threads:
            return
        self._noting_threads.add(thread)
        try:
            with suppress(OSError, ValueError, TypeError):  # the call itself will complain of an odd argument
                self._note(event, arguments)
        finally:
            self._noting_threads.discard(thread)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event:
            case "open":
                self._note_opening(_full_path(arguments[0]), flags=arguments[2])
            case files.FILE_USED_EVENT:
                self._note_opening(_full_path(arguments[0]), flags=os.O_RDONLY)
            case "subprocess.Popen":
                self._note_command(arguments[1], folder=arguments[2])
            case "os.system":
                self._note_command(arguments, folder=None)
            case "ctypes.dlopen":
                self.note_named_files(arguments)
            case "glob.glob" | "pathlib.Path.glob":
                self._note_listing(arguments[0] if event == "glob.glob" else os.path.join(*arguments))
            case _ if not _is_called_by_import():
                self._note_listing(os.path.join(glob.escape(os.fsdecode(arguments[0] or os.curdir)), "*"))

    def _touching(self) -> Touched:
        self._touched = self._touched or Touched()
        return self._touched

    def _note_command(self, arguments: SomePath | Iterable[SomePath], folder: SomePath | None) -> None:
        start = os.fsdecode(folder or os.curdir)
        listed = [arguments] if isinstance(arguments, _PATH_TYPES) else arguments
        for argument in listed:
            self.note_named_files(os.path.join(start, word) for word in _words(os.fsdecode(argument)))

    def _note_opening(self, path: str, flags: int) -> None:
        if self._busy_store and threading.get_ident() != self._thread and is_within(path, self._busy_store):
            return
        access = flags & os.O_ACCMODE
        touched = self._touching()
        sees_content = access != os.O_WRONLY and not flags & os.O_TRUNC
        if sees_content and path not in touched.written and self._is_users(path):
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
        """Say whether a file is still the user's, which a copy that this case has overwritten is not.

        The first rank sees for the others which copies they read.
        """
        if not is_within(os.path.realpath(path), self._root):
            return True
        return self._scratch is not None and self._scratch.is_as_made(path)

    def _note_listing(self, pattern: SomePath) -> None:
        """Note a pattern, unless it matches all of the campaign's folder, where reports and notebooks come and go."""
        path = _full_path(pattern)
        name = os.path.relpath(path, self._working_folder)
        if is_within(path, self._working_folder) and name.strip("*/"):
            self._touching().listed.add(name)


@cache
def _install_audit_hook() -> None:
    """A hook cannot be removed, so one serves all the listeners that a process will have."""
    sys.addaudithook(_audit_hook)


def _audit_hook(event: str, arguments: tuple[object, ...]) -> None:
    if event in _EVENTS and (listener := FileListener.listening):
        listener.hear(event, arguments)


def _is_called_by_import() -> bool:
    """Say whether the event comes from Python's search for a module, which lists folders too."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return "importlib" in frame.f_code.co_filename


def _words(argument: str) -> set[str]:
    """Give what may be a path in a program's argument, which may be a shell's command or an option with a value.

    A file to which a shell sends output is left out, even if nothing is sent.
    """
    words = {argument}
    lexer = shlex.shlex(argument, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):  # a quote that is never closed
        words.update(word for before, word in pairwise(["", *lexer]) if not before.endswith(">"))
    return words | {word.partition("=")[2] for word in words}


def _full_path(path: SomePath) -> str:
    return os.path.abspath(os.fsdecode(path))
