"""What any process has done to the files in some folders, as Linux's inotify tells it."""

import ctypes
import os
import select
import struct
import sys
from contextlib import suppress

# From <sys/inotify.h>. Single reads and writes are not asked for, as a long case would overflow the queue with them.
_NEW_MODE = 0x4
CLOSED_WRITABLE = 0x8
CLOSED_UNWRITTEN = 0x10
OPENED = 0x20
MOVED_AWAY = 0x40
_MOVED_HERE = 0x80
_CREATED = 0x100
_DELETED = 0x200
CHANGED = _NEW_MODE | CLOSED_WRITABLE | MOVED_AWAY | _MOVED_HERE | _CREATED | _DELETED
_OVERFLOW = 0x4000
_HEADER = struct.Struct("iIII")  # the watch, what happened, a cookie, and the length of the name

_libc = ctypes.CDLL(None)


class FileWatch:
    """Collects events for the paths that are added. Where inotify is missing or full, it says that it cannot."""

    def __init__(self) -> None:
        self._descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self._sees_all = self._descriptor >= 0
        self._paths: dict[int, str] = {}
        self._poll = select.poll()
        if self._sees_all:
            self._poll.register(self._descriptor, select.POLLIN)

    def add(self, path: str) -> None:
        """Watch a file, or the entries of a folder."""
        if self._sees_all:
            watch = _libc.inotify_add_watch(self._descriptor, os.fsencode(path), OPENED | CLOSED_UNWRITTEN | CHANGED)
            self._paths[watch] = path
            self._sees_all = watch >= 0

    def close(self) -> None:
        """Stop watching."""
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
        self._sees_all = False

    def take_events(self) -> list[tuple[str, int]] | None:
        """Give each path and what happened to it since the last call, in order; or None if some may be missing."""
        if not self._sees_all:
            return None
        if not self._poll.poll(0):
            return []
        data = bytearray()
        with suppress(BlockingIOError):
            while True:
                data += os.read(self._descriptor, 65536)
        events = []
        offset = 0
        while offset < len(data):
            watch, happened, _, length = _HEADER.unpack_from(data, offset)
            if happened & _OVERFLOW:
                return None
            offset += _HEADER.size + length
            name = os.fsdecode(bytes(data[offset - length : offset].rstrip(b"\0")))
            events.append((os.path.join(self._paths[watch], name) if name else self._paths[watch], happened))
        return events
