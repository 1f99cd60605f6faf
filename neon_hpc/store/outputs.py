"""Files that are written for the user, such as exports and reports. None is ever left half written under its name."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from neon_hpc.errors import DISK_FULL, RunError
from neon_hpc.store.disk import PARTIAL, replacing


@contextmanager
def writing_output(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` once it is whole.

    A draft is in plain sight and names its process, so one that a kill left behind is deleted by the next output.
    """
    host = socket.gethostname()
    for leftover in path.parent.glob(f"*{PARTIAL}"):
        writer = re.search(rf"\.{re.escape(host)}-(\d+){PARTIAL}$", leftover.name)
        if writer and not psutil.pid_exists(int(writer[1])):
            with suppress(OSError):
                leftover.unlink()
    try:
        with replacing(path, f"{path.name[:100]}.{host}-{os.getpid()}{PARTIAL}") as draft:
            yield draft
    except OSError as error:
        if error.errno in DISK_FULL:
            raise RunError(f"{path} was not written: its disk is full.") from None
        raise
