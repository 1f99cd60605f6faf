"""Cutting a large array into tiles, each of which is solved with an overlap and keeps only its core.

Arrays here are over [x, y] from the lower left corner, in cells of a rectangular lattice::

    ┌──────────────┐
    │   overlap    │
    │   ┌──────┐   │      The cores cover the array and a narrow rim of its opaque surround,
    │   │ core │   │      over which some of its light spreads before it leaves.
    │   └──────┘   │
    └──────────────┘
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.problems.pillars import Pillars
from neon_hpc.solvers.metasurface.scene import PillarScene, as_picture, quick_length

RIM = 2
SAMPLES = 2  # of the field in a cell, along each axis

Pair = tuple[int, int]


@dataclass(frozen=True)
class Tiling:
    """The tiles of an array of so many `cells`, with one core for every `side` pillars or fewer along each axis."""

    cells: Pair
    side: int
    overlap: int

    @property
    def counts(self) -> Pair:
        """The number of tiles along x and y."""
        return math.ceil(self.cells[0] / self.side), math.ceil(self.cells[1] / self.side)

    @property
    def core(self) -> Pair:
        """The cells of every core along x and y."""
        along_x, along_y = (
            math.ceil((cells + 2 * RIM) / count) for cells, count in zip(self.cells, self.counts, strict=True)
        )
        return along_x, along_y

    def core_of(self, tile: Pair) -> Array:
        """Give the cells' edges between which a tile's core lies, as [axis, low or high]."""
        return np.asarray((np.array(tile)[:, None] + [0, 1]) * np.array(self.core)[:, None] - RIM)

    @property
    def core_in_tile(self) -> list[slice]:
        """Where the core's samples lie among those of its tile, along x and y."""
        starts = self._margins[:, 0]
        return [slice(SAMPLES * start, SAMPLES * (start + side)) for start, side in zip(starts, self.core, strict=True)]

    @property
    def _margins(self) -> Array:
        """The cells before and after the core, as [axis, side]. Beside a lone core they only keep its copies away."""
        before = np.where(np.equal(self.counts, 1), math.ceil(self.overlap / 2), self.overlap)
        lengths = [quick_length(least) for least in self.core + 2 * before]
        return np.stack([before, lengths - before - self.core], axis=1)

    def covered_by(self, tiles: Iterable[Pair]) -> Array:
        """Say of each pillar whether it lies in one of these tiles' cores."""
        is_covered = np.zeros(self.cells, bool)
        for tile in tiles:
            is_covered[tuple(slice(*span) for span in self.core_of(tile).clip(min=0))] = True
        return is_covered

    def scene_of(self, tile: Pair, sizes: Array, pillar: Metasurface) -> PillarScene:
        """Cut a tile out, with its overlap. Whatever lies beyond the array is empty and dark.

        Args:
            tile: Its number along x and y.
            sizes: The length and width of all pillars in µm, as [side, x, y].
            pillar: A problem that has the lattice, the materials, the light and the kind of footprint.
        """
        spans = self.core_of(tile) + self._margins * [-1, 1]
        inside = spans.clip(0, np.array(self.cells)[:, None])
        (left, right), (bottom, top) = inside
        cells_beyond = abs(inside - spans)
        length, width = as_picture(np.pad(sizes[:, left:right, bottom:top], [(0, 0), *cells_beyond]))
        scene = PillarScene.of(replace(pillar, pillars=Pillars(kind=pillar.pillars.kind, length=length, width=width)))
        return replace(scene, lit=inside - spans[:, :1])
