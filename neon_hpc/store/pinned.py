"""Lazy reading that cannot pair one group's coordinates with the values of the group that has replaced it."""

from pathlib import Path
from typing import Any

from zarr.core.buffer import Buffer
from zarr.storage import LocalStore

from neon_hpc.errors import InputError
from neon_hpc.store.group import id_at


class PinnedStore(LocalStore):
    """It reads only the group that lay at its path when it was made."""

    def __init__(self, root: Path, *, read_only: bool = True) -> None:
        super().__init__(root, read_only=read_only)
        self._id = id_at(self.root)

    async def get(self, key: str, *arguments: Any, **keywords: Any) -> Buffer | None:
        return self._checked(await super().get(key, *arguments, **keywords))

    def get_sync(self, key: str, **keywords: Any) -> Buffer | None:
        return self._checked(super().get_sync(key, **keywords))

    def _checked(self, content: Buffer | None) -> Buffer | None:
        if id_at(self.root) != self._id:
            raise InputError(
                f"A run has rebuilt {self.root} since this dataset was opened. Open it again. "
                "To keep a dataset across runs, call its load() first."
            )
        return content
