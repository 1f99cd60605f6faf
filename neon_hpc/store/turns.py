"""Taking turns between machines, with no file lock.

`flock` holds only within one node on GPFS, on Lustre with `localflock` and on NFS with `nolock`. So whoever wants a
turn writes a claim, and then lists the folder. Of two who do so at once, at least one sees the other's claim and takes
back its own. Each claim has a name of its own, so deleting that of a dead process can harm no other.
"""

import os
import random
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Generic, Self, TypeVar

from neon_hpc.errors import DISK_FULL
from neon_hpc.store.disk import read_json, write_json

BEAT_SECONDS = 2.0  # between two signs of life
SILENCE_SECONDS = 60.0  # after which a process on another machine counts as dead
SHORTEST_WAIT_SECONDS = 0.02
LONGEST_WAIT_SECONDS = 2.0

Holder = TypeVar("Holder", bound=Mapping[str, object])


class Turn(Generic[Holder]):
    """A context that one process at a time is in. Entering it waits for the others, and its holder may enter again.

    Args:
        folder: Where the claims lie.
        subject: What the turns are taken at. Each subject has turns of its own.
        holder: What this process says of itself in its claims, as plain JSON.
        is_dead: Tells whether a claim is void, from its holder and the seconds since its last sign of life.
        needs_room: If False, a disk that is too full for a claim is no obstacle. Nobody else can claim there either.
    """

    def __init__(
        self,
        folder: Path,
        subject: str,
        holder: Holder,
        is_dead: Callable[[Holder, float], bool],
        *,
        needs_room: bool = True,
    ) -> None:
        self._folder = folder
        self._suffix = f".{subject}-claim"
        self._claim = folder / f"{uuid.uuid4().hex}{self._suffix}"
        self._holder = holder
        self._is_dead = is_dead
        self._needs_room = needs_room
        self._depth = 0
        self._given_up = threading.Event()

    def __enter__(self) -> Self:
        if not self._depth:
            self._wait_and_claim()
            self._given_up = threading.Event()
            threading.Thread(target=self._keep_fresh, args=[self._given_up], daemon=True).start()
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._given_up.set()
            self._claim.unlink(missing_ok=True)

    def is_taken(self) -> bool:
        """Tell whether another process has the turn, or is about to. The claims of dead ones are deleted."""
        names = [name for name in os.listdir(self._folder) if name.endswith(self._suffix) and name != self._claim.name]
        return any(self._holds(self._folder / name) for name in names)

    def _holds(self, claim: Path) -> bool:
        holder = read_json(claim)  # opening it also renews what NFS remembers of its age
        try:
            silence = time.time() - claim.stat().st_mtime
        except FileNotFoundError:
            return False
        is_void = self._is_dead(holder, silence) if holder else silence > SILENCE_SECONDS
        if is_void:
            claim.unlink(missing_ok=True)
        return not is_void

    def _wait_and_claim(self) -> None:
        longest_wait = SHORTEST_WAIT_SECONDS
        while self.is_taken() or not self._try_to_claim():
            # Waits of equal length would let two processes meet again and again.
            time.sleep(random.SystemRandom().uniform(0, longest_wait))
            longest_wait = min(2 * longest_wait, LONGEST_WAIT_SECONDS)

    def _try_to_claim(self) -> bool:
        is_ours = False
        try:
            self._write_claim()
            is_ours = not self.is_taken()
        finally:
            if not is_ours:
                self._claim.unlink(missing_ok=True)
        return is_ours

    def _write_claim(self) -> None:
        try:
            write_json(self._claim, self._holder)
        except OSError as error:
            if self._needs_room or error.errno not in DISK_FULL:
                raise

    def _keep_fresh(self, given_up: threading.Event) -> None:
        while not given_up.wait(BEAT_SECONDS):
            with suppress(OSError):
                os.utime(self._claim)
