"""Zarr's own writes, made to survive a power cut as those of disk.py do."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from typing_extensions import override
from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore

from neon_hpc.store.disk import METADATA, read_json, write_file, write_json


def write_group_metadata(folder: Path, attributes: Mapping[str, object]) -> None:
    """Make a folder a Zarr group with these attributes. That is one rename, so several runs may do it at once."""
    write_json(folder / METADATA, {"attributes": dict(attributes), "zarr_format": 3, "node_type": "group"})


def mark_as_empty_group(folder: Path) -> None:
    """Make a folder of other files an empty Zarr group, which Zarr's readers pass over in silence."""
    if not read_json(folder / METADATA):
        write_group_metadata(folder, {})


class SyncedStore(LocalStore):
    """A Zarr store whose writes are synced. Zarr's own renames files into place, but never syncs them."""

    @override
    def set_sync(self, key: str, value: Buffer) -> None:
        if self.read_only:
            raise ValueError(f"{self.root} was opened for reading only.")
        write_file(self.root / key, value.as_buffer_like())

    @override
    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(self.set_sync, key, value)

    @override
    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        if not await self.exists(key):
            await self.set(key, value)
