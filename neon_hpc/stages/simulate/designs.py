"""The stored designs that a stage simulates, each as the one fabricated copy that its own scores are of."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.holography.scores import drawn_errors
from neon_hpc.stages.holograms.design_job import case_seed
from neon_hpc.store.cases import DIGEST_SUFFIX, Cases, Column
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DIGEST_LENGTH

# The parameter that identifies a copy by its sizes, so that its tiles are kept whatever else is edited.
COPY = "copy" + DIGEST_SUFFIX


class FabricatedCopy(NamedTuple):
    """A design's `number` in its group, and the `seed` of its noise."""

    number: int
    seed: int


@dataclass(frozen=True)
class StoredDesigns:
    """The designs in the group at `path`, with `noise` in µm, as a worker reads them. `copies` goes by `COPY`."""

    path: Path
    noise: float
    copies: dict[str, FabricatedCopy]

    def read(self, copy: str, name: str) -> Array:
        """Give one of the stored arrays of a design."""
        return np.asarray(Group(self.path).arrays[name].read(np.array([self.copies[copy].number]))[0])

    def made(self, copy: str) -> Array:
        """Give the sizes as they were made, over (y, x, side), with the first row on top."""
        sizes = np.stack([self.read(copy, side) for side in ("length", "width")], axis=-1)
        return sizes + self.noise * drawn_errors(sizes.shape, self.copies[copy].seed)


def chosen_designs(group: Group, count: int | None, seed: int, noise: float) -> tuple[Cases, dict[str, FabricatedCopy]]:
    """Give the cases of the first so many targets of a design stage that has this seed, and their copies."""
    numbers = np.arange(group.count).reshape(group.cases.shape)[:count]
    columns = {
        name: Column(column.dims, column.values[:count] if "design" in column.dims else column.values)
        for name, column in group.cases.columns.items()
    }
    copies = [FabricatedCopy(number, case_seed(seed, group.cases.one(number))) for number in numbers.ravel().tolist()]
    digests = [_digest(group, copy, noise) for copy in copies]
    dims = tuple(group.sizes)
    columns[COPY] = Column(dims, np.reshape(digests, numbers.shape))
    return Cases(dict(zip(dims, numbers.shape, strict=True)), columns), dict(zip(digests, copies, strict=True))


def _digest(group: Group, copy: FabricatedCopy, noise: float) -> str:
    total = hashlib.sha256(repr((copy.seed, noise)).encode())
    for side in ("length", "width"):
        total.update(group.arrays[side].read(np.array([copy.number])).tobytes())
    return total.hexdigest()[:DIGEST_LENGTH]
