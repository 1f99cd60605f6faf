"""Files that are written for the user, such as exports and reports. None is ever left half written under its name."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from neon_hpc.errors import DISK_FULL, RunError, lack_of_room
from neon_hpc.store.disk import PARTIAL, replacing

_MAX_NAME_IN_DRAFT = 100  # characters, which leaves room for the host and the process


@contextmanager
def writing_output(path: Path) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` once it is whole.

    A draft is in plain sight and names its process, so one that a kill left behind is deleted by the next output.

    Raises:
        RunError: If the disk is full.
    """
    host = socket.gethostname()
    _delete_drafts_of_dead_processes(path.parent, host)
    try:
        with replacing(path, f"{path.name[:_MAX_NAME_IN_DRAFT]}.{host}-{os.getpid()}{PARTIAL}") as draft:
            yield draft
    except OSError as error:
        if error.errno in DISK_FULL:
            raise RunError(f"{path} was not written. {lack_of_room(error.errno, path)}") from None
        raise


def _delete_drafts_of_dead_processes(folder: Path, host: str) -> None:
    for draft in folder.glob(f"*{PARTIAL}"):
        writer = re.search(rf"\.{re.escape(host)}-(?P<pid>\d+){PARTIAL}$", draft.name)
        if writer and not psutil.pid_exists(int(writer["pid"])):
            with suppress(OSError):
                draft.unlink()
