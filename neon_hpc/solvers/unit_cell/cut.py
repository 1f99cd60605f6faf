"""A layer cut at one height: the lines along which its permittivity may change, and the permittivity at any point."""

import math

import numpy as np
import shapely

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError
from neon_hpc.problems.loops import PLAIN
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.outlines import Outliner, inset_at, outline_of
from neon_hpc.problems.painting import MAX_COPIES, geometry_of
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.unit_cell import Layer
from neon_hpc.solvers.unit_cell.mesh import check_vertex_count
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.torus import Torus, cross
from neon_hpc.solvers.unit_cell.tracing import noded, segments_of

_SAGITTA = 2e-6  # in wavelengths: how far an arc may lie from the chords that stand for it
_WIDEST_ARC_STEP = math.radians(8)  # so that no arc seems to have corners
_PIXELS_ALONG_SIDE = 4  # of a triangle, on average, in a map with so many faces that it may be refused at once
_BESIDE = 1e-8  # in wavelengths: how far from a line the materials on its two sides are looked up


class LayerCut:
    """The plane through a layer at a share of its thickness."""

    def __init__(self, cell: Cell, torus: Torus, layer: Layer, height_share: float) -> None:
        self._layer = layer
        self._torus = torus
        self._wavelength = cell.problem.wavelength
        self._lattice = cell.problem.lattice_vectors()
        self._regions = []
        for shape in layer.shapes:
            outline = outline_of(shape, self._lattice, inset_at(shape, layer.thickness, height_share))
            radius = np.max(abs(np.r_[outline.u, outline.v]), initial=_SAGITTA * self._wavelength)
            region = geometry_of(outline, min(math.sqrt(8 * _SAGITTA * self._wavelength / radius), _WIDEST_ARC_STEP))
            if not region.is_empty:
                shapely.prepare(region)
                self._regions.append((shape, region, self._lattice_vectors_over(region)))

    def permittivities(self, points: Array) -> Array:
        """Give the permittivity at each point."""
        points = self._torus.wrapped(points)
        values = np.full(len(points), permittivity(self._layer.fill, self._wavelength), complex)
        for shape, region, lattice_vectors in self._regions:
            for images in np.add.outer(lattice_vectors, points):
                is_inside = shapely.contains_xy(region, images.real, images.imag)
                if isinstance(shape, Pixels):
                    values[is_inside] = self._pixels_at(shape, images[is_inside])
                else:
                    values[is_inside] = permittivity(shape.material, self._wavelength)
        return values + 0j

    def outlines(self) -> list[Array]:
        """Give the segments of each shape that has any, whether they are covered or not, as [segment, end]."""
        return [
            np.concatenate(
                [segments_of(region.boundary), *([self._between_pixels(shape)] if isinstance(shape, Pixels) else [])]
            )
            for shape, region, _ in self._regions
        ]

    def faces(self) -> Array:
        """Give the segments in the window that lie between two materials, as [segment, end]."""
        segments = noded(self._torus, np.concatenate([np.empty((0, 2), complex), *self.outlines()]))
        start, end = segments.T
        aside = 1j * _BESIDE * self._wavelength * (end - start) / abs(end - start)
        left, right = (self.permittivities((start + end) / 2 + step) for step in (aside, -aside))
        return np.asarray(segments[left != right])

    def _lattice_vectors_over(self, region: shapely.Geometry) -> Array:
        corners = shapely.get_coordinates(region) @ [1, 1j]
        if np.prod(np.ptp(self._torus.shift_of(corners).view(float).reshape(-1, 2), axis=0) + 1) > MAX_COPIES:
            raise GeometryError(f"A shape reaches over more than {MAX_COPIES:,} cells. Are its sizes in µm?")
        return self._torus.place(self._torus.shifts_over(corners))

    def _frame(self, shape: Pixels) -> tuple[Array, Array, Array]:
        """Give a map's first corner, and the vectors that cross all its columns and all its rows."""
        centre, across, up = Outliner(PLAIN, self._lattice).pixel_frame(shape)
        return centre - (across + up) / 2, across, up

    def _pixels_at(self, shape: Pixels, points: Array) -> Array:
        corner, across, up = self._frame(shape)
        values = shape.as_given()
        shares = np.array([cross(across, points - corner), cross(points - corner, up)]) / cross(across, up)
        rows, columns = (
            (share * count).astype(int).clip(0, count - 1) for share, count in zip(shares, values.shape, strict=True)
        )
        return shape.permittivities_of(values[rows, columns])

    def _between_pixels(self, shape: Pixels) -> Array:
        corner, across, up = self._frame(shape)
        values = shape.as_given()
        row_step = up / values.shape[0]
        column_step = across / values.shape[1]
        segments = []
        for axis, (over, along) in enumerate(((row_step, column_step), (column_step, row_step))):
            rows, columns = np.nonzero(np.diff(values, axis=axis))
            check_vertex_count(len(rows) / _PIXELS_ALONG_SIDE)
            starts = corner + rows * row_step + columns * column_step + over
            segments.append(np.stack([starts, starts + along], axis=1))
        return np.concatenate(segments)
