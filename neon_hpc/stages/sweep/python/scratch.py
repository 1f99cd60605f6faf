"""The folder in which a user's function runs: a copy of the campaign's folder, made as new after every case.

The copy is made once for each worker, and only what a case changed is put back, so a case that touches no file costs
next to nothing. What is too large to copy is a symbolic link. So are the folders beside the campaign's.
"""

import os
import shutil
import subprocess
import tempfile
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from neon_hpc.errors import InputError, RunError
from neon_hpc.stages.sweep.python.file_watch import (
    CHANGED,
    CLOSED_UNWRITTEN,
    CLOSED_WRITABLE,
    MOVED_AWAY,
    OPENED,
    FileWatch,
)
from neon_hpc.text.files import Folder, digest

LEVELS_ABOVE = 3  # that a relative path can climb
MAX_LISTED_BYTES = 500_000_000
MAX_LISTED_FILES = 5000
MAX_UNLISTED_BYTES = 64_000_000
MAX_UNLISTED_FILES = 1000
MAX_FOLDERS = 200
LARGE_BYTES = 1_000_000
# A folder that holds one of these is a store, a repository's history or a Python environment.
_NOT_TO_COPY = ("zarr.json", "HEAD", "pyvenv.cfg", "conda-meta")


@dataclass
class _Budget:
    bytes_left: int
    files_left: int

    def affords(self, size: int) -> bool:
        if size > self.bytes_left or not self.files_left:
            return False
        self.bytes_left -= size
        self.files_left -= 1
        return True


@dataclass(frozen=True)
class _Copy:
    source: str
    state: tuple[int, ...]
    is_users: bool = True  # and not one that the module made as it was imported


class Scratch:
    """A worker's copy of the campaign's folder.

    Args:
        campaign: That folder. In a submitted job, the files that were frozen take the place of the present ones.
        listed: The files that count in the identity, which are copied first.

    Attributes:
        path: The folder that stands for the campaign's.
        root: The top of the copy, a few levels above that.
        digests: Those of the unlisted files, as they were copied.
    """

    def __init__(self, campaign: Folder, listed: Collection[str]) -> None:
        self._campaign = campaign
        original = campaign.path
        listed = [file.removeprefix(campaign.mirror or "") for file in listed]
        self._base = os.path.realpath(tempfile.mkdtemp(prefix="neon-scratch-"))
        self._janitor = _remove_when_let_go(self._base)
        self._top = str([Path(original), *Path(original).parents][: LEVELS_ABOVE + 1][-1])
        self.root = os.path.join(self._base, "tree")
        self.path = self._inside(original)
        self.digests: dict[str, str] = {}
        self._folders: set[str] = set()
        self._copies: dict[str, _Copy] = {}
        self._links: dict[str, str] = {}
        self._watch = FileWatch()
        self._populate(original, {file for file in listed if is_within(file, self._top)})
        self._watch.take_events()

    def finish_case(self, *, keep_changes: bool = False) -> tuple[set[str], list[str]]:
        """Give the paths of the user's files that were read, and those of the files that are now thrown away.

        With `keep_changes` the folder stays as it is, and later cases begin from that.
        """
        events = self._watch.take_events()
        if events == []:
            return set(), []
        read = self._read_by_access_time() if events is None else self._read_by(events)
        strays = []
        if events is None or any(happened & CHANGED for _, happened in events):
            if keep_changes:
                self._adopt_changes()
            else:
                strays = self._restore()
            self._watch.take_events()
        return read, strays

    def set_apart(self, path: str) -> Path:
        """Give a file with the same name and content, which outlasts the case."""
        spare = Path(tempfile.mkdtemp(dir=self._base), os.path.basename(path))
        if is_within(os.path.realpath(path), self.root):
            os.link(os.path.realpath(path), spare)
        else:
            shutil.copyfile(path, spare)
        return spare

    def close(self) -> None:
        """Have the folder removed."""
        self._watch.close()
        if self._janitor.stdin:
            self._janitor.stdin.close()

    def _inside(self, original: str) -> str:
        return os.path.normpath(os.path.join(self.root, os.path.relpath(original, self._top)))

    def _populate(self, original: str, listed: set[str]) -> None:
        needed = {str(above) for file in (*listed, os.path.join(original, "file")) for above in Path(file).parents}
        listed_budget = _Budget(MAX_LISTED_BYTES, MAX_LISTED_FILES)
        unlisted_budget = _Budget(MAX_UNLISTED_BYTES, MAX_UNLISTED_FILES)
        waiting = deque([self._top])
        while waiting:
            folder = waiting.popleft()
            self._make_folder(self._inside(folder))
            is_campaigns = is_within(folder, original)
            for entry in self._entries(folder, needed):
                has_room = len(self._folders) + len(waiting) < MAX_FOLDERS
                if entry in needed or (is_campaigns and has_room and _is_plain_folder(self._source_of(entry))):
                    waiting.append(entry)
                elif entry in listed:
                    self._add(entry, listed_budget, is_listed=True)
                elif is_campaigns:
                    self._add(entry, unlisted_budget, is_listed=False)
                else:
                    self._link(self._source_of(entry), self._inside(entry))

    def _source_of(self, entry: str) -> str:
        return entry if os.path.isdir(entry) else self._campaign.locate(entry)

    def _entries(self, folder: str, needed: Collection[str]) -> list[str]:
        """Give a folder's entries, the smallest first. One that cannot be listed can still be passed through."""
        entries = {path for path in needed if os.path.dirname(path) == folder != path}
        for place in {folder, self._campaign.locate(folder)}:
            with suppress(OSError):
                entries |= {os.path.join(folder, name) for name in os.listdir(place) if name != "__pycache__"}
        return sorted(entries, key=lambda entry: (_size(entry), entry))

    def _add(self, entry: str, budget: _Budget, *, is_listed: bool) -> None:
        """Copy a readable file that the budget affords, and link to anything else."""
        source = self._source_of(entry)
        path = self._inside(entry)
        if not _is_readable_file(source):
            self._link(source, path)
            return
        size = _size(source)
        if budget.affords(size):
            with suppress(FileNotFoundError, InputError):  # an editor's or a log's file may come and go
                if not is_listed:
                    self.digests[source] = digest(source)
                self._copy(source, path)
            return
        self._link(source, path)
        if size >= LARGE_BYTES and not is_listed:
            self._watch.add(path)

    def copy_before_writing(self, path: str) -> None:
        """Replace the links that lead from a path in the campaign's folder to the user's own files."""
        for above in reversed(Path(path).parents):
            source = self._links.get(str(above))
            if source and is_within(str(above), self.path) and not os.path.islink(source) and above.is_symlink():
                above.unlink()
                del self._links[str(above)]
                self._make_folder(str(above))
                for name in os.listdir(source):
                    self._link(os.path.join(source, name), os.path.join(above, name))
        source = self._links.get(path)
        if source and is_within(path, self.path) and os.path.islink(path) and os.path.isfile(path):
            os.unlink(path)
            shutil.copy2(source, path)

    def _make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)
        self._folders.add(path)
        self._watch.add(path)

    def _copy(self, source: str, path: str, *, is_users: bool = True) -> None:
        shutil.copy2(source, path)
        os.utime(path, ns=(0, os.stat(path).st_mtime_ns))  # so that reading it shows in its time of access
        self._copies[path] = _Copy(source, _state(path), is_users)

    def _link(self, source: str, path: str) -> None:
        os.symlink(source, path)
        self._links[path] = source

    def _read_by(self, events: list[tuple[str, int]]) -> set[str]:
        """Give the user's files that were read. One that was overwritten first, as an old output is, was not."""
        read: set[str] = set()
        changed: set[str] = set()
        read_after_change: set[str] = set()
        for path, happened in events:
            if path in self._links and happened & CLOSED_WRITABLE and os.path.islink(path):
                self._refuse_if_written(path)
            if path not in self._copies and path not in self._links:
                continue
            if self._is_reading(path, happened):
                noted = read_after_change if path in changed else read
                noted.add(path)
            if happened & CHANGED:
                changed.add(path)
        return read | set(filter(self._was_appended_to, read_after_change - read))

    def _is_reading(self, path: str, happened: int) -> bool:
        return bool(happened & (CLOSED_UNWRITTEN | MOVED_AWAY) or (happened & OPENED and self.is_as_made(path)))

    def _was_appended_to(self, path: str) -> bool:
        """Say whether a copy still begins with all that the user wrote, as a template does that a case has added to."""
        copy = self._copies.get(path)
        if copy is None or not 0 < _size(copy.source) < _size(path):
            return False
        with suppress(OSError), open(copy.source, "rb") as original, open(path, "rb") as present:
            return all(part == present.read(len(part)) for part in iter(lambda: original.read(65536), b""))
        return False

    def _refuse_if_written(self, link: str) -> None:
        if os.stat(link).st_mtime_ns >= os.lstat(link).st_mtime_ns:
            raise RunError(
                f"{self._links[link]} was written to during the run. It is too large to be copied for each worker, so "
                "cases cannot share its name for their output. Move it out of the campaign's folder."
            )

    def _read_by_access_time(self) -> set[str]:
        return {path for path in self._copies if self.is_as_made(path) and os.stat(path).st_atime_ns}

    def is_as_made(self, path: str) -> bool:
        """Say whether a path in the scratch folder is still the copy, link or folder that was put there."""
        try:
            if path in self._links:
                return os.readlink(path) == self._links[path]
            if path in self._copies:
                return _state(path) == self._copies[path].state
        except OSError:
            return False
        return path in self._folders and os.path.isdir(path) and not os.path.islink(path)

    def _changed_entries(self) -> Iterator[str]:
        for folder in sorted(self._folders):
            with suppress(FileNotFoundError, NotADirectoryError):
                paths = [os.path.join(folder, name) for name in os.listdir(folder)] if self.is_as_made(folder) else []
                yield from (path for path in paths if not self.is_as_made(path))

    def _restore(self) -> list[str]:
        strays = list(self._changed_entries())
        for path in strays:
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.unlink(path)
        self._put_back_missing()
        return strays

    def _put_back_missing(self) -> None:
        for path in sorted(self._folders):
            self._make_folder(path)
        for path, copy in self._copies.items():
            if not os.path.lexists(path) and os.path.exists(copy.source):
                self._copy(copy.source, path, is_users=copy.is_users)
        for path, source in self._links.items():
            if not os.path.lexists(path):
                os.symlink(source, path)

    def _adopt_changes(self) -> None:
        """Keep for every case what a module has made as it was imported, such as a compiled program."""
        while changed := list(self._changed_entries()):
            for path in changed:
                self._copies.pop(path, None)
                self._folders.discard(path)
                self._links.pop(path, None)
                if os.path.islink(path):
                    self._links[path] = os.readlink(path)
                elif os.path.isdir(path):
                    self._make_folder(path)
                elif os.path.isfile(path):
                    spare = shutil.copy2(path, tempfile.mkdtemp(dir=self._base))
                    self._copies[path] = _Copy(spare, _state(path), is_users=False)
                else:  # a socket or a pipe
                    self._copies[path] = _Copy("", _state(path), is_users=False)

    def is_made_here(self, path: str) -> bool:
        """Say whether a path in the scratch folder stands for none of the user's files."""
        if path in self._copies:
            return not self._copies[path].is_users
        return not any(str(above) in self._links for above in (Path(path), *Path(path).parents))


def is_within(path: str, folder: str) -> bool:
    """Say whether a path is a folder or lies in it, by their spelling alone."""
    return path == folder or path.startswith(os.path.join(folder, ""))


def _state(path: str) -> tuple[int, ...]:
    status = os.lstat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def _is_readable_file(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _is_plain_folder(path: str) -> bool:
    is_special = any(os.path.exists(os.path.join(path, name)) for name in _NOT_TO_COPY)
    return os.path.isdir(path) and not os.path.islink(path) and not is_special


def _remove_when_let_go(folder: str) -> subprocess.Popen[bytes]:
    """Start a shell that removes a folder once its input is closed, as it is when this process ends.

    It is no descendant of this process, and so outlives any kill.
    """
    script = 'exec 3<&0; (read _ <&3; rm -rf "$1" || { sleep 1; rm -rf "$1"; }) >/dev/null 2>&1 &'
    janitor = subprocess.Popen(
        ["/bin/sh", "-c", script, "sh", folder], stdin=subprocess.PIPE, start_new_session=True, cwd="/"
    )
    janitor.wait()
    return janitor
