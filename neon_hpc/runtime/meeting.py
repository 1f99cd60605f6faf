"""Where the workers of one training tell one another how to reach them.

Torch's usual meeting point listens on every interface with no password, and looks its callers up in DNS. Its other
one is a file under flock, which GPFS and Lustre may hold on one node alone. So they meet at a Ray actor.
"""

import threading
import time
from collections.abc import Callable
from datetime import timedelta

import torch
from torch.distributed import Store  # type: ignore[attr-defined]

POLL_SECONDS = 0.02


class Noticeboard:
    """The values by their keys, as the actor keeps them."""

    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def swap(self, key: str, expected: bytes | None, value: bytes | None) -> bytes | None:
        """Give what a key holds, which is None if it is not set. If that is `expected`, put `value` in its place."""
        with self._lock:
            held = self._values.get(key)
            if held == expected and value is not None:
                self._values[key] = value
            return held


Swap = Callable[[str, bytes | None, bytes | None], bytes | None]


class MeetingStore(Store):
    """A noticeboard as torch.distributed uses one. Ray Train ends all workers if one is lost, so no wait has a limit.

    Args:
        swap: Calls `Noticeboard.swap`, wherever that is.
    """

    def __init__(self, swap: Swap) -> None:
        super().__init__()
        self._swap = swap

    def set(self, key: str, value: str | bytes) -> None:
        """Put a value under a key."""
        self._update(key, lambda _: value.encode() if isinstance(value, str) else value)

    def add(self, key: str, amount: int) -> int:
        """Add to the number under a key, which starts from 0, and give the sum."""
        return int(self._update(key, lambda held: b"%d" % (int(held or 0) + amount)))

    def get(self, key: str) -> bytes:
        """Wait for a key to be set, and give its value."""
        while (value := self._swap(key, None, None)) is None:
            time.sleep(POLL_SECONDS)
        return value

    def check(self, keys: list[str]) -> bool:
        """Say whether all these keys are set."""
        return all(self._swap(key, None, None) is not None for key in keys)

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        """Wait for all these keys to be set."""
        for key in keys:
            self.get(key)

    def clone(self) -> "MeetingStore":
        """Give a store for another thread, which this one is."""
        return self

    def _update(self, key: str, change: Callable[[bytes | None], bytes]) -> bytes:
        expected = None
        while (held := self._swap(key, expected, change(expected))) != expected:
            expected = held
        return change(expected)


def join_process_group(store: MeetingStore, rank: int, size: int, own_gpu: torch.device | None) -> None:
    """Join the other workers. NCCL is told each one's GPU, since its guess is wrong on nodes of unequal size.

    Args:
        store: Where they meet. The caller keeps it for as long as the group is in use.
        rank: This worker's place among them.
        size: Their number.
        own_gpu: The GPU that no other worker has. With None they use Gloo, since NCCL refuses workers that share one.
    """
    backend = "nccl" if own_gpu else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=size, device_id=own_gpu)
