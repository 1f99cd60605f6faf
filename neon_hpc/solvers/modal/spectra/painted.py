"""A layer's shapes as coats of numbered materials, with its pixel maps fitted in between."""

from collections.abc import Iterator
from typing import Generic

import numpy as np
import torch

from neon_hpc.arrays import Array
from neon_hpc.problems.checks import is_zero
from neon_hpc.problems.lattice import LatticeVectors
from neon_hpc.problems.loops import Arithmetic, Numbers, Outline
from neon_hpc.problems.outlines import Outliner
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.unit_cell import Layer
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.spectra.curves import Coat
from neon_hpc.solvers.modal.spectra.maps import PixelMap
from neon_hpc.solvers.modal.spectra.quadrature import VisibleBoundaries


class PaintedLayer(Generic[Numbers]):
    """The geometry of one layer at one height. It has one member if all members of the batch share it.

    Material 0 is the fill, and material k that of shape k − 1, which for a map is its frame. After those come the cut
    pixels, map after map.

    Attributes:
        first: The first lattice vector of each member, as x + iy.
        second: The second.
        maps: By the material of their frames. Those under a map that fills the cell are left out, as all shapes are.
        lowest: The material of the highest map that fills the cell, or else 0.
        boundaries: None if there is no shape, or only a map that fills the cell.
        shape_materials: For each material, itself or, for a cut pixel, its map's frame.
    """

    def __init__(
        self,
        layer: Layer,
        lattice: LatticeVectors,
        batch: ProblemBatch,
        height_share: object,
        arithmetic: Arithmetic[Numbers],
    ) -> None:
        self._arithmetic: Arithmetic[Numbers] = arithmetic
        self._layer = layer
        self._batch = batch
        outliner = Outliner(arithmetic, lattice)
        shapes = dict(enumerate(layer.shapes, start=1))
        outlines: dict[int, Outline[Numbers]] = {
            number: outliner.outline(shape, outliner.inset(shape, layer.thickness, height_share))
            for number, shape in shapes.items()
        }
        first, second = outliner.vectors()
        is_shared = first.ndim == second.ndim == 0 and all(outline.center.ndim == 1 for outline in outlines.values())
        self._shape = () if is_shared else tuple(batch.shape)
        self.first: Numbers = self._flat(first)
        self.second: Numbers = self._flat(second)

        self._frames: dict[int, list[Numbers]] = {}
        self.maps: dict[int, PixelMap] = {}
        self.lowest = 0
        for number, shape in shapes.items():
            if isinstance(shape, Pixels):
                self._add_map(number, shape, outliner, lattice)
        self._coats: dict[int, Coat[Numbers]] = {
            number: self._coat(number, outline)
            for number, outline in outlines.items()
            if number >= self.lowest and outline.counts
        }
        self.shape_materials = np.arange(len(shapes) + 1)
        self.boundaries: VisibleBoundaries[Numbers] | None = None
        if self._coats.keys() - {self.lowest}:
            self.boundaries = self._boundaries()

    def _flat(self, values: Numbers, trailing: int = 0) -> Numbers:
        """Give values one first axis for the members, in place of all but the `trailing` axes."""
        last: tuple[int, ...] = tuple(values.shape[values.ndim - trailing :])
        if self._shape:
            values = self._arithmetic.library.broadcast_to(values, (*self._shape, *last))
        return values.reshape(-1, *last)

    def _add_map(self, number: int, shape: Pixels, outliner: Outliner[Numbers], lattice: LatticeVectors) -> None:
        self._frames[number] = [self._flat(vector) for vector in outliner.pixel_frame(shape)]
        vectors = self._arithmetic.stacked(self.first, self.second, *self._frames[number])
        first, second, *frame = torch.as_tensor(vectors, device=self._batch.device).unbind(1)
        is_along_lattice = shape.x is None or (is_zero(lattice[0][1]) and is_zero(lattice[1][0]))
        pixels = PixelMap(self._batch.pixel_map(shape), frame, (first, second), is_along_lattice=is_along_lattice)
        if pixels.fills_cell:
            self.lowest = number
            self.maps.clear()
        self.maps[number] = pixels

    def _coat(self, number: int, outline: Outline[Numbers]) -> Coat[Numbers]:
        center, u, v, sweep, direction = (
            self._flat(part, 1) for part in (outline.center, outline.u, outline.v, outline.sweep, outline.direction)
        )
        has_arcs = not is_zero(getattr(self._layer.shapes[number - 1], "corner_radius", 0))
        return Coat(
            Outline(center, u, v, sweep, direction, outline.counts), np.full(len(outline.counts), number), has_arcs
        )

    def _boundaries(self) -> VisibleBoundaries[Numbers]:
        uncut = VisibleBoundaries(list(self._coats.values()), self.first, self.second, self._arithmetic)
        if not self.maps:
            return uncut
        for number, pixels in self.maps.items():
            self._cut(number, pixels, uncut)
        return VisibleBoundaries(list(self._coats_with_cut_pixels()), self.first, self.second, self._arithmetic)

    def _cut(self, number: int, pixels: PixelMap, uncut: VisibleBoundaries[Numbers]) -> None:
        """Tell a map which of its pixels the outlines of later shapes cut, and which of the others are visible."""
        from scipy import ndimage

        pieces = uncut.pieces
        piece, places = uncut.samples(np.flatnonzero((pieces.right == number) & (pieces.left != number)), pixels.pitch)
        pixels.cut(*pixels.pixels_at(uncut.member[piece], places, pieces.right_steps[piece]))
        # The cut pixels part the others into patches, each of which is wholly visible or wholly covered.
        patches, count = ndimage.label(~pixels.is_cut)
        one_of_each = np.zeros(count + 1, int)
        one_of_each[patches.ravel()] = np.arange(patches.size)
        centers = pixels.centers_of(*np.divmod(one_of_each, pixels.columns))
        materials, _ = uncut.overlay.materials_at(np.repeat(np.arange(len(centers)), count + 1), centers.ravel())
        shows = materials.reshape(centers.shape) == number
        shows[:, 0] = False
        pixels.shows = shows[:, patches]

    def _coats_with_cut_pixels(self) -> Iterator[Coat[Numbers]]:
        for number, coat in self._coats.items():
            yield coat
            if number in self.maps:
                pixels = self.maps[number]
                yield from pixels.coats(self._frames[number], len(self.shape_materials), self._arithmetic)
                self.shape_materials = np.append(self.shape_materials, np.full(pixels.is_cut.sum(), number))

    def is_edge(self) -> Array:
        """Say of each piece whether it counts in the edge tensor. Within a map, the map's own edges count instead."""
        assert self.boundaries is not None
        pieces = self.boundaries.pieces
        counts = np.ones(len(pieces.curve), bool)
        for number, pixels in self.maps.items():
            is_within = (self.shape_materials[pieces.left] == number) & (self.shape_materials[pieces.right] == number)
            counts &= ~(is_within & pixels.is_continued_by(pieces.right_steps))
        return counts
