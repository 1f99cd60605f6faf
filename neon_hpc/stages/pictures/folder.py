"""The pictures in a folder, and the files there that are none."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from neon_hpc.errors import InputError
from neon_hpc.text.pictures import CAMERA_SUFFIXES, HOW_TO_CONVERT, SUFFIXES
from neon_hpc.text.wording import listed

MAX_PICTURES = 100_000
# File browsers leave these behind. No user made them.
LITTER = (".DS_Store", "._", "Thumbs.db", "desktop.ini")


@dataclass
class PictureFolder:
    """The files of a folder. Subfolders count, linked ones too, but hidden ones do not.

    Attributes:
        path: The folder.
        pictures: The sorted names of its pictures, relative to the folder.
        others: Those of its files that are hidden or no pictures.
    """

    path: Path
    pictures: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._search(self.path, set())
        self.pictures.sort()
        self.others.sort()
        if not self.pictures:
            raise InputError(f"{self.path} holds no pictures. Their names end in {', '.join(SUFFIXES)}. {self.note}")

    @property
    def note(self) -> str:
        """A sentence that names what is not read, or '' if all is."""
        if not self.others:
            return ""
        hint = f" {HOW_TO_CONVERT}" if any(name.lower().endswith(CAMERA_SUFFIXES) for name in self.others) else ""
        return f"Not read from {self.path}, as they are hidden or no pictures: {listed(self.others)}.{hint}"

    def _search(self, folder: Path, ancestors: set[Path]) -> None:
        if folder.resolve() in ancestors:  # a link leads back to pictures that are read already
            return
        for entry in _entries(folder):
            name = Path(entry).relative_to(self.path).as_posix()
            if entry.name.startswith(LITTER):
                continue
            if entry.name.startswith("."):
                self.others.append(name)
            elif entry.is_dir():
                self._search(Path(entry), ancestors | {folder.resolve()})
            elif entry.name.lower().endswith(SUFFIXES):
                self.pictures.append(name)
            else:
                self.others.append(name)
        if len(self.pictures) > MAX_PICTURES:
            raise InputError(f"{self.path} holds more than {MAX_PICTURES:,} pictures.")


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}.") from None
