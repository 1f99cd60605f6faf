"""Writes that survive a power cut: each file is synced before its rename, and its folder after."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

METADATA = "zarr.json"  # the file in which Zarr describes a group or an array
PARTIAL = ".partial"  # the suffix of a draft

# Makes the content of the first file appear as the second.
Share = Callable[[Path, Path], None]


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Make a folder and any that are missing above it, and sync each one's parent."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


@contextmanager
def replacing(path: Path, draft_name: str | None = None) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` only once it is whole. By default a draft is hidden."""
    make_folder(path.parent)
    draft = path.with_name(draft_name or f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def delete_drafts(folder: Path) -> None:
    """Delete the hidden drafts that a kill left in a folder."""
    for draft in folder.glob(f".*{PARTIAL}"):
        draft.unlink()


def write_file(path: Path, data: bytes | bytearray | memoryview) -> None:
    """Write a file so that a reader finds either all of the old content or all of the new."""
    with replacing(path) as draft:
        draft.write_bytes(data)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file a second name. A store never changes a file that has two, so two groups can hold one."""
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:  # some file systems have no hard links
        with replacing(target) as draft:
            shutil.copyfile(source, draft)


def has_another_name(path: Path) -> bool:
    """Tell whether a change to a file would also show elsewhere. It is opened so that NFS answers afresh."""
    with path.open("rb") as file:
        return path.is_symlink() or os.fstat(file.fileno()).st_nlink > 1


def keep_by_content(source: Path, folder: Path) -> str:
    """Copy a file into a folder, under a name that starts with a digest of its content, and give that name."""
    with source.open("rb") as file:
        name = f"{hashlib.file_digest(file, 'sha256').hexdigest()[:20]}-{source.name[-60:]}"
    if not (folder / name).exists():
        with replacing(folder / name) as draft:
            shutil.copyfile(source, draft)
    return name


def move(source: Path, target: Path) -> None:
    """Rename a file or folder. Its new place is synced before its old one, so that it is never in neither."""
    source.rename(target)
    sync(target.parent)
    sync(source.parent)


def write_json(path: Path, content: object) -> None:
    """Write a JSON file as safely as `write_file` does."""
    write_file(path, json.dumps(content, indent=1).encode())


def read_json(path: Path) -> Any:
    """Give the content of a JSON file, or None if the file is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def folder_bytes(folder: Path) -> int:
    """Add up the sizes of all the files below a folder. Symbolic links are not followed."""
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())
