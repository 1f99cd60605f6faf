"""Lazy reading that cannot pair one group's coordinates with the values of the group that has replaced it."""

from pathlib import Path

from typing_extensions import override
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.storage import LocalStore

from neon_hpc.errors import InputError
from neon_hpc.store.group import id_at


class PinnedStore(LocalStore):
    """A Zarr store that reads only the group that lay at its path when it was made."""

    def __init__(self, root: Path, *, read_only: bool = True) -> None:
        super().__init__(root, read_only=read_only)
        self._id = id_at(self.root)

    @override
    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        return self._checked(await super().get(key, prototype, byte_range))

    @override
    def get_sync(
        self, key: str, *, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        return self._checked(super().get_sync(key, prototype=prototype, byte_range=byte_range))

    def _checked(self, content: Buffer | None) -> Buffer | None:
        """Hand on what was read if the group is still in place. Only a check after the reading is safe."""
        if id_at(self.root) != self._id:
            raise InputError(
                f"A run has rebuilt {self.root} since this dataset was opened. Open it again. "
                "To keep a dataset across runs, call its load() first."
            )
        return content
