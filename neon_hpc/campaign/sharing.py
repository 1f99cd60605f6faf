"""One store, with the drivers of several jobs on it at once.

- The first driver of a submission brings the whole store up to date, before any other has begun.
- After that, each leaves alone the stages of the jobs beside it and all that read those. It only reads the stages of
  other jobs, unless they have no group in place.
- Groups are made, moved and deleted in turns, and one that another driver is writing is no donor.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import override

from neon_hpc.store.disk import read_json, write_file, write_json
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout, Variable
from neon_hpc.store.lock import JobPlace, RunLock
from neon_hpc.store.reuse import Reuse
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Derive


@dataclass(frozen=True)
class JobScope:
    """A job's place in its submission, and the stages of the jobs that may run beside it."""

    place: JobPlace
    stages_beside: frozenset[str]


class SharedStore(Store):
    """A store as one of several drivers sees it.

    Args:
        path: The store's folder.
        lock: That of this driver's run.
    """

    def __init__(self, path: Path, lock: RunLock) -> None:
        super().__init__(path, must_exist=False)
        self._lock = lock
        self._is_our_turn = False
        self._written_by_others: set[str] = set()

    def __reduce__(self) -> tuple[type[Store], tuple[Path]]:
        """Give a worker the plain store, since turns are for drivers."""
        return Store, (self.path,)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Be the only driver that changes which groups there are, with no stale knowledge of them."""
        if self._is_our_turn:
            yield
            return
        with self._lock.turn:
            self._lock.publish()  # which fails if this run was taken for dead while it waited
            self._catch_up()
            self._is_our_turn = True
            try:
                yield
            finally:
                self._is_our_turn = False
            self._lock.publish()  # the next driver must know what this one has begun to write

    @property
    def is_up_to_date(self) -> bool:
        """Whether a driver of this submission has brought the whole store up to date."""
        # NFS may remember for a minute that a name was missing, but it lists a folder afresh.
        return self._marker.name in os.listdir(self._marker.parent)

    def note_up_to_date(self) -> None:
        """Tell the submission's other drivers, and later starts of this one, to keep to their own stages."""
        write_file(self._marker, b"")

    @override
    def groups_of(self, families: Collection[str], *, only_aside: bool = False) -> Iterator[Group]:
        with self.turn():
            groups = list(super().groups_of(families, only_aside=only_aside))
        in_other_hands = {self.path / name for name in self._written_by_others}
        return (group for group in groups if group.path not in in_other_hands)

    @override
    def reuse(self, name: str, layout: Layout, *, retry_failed: bool = False) -> Reuse:
        with self.turn():
            return super().reuse(name, layout, retry_failed=retry_failed)

    @override
    def install(
        self,
        name: str,
        layout: Layout,
        derive: Derive | None = None,
        *,
        retry_failed: bool = False,
        variables: dict[str, Variable] | None = None,
    ) -> Group:
        with self.turn():
            return super().install(name, layout, derive, retry_failed=retry_failed, variables=variables)

    @override
    def set_aside(self, name: str, *, with_failures: bool = False) -> None:
        with self.turn():
            super().set_aside(name, with_failures=with_failures)

    @property
    def _marker(self) -> Path:
        return self.run_folder / "jobs" / str(self._lock.record["job"]) / "store updated"

    def _catch_up(self) -> None:
        """Forget where the groups lay, if another driver has had a turn since this one."""
        last_turn = self.run_folder / "last turn.json"
        if read_json(last_turn) != self._lock.record["token"]:
            self._known_index = None
            write_json(last_turn, self._lock.record["token"])
        self._written_by_others = self._lock.written_by_others()
