"""Writes that survive a power cut: each file is synced before its rename, and its folder after."""

import asyncio
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zarr.core.buffer import Buffer
from zarr.storage import LocalStore

PARTIAL = ".partial"

# Makes the content of the first file appear as the second.
Share = Callable[[Path, Path], None]


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


@contextmanager
def replacing(path: Path, draft_name: str | None = None) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only once it is whole."""
    make_folder(path.parent)
    draft = path.with_name(draft_name or f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def write_file(path: Path, data: Any) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


def link_or_copy(source: Path, target: Path) -> None:
    """A store's files are replaced and never changed, so two groups can safely hold the same one."""
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:  # some file systems have no hard links
        with replacing(target) as draft:
            shutil.copyfile(source, draft)


def keep_by_content(source: Path, folder: Path) -> str:
    """Copies a file into a folder, under a name that starts with a digest of its content. Gives that name."""
    with source.open("rb") as file:
        name = f"{hashlib.file_digest(file, 'sha256').hexdigest()[:20]}-{source.name[-60:]}"
    if not (folder / name).exists():
        with replacing(folder / name) as draft:
            shutil.copyfile(source, draft)
    return name


def move(source: Path, target: Path) -> None:
    source.rename(target)
    sync(target.parent)
    sync(source.parent)


def write_json(path: Path, content: Any) -> None:
    write_file(path, json.dumps(content, indent=1).encode())


def read_json(path: Path) -> Any:
    """None if the file is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def folder_bytes(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


class SyncedStore(LocalStore):
    """Zarr's own local store renames files into place, but never syncs them."""

    def set_sync(self, key: str, value: Buffer) -> None:
        self._check_writable()
        write_file(self.root / key, value.as_buffer_like())

    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(self.set_sync, key, value)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        if not await self.exists(key):
            await self.set(key, value)
