"""The store's root: current stages by name, older results set aside, and the state of runs."""

import shutil
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from neon_hpc.errors import DISK_FULL, InputError
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.carrying import DonorMovedError
from neon_hpc.store.disk import METADATA, folder_bytes, make_folder, move, read_json
from neon_hpc.store.donors import note_migration
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, Layout, Variable
from neon_hpc.store.open_ended import MisfitError
from neon_hpc.store.records import RootAttributes
from neon_hpc.store.reuse import Reuse, fill, find_reuse, holds_everything_of
from neon_hpc.store.synced import mark_as_empty_group, write_group_metadata
from neon_hpc.store.writer import Derive

FORMAT = "neon-hpc"
FORMAT_VERSION = 2  # in format 1, each case of a bulky output is a file
ASIDE = "_aside"
RUN = "_run"

# Folders within RUN.
_BUILDING = "building"
_TRASH = "trash"


@dataclass
class _FamilyIndex:
    """Where the groups of each family lie. A group may since have left its path.

    Attributes:
        current: The names of the stages, by family.
        aside: The names of the folders in ASIDE, by family.
    """

    current: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    aside: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


class Store:
    """The folder that holds a campaign's results. Anything that changes it is for the holder of its lock.

    Several runs may work on it at once, as long as each stage has one. Any of them may then move a group that another
    is reading as a donor.

    Args:
        path: The store's folder.
        must_exist: If False, the folder may also be empty or missing. Nothing is written until `describe`.

    Attributes:
        path: The store's folder, as an absolute path.
        run_folder: The folder for locks, logs and jobs.

    Raises:
        InputError: If the path holds something else, or a store of a later format.
    """

    def __init__(self, path: str | Path, *, must_exist: bool = True) -> None:
        self.path = Path(path).expanduser().resolve()
        self.run_folder = self.path / RUN
        self._opened_groups: dict[Path, tuple[bytes, Group | None]] = {}
        self._known_index: _FamilyIndex | None = None
        version = self.attributes.get("format_version")
        if version is None and must_exist:
            raise InputError(f"{path} is not a neon-hpc store." if self.path.exists() else f"{path} does not exist.")
        if version is None and self._holds_something_else():
            raise InputError(f"{path} holds something that is not a neon-hpc store. Choose another with --store.")
        if version is not None and version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {version}, and this neon-hpc reads up to {FORMAT_VERSION}. Upgrade it."
            )

    @property
    def attributes(self) -> RootAttributes:
        """What the root says at this moment, or nothing if there is no store yet. Each use reads its file anew."""
        metadata = read_json(self.path / METADATA)
        if isinstance(metadata, dict) and metadata.get("attributes", {}).get("format") == FORMAT:
            return metadata["attributes"]
        return {}

    def describe(self, attributes: Mapping[str, object]) -> None:
        """Record the campaign, and make the store if there is none."""
        make_folder(self.run_folder)
        write_group_metadata(self.path, {**attributes, "format": FORMAT, "format_version": FORMAT_VERSION})
        mark_as_empty_group(self.run_folder)
        mark_as_empty_group(self.path / ASIDE)

    def stage(self, name: str) -> Group | None:
        """Open a stage's group, or give None if it has not started or its metadata is damaged."""
        return _readable(self.path / name)

    def groups_of(self, families: Collection[str], *, only_aside: bool = False) -> Iterator[Group]:
        """Give the groups of these families: current ones first, then the latest set aside."""
        current = set() if only_aside else {name for family in families for name in self._index.current[family]}
        aside = {name for family in families for name in self._index.aside[family]}
        paths = [self.path / name for name in sorted(current)]
        paths += [self.path / ASIDE / name for name in sorted(aside, key=_aside_number, reverse=True)]
        for path in paths:
            group = self._opened(path)
            if group and group.family in families:
                yield group

    def reuse(self, name: str, layout: Layout, *, retry_failed: bool = False) -> Reuse:
        """Find all that the store holds for a stage with this layout. Nothing is written."""
        path = self.path / name
        others = (group for group in self.groups_of(layout.families) if group.path != path)
        return find_reuse(layout, self.stage(name), others, retry_failed=retry_failed)

    def install(
        self,
        name: str,
        layout: Layout,
        derive: Derive | None = None,
        *,
        retry_failed: bool = False,
        variables: dict[str, Variable] | None = None,
    ) -> Group:
        """Make a stage's group match a layout, with every result that the store holds for it.

        A group that cannot stay is set aside only once its successor is whole, and deleted only if that holds all its
        results.

        Args:
            name: The name of the stage.
            layout: What its group must hold.
            derive: Works out the outputs that are arithmetic on the others, for the cases that are carried over.
            retry_failed: Whether failed cases become pending.
            variables: Rebuilds an open-ended group with these, in place of the ones that it has.
        """
        if self.attributes.get("format_version", FORMAT_VERSION) < FORMAT_VERSION:
            self.describe(self.attributes)  # an earlier release would take shards for damaged chunks, and delete them
        while True:
            if variables:
                wider = replace(layout, variables=variables, is_unchanged=None)
                reuse = find_reuse(wider, self.stage(name), [], retry_failed=False)
            else:
                reuse = self.reuse(name, layout, retry_failed=retry_failed)
            try:
                self._build(name, layout, reuse, derive, retry_failed=retry_failed)
                break
            except DonorMovedError:
                self._known_index = None
        group = Group(self.path / name)
        self._delete_spares_of(group, layout)
        return group

    def set_aside(self, name: str, *, with_failures: bool = False) -> None:
        """Move a stage's group to ASIDE, where it serves as a donor.

        A group with no done case is deleted instead, unless it has failed ones and those are to be kept.
        """
        path = self.path / name
        if not path.exists():
            return
        group = _readable(path)
        worth_keeping = [DONE, FAILED] if with_failures else [DONE]
        if group and not np.isin(group.status(verify=False), worth_keeping).any():
            self._delete(path)
            return
        latest = max((_aside_number(other.name) for other in self._aside_paths()), default=0)
        target = self.path / ASIDE / f"{latest + 1:04d}-{name}"
        make_folder(target.parent)
        move(path, target)
        if group:
            self._index.aside[group.family].add(target.name)

    def keep_only(self, names: Collection[str]) -> None:
        """Set aside the groups of all other stages. A run does this first, once it holds the lock."""
        self._known_index = None  # until the lock was held, another run may have changed the store
        for path in self._current_paths():
            if path.name not in names:
                self.set_aside(path.name)
        for path in (self.run_folder / _BUILDING).glob("*"):
            if path.name not in names:
                shutil.rmtree(path, ignore_errors=True)

    def prune(self, *, dry_run: bool = False) -> dict[str, int]:
        """Delete what was set aside or left half built, and give the bytes of each group that was set aside."""
        sizes = {path.name: folder_bytes(path) for path in self._aside_paths()}
        if not dry_run:
            for name in sizes:
                self._delete(self.path / ASIDE / name)
            for leftover in (_TRASH, _BUILDING):
                shutil.rmtree(self.run_folder / leftover, ignore_errors=True)
        return sizes

    def _build(self, name: str, layout: Layout, reuse: Reuse, derive: Derive | None, *, retry_failed: bool) -> None:
        """Fill a stage's group with what its donors give. A new one is built out of sight, and then swapped in."""
        building = self.run_folder / _BUILDING / name
        shutil.rmtree(building, ignore_errors=True)
        if group := reuse.current:
            group.tidy(layout, retry_failed=retry_failed)
        else:
            group = Group.create(building, name, layout)
        for transfer in reuse.transfers:
            note_migration(transfer.donor, layout)
        fill(group, layout, reuse, derive)
        if not reuse.current:
            self.set_aside(name)
            move(building, self.path / name)
            self._index.current[layout.family].add(name)

    def _holds_something_else(self) -> bool:
        """Tell whether a path with no store's metadata is in use. A first run that was killed leaves only RUN."""
        if not self.path.exists() or self.run_folder.is_dir():
            return False
        return self.path.is_file() or any(self.path.iterdir())

    @property
    def _index(self) -> _FamilyIndex:
        """The folders are searched once and not for each stage, so that a run's time is linear in its stages."""
        if self._known_index is None:
            index = _FamilyIndex()
            for names, paths in ((index.current, self._current_paths()), (index.aside, self._aside_paths())):
                for path in paths:
                    with suppress(DamagedError):
                        names[Group(path).family].add(path.name)
            self._known_index = index
        return self._known_index

    def _opened(self, path: Path) -> Group | None:
        """Open a group once for each version of its metadata, however many stages look into it."""
        try:
            metadata = (path / METADATA).read_bytes()
        except OSError:
            return None
        known_metadata, group = self._opened_groups.get(path, (None, None))
        if known_metadata != metadata:
            group = _readable(path)
            self._opened_groups[path] = (metadata, group)
        return group

    def _current_paths(self) -> list[Path]:
        return sorted(file.parent for file in self.path.glob("*/status") if file.parent.name not in (ASIDE, RUN))

    def _aside_paths(self) -> list[Path]:
        """List the groups that were set aside, the latest first."""
        paths = (path for path in (self.path / ASIDE).glob("*-*") if path.name.split("-")[0].isdigit())
        return sorted(paths, key=lambda path: _aside_number(path.name), reverse=True)

    def _delete_spares_of(self, group: Group, layout: Layout) -> None:
        """Delete the groups that were set aside and hold no result that this one lacks."""
        for other in self.groups_of([layout.family], only_aside=True):
            with suppress(DamagedError, MisfitError, FileNotFoundError):  # another run may delete it first
                if holds_everything_of(group, other, layout) and other.is_in_place():
                    self._delete(other.path)

    def _delete(self, path: Path) -> None:
        """Move a group out of sight and then delete it, so that a kill leaves no half of a group."""
        trash = self.run_folder / _TRASH
        try:
            make_folder(trash)
            move(path, trash / uuid.uuid4().hex)
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise
            (path / METADATA).unlink(missing_ok=True)  # which needs no space, and leaves no group either
            shutil.rmtree(path)
        for rubbish in trash.glob("*"):
            shutil.rmtree(rubbish, ignore_errors=True)  # another run may be at it too


def _aside_number(name: str) -> int:
    """Give the number in a name such as '0012-scan'."""
    return int(name.split("-")[0])


def _readable(path: Path) -> Group | None:
    try:
        group = Group(path)
        return group if group.arrays else None
    except DamagedError:
        return None
