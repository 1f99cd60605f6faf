"""The store's root: current stages by name, older results set aside, and the state of runs."""

import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from neon_hpc.errors import DISK_FULL, InputError
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.disk import SyncedStore, folder_bytes, make_folder, move, read_json
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, Layout, Variable
from neon_hpc.store.open_ended import MisfitError
from neon_hpc.store.reuse import Reuse, fill, find_reuse, holds_everything_of, note_migration
from neon_hpc.store.writer import Derive

FORMAT_VERSION = 1
ASIDE, RUN = "_aside", "_run"


class Store:
    """Anything that changes a store is for the holder of its lock."""

    def __init__(self, path: str | Path, *, must_exist: bool = True) -> None:
        self.path = Path(path).expanduser().resolve()
        self.run_folder = self.path / RUN
        self._open_groups: dict[Path, tuple[bytes, Group | None]] = {}
        if not self.attributes:
            if must_exist:
                raise InputError(
                    f"{path} is not a neon-hpc store." if self.path.exists() else f"{path} does not exist."
                )
            if (
                self.path.exists()
                and not self.run_folder.is_dir()
                and (self.path.is_file() or any(self.path.iterdir()))
            ):
                raise InputError(f"{path} holds something that is not a neon-hpc store. Choose another with --store.")
        elif (version := self.attributes["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {version}, and this neon-hpc reads up to {FORMAT_VERSION}. Upgrade it."
            )

    @property
    def attributes(self) -> dict[str, Any]:
        metadata = read_json(self.path / "zarr.json")
        attributes = metadata.get("attributes", {}) if isinstance(metadata, dict) else {}
        return attributes if attributes.get("format") == "neon-hpc" else {}

    def describe(self, attributes: Mapping[str, Any]) -> None:
        """Record the campaign. Zarr replaces the root's metadata in one rename."""
        make_folder(self.run_folder)
        content = {"format": "neon-hpc", "format_version": FORMAT_VERSION, **attributes}
        if not self.attributes:
            (self.path / "zarr.json").unlink(missing_ok=True)
        zarr.open_group(SyncedStore(self.path), mode="a", zarr_format=3).attrs.put(content)
        for folder in (self.run_folder, self.path / ASIDE):
            if not read_json(folder / "zarr.json"):
                (folder / "zarr.json").unlink(missing_ok=True)
                zarr.create_group(SyncedStore(folder))

    def stage(self, name: str) -> Group | None:
        return _readable(self.path / name)

    def groups_of(self, families: Collection[str], *, only_aside: bool = False) -> Iterator[Group]:
        """Gives the groups of these families: current ones first, then the latest set aside."""
        paths = [path for family in families for path in self._paths_by_family.get(family, ())]
        aside_folder = self.path / ASIDE
        aside = sorted((path for path in paths if path.parent == aside_folder), key=_aside_number, reverse=True)
        for path in aside if only_aside else [*sorted(set(paths) - set(aside)), *aside]:
            group = self._opened(path)
            if group and group.family in families:
                yield group

    def reuse(self, name: str, layout: Layout, *, retry_failed: bool = False) -> Reuse:
        others = (group for group in self.groups_of(layout.families) if group.path != self.path / name)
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

        `variables` rebuilds an open-ended group with those, in place of the ones that it has.
        """
        if variables:
            wider = replace(layout, variables=variables, is_unchanged=None)
            reuse = find_reuse(wider, self.stage(name), [], retry_failed=False)
        else:
            reuse = self.reuse(name, layout, retry_failed=retry_failed)
        building = self.run_folder / "building"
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
            self._paths_by_family.setdefault(layout.family, set()).add(self.path / name)
        group = Group(self.path / name)
        for other in self.groups_of([layout.family], only_aside=True):
            if _is_spare(group, other, layout):
                self._delete(other.path)
        return group

    def set_aside(self, name: str, *, with_failures: bool = False) -> None:
        """A group with no done case is deleted, unless it has failed ones and those are to be kept."""
        path = self.path / name
        if not path.exists():
            return
        group = _readable(path)
        if group and not np.isin(group.status(verify=False), [DONE, FAILED] if with_failures else [DONE]).any():
            self._delete(path)
            return
        self._latest_aside += 1
        target = self.path / ASIDE / f"{self._latest_aside:04d}-{name}"
        make_folder(target.parent)
        move(path, target)
        if group:
            self._paths_by_family.setdefault(group.family, set()).add(target)

    def keep_only(self, names: Collection[str]) -> None:
        """The first step of a run, once it holds the lock. Until then, another run may have changed the store."""
        self.__dict__.pop("_paths_by_family", None)
        self.__dict__.pop("_latest_aside", None)
        for path in self._current():
            if path.name not in names:
                self.set_aside(path.name)

    def prune(self, *, dry_run: bool = False) -> dict[str, int]:
        """Delete what was set aside. Gives each group's bytes."""
        sizes = {path.name: folder_bytes(path) for path in self._aside()}
        for name in () if dry_run else sizes:
            self._delete(self.path / ASIDE / name)
        for leftover in () if dry_run else ("trash", "building"):
            shutil.rmtree(self.run_folder / leftover, ignore_errors=True)
        return sizes

    @cached_property
    def _paths_by_family(self) -> dict[str, set[Path]]:
        """Read once, so that the time of a run is linear in the number of stages. A group may have left its path."""
        paths: dict[str, set[Path]] = {}
        for path in [*self._current(), *self._aside()]:
            with suppress(DamagedError):
                paths.setdefault(Group(path).family, set()).add(path)
        return paths

    @cached_property
    def _latest_aside(self) -> int:
        return max(map(_aside_number, self._aside()), default=0)

    def _opened(self, path: Path) -> Group | None:
        """A group is opened once for each version of its metadata, however many stages look into it."""
        try:
            metadata = (path / "zarr.json").read_bytes()
        except OSError:
            return None
        if self._open_groups.get(path, (None,))[0] != metadata:
            self._open_groups[path] = metadata, _readable(path)
        return self._open_groups[path][1]

    def _current(self) -> list[Path]:
        return sorted(file.parent for file in self.path.glob("*/status") if file.parent.name not in (ASIDE, RUN))

    def _aside(self) -> list[Path]:
        paths = (path for path in (self.path / ASIDE).glob("*-*") if path.name.split("-")[0].isdigit())
        return sorted(paths, key=_aside_number, reverse=True)

    def _delete(self, path: Path) -> None:
        """Out of sight first, so that a kill leaves no half of a group."""
        trash = self.run_folder / "trash"
        try:
            make_folder(trash)
            move(path, trash / uuid.uuid4().hex)
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise
            (path / "zarr.json").unlink(missing_ok=True)  # which needs no space, and leaves no group either
            trash = path
        shutil.rmtree(trash)


def _aside_number(path: Path) -> int:
    return int(path.name.split("-")[0])


def _readable(path: Path) -> Group | None:
    try:
        group = Group(path)
        _ = group.arrays
    except DamagedError:
        return None
    return group


def _is_spare(group: Group, other: Group, layout: Layout) -> bool:
    try:
        return holds_everything_of(group, other, layout)
    except (DamagedError, MisfitError):
        return False
