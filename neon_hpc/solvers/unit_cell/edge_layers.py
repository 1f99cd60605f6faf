"""Layers of thin elements along the outlines at which the field is singular.

::

        ╱╲          ╲────────╱
       ╱  ╲          ╲      ╱        Each side that leads away from an outline is cut at a fifth of its length.
      ╱────╲          ╲────╱         That takes a thin quadrilateral off a triangle which lies along the outline,
     ●══════●          ╲  ╱          and a small triangle off one which touches it.
                        ●

All cuts are made in the unit triangle, so the pieces of a curved or a moving triangle are as sound as it is.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.unit_cell.elements import SQUARE, TRIANGLE
from neon_hpc.solvers.unit_cell.mesh import Block, map_weights
from neon_hpc.solvers.unit_cell.resolution import LAYER_RATIO
from neon_hpc.solvers.unit_cell.torus import with_next


class _Corner(NamedTuple):
    """A corner of a piece: its vertex, the shift from there, and its place in the unit triangle."""

    vertex: int
    shift: complex
    place: complex


class _Piece(NamedTuple):
    triangle: int
    corners: list[_Corner]


def _side(start: _Corner, end: _Corner) -> tuple[int, int, complex]:
    return start.vertex, end.vertex, end.shift - start.shift


class _Cutter:
    """Cuts pieces in such a way that neighbours get the same new vertices."""

    def __init__(self, triangles: Block) -> None:
        self._first_new = int(triangles.vertices.max()) + 1
        self._new: dict[Hashable, int] = {}

    def corner_between(self, start: _Corner, end: _Corner, share: float) -> _Corner:
        vertex = self._new.setdefault(_side(start, end), self._first_new + len(self._new))
        return _Corner(vertex, start.shift, start.place + share * (end.place - start.place))

    def middle_of(self, piece: _Piece) -> _Corner:
        vertex = self._new.setdefault((piece.triangle, *piece.corners), self._first_new + len(self._new))
        return _Corner(vertex, 0j, sum(corner.place for corner in piece.corners) / len(piece.corners))

    def halved(self, piece: _Piece, to_halve: set[tuple[int, int, complex]]) -> list[_Piece]:
        """Halve some sides of a triangle, and join their middles to the opposite corners."""
        for turn in range(3):
            start, end, opposite = piece.corners[turn:] + piece.corners[:turn]
            if _side(start, end) in to_halve:
                in_order = sorted(
                    (start, end), key=lambda corner: (corner.vertex, corner.shift.real, corner.shift.imag)
                )
                middle = self.corner_between(*in_order, share=0.5)
                halves = ([start, middle, opposite], [middle, end, opposite])
                return [part for half in halves for part in self.halved(_Piece(piece.triangle, half), to_halve)]
        return [piece]

    def peeled(self, piece: _Piece, singular: set[int]) -> list[_Piece]:
        """Take a thin layer off a piece, around those of its corners that are singular."""
        corners = piece.corners
        count = sum(corner.vertex in singular for corner in corners)
        if not count:
            return [piece]
        if count == len(corners):
            middle = self.middle_of(piece)
            fan = ([corners[turn - 1], corners[turn], middle] for turn in range(count))
            return [part for triangle in fan for part in self.peeled(_Piece(piece.triangle, triangle), singular)]
        while corners[0].vertex not in singular or corners[-1].vertex in singular:
            corners = corners[1:] + corners[:1]
        before = self.corner_between(corners[0], corners[-1], LAYER_RATIO)
        after = self.corner_between(corners[count - 1], corners[count], LAYER_RATIO)
        rest = [after, *corners[count:], before]
        parts = [rest] if len(rest) <= 4 else [[*rest[:3], rest[4]], rest[2:]]
        return [_Piece(piece.triangle, part) for part in ([*corners[:count], after, before], *parts)]


def with_edge_layers(triangles: Block, is_singular: Array, is_corner: Array, count: int) -> list[Block]:
    """Cut layers off the triangles.

    Args:
        triangles: The mesh, in one block.
        is_singular: Marks the sides along which to put layers, as [triangle, side].
        is_corner: Marks the vertices at which those sides are to be refined too, as [triangle, corner].
        count: The number of layers.
    """
    cutter = _Cutter(triangles)
    rows = zip(triangles.vertices.tolist(), triangles.shifts.tolist(), strict=True)
    pieces = [_Piece(number, list(map(_Corner, *row, TRIANGLE.corners.tolist()))) for number, row in enumerate(rows)]
    on_outline = set(with_next(triangles.vertices)[is_singular].ravel().tolist())
    # A side that joins two singular vertices across a material needs a vertex that is not singular.
    is_chord = np.isin(with_next(triangles.vertices), list(on_outline)).all(axis=-1) & ~is_singular
    chords = {
        _side(pieces[triangle].corners[side], pieces[triangle].corners[(side + 1) % 3])
        for triangle, side in np.argwhere(is_chord).tolist()
    }
    pieces = [part for piece in pieces for part in cutter.halved(piece, chords)]
    for _ in range(count):
        pieces = [part for piece in pieces for part in cutter.peeled(piece, on_outline)]
    blocks = []
    for shape in (TRIANGLE, SQUARE):
        own = [piece for piece in pieces if len(piece.corners) == len(shape.corners)]
        if own:
            parents = [piece.triangle for piece in own]
            vertices, shifts, places = np.moveaxis(np.array([piece.corners for piece in own]), -1, 0)
            unit_nodes = places @ np.array(shape.functions(1, shape.nodes)[1].at_corners)[:, 2]
            weights = map_weights(TRIANGLE, unit_nodes.ravel())[0].reshape(-1, *unit_nodes.shape)
            nodes = np.einsum("pen,nem->pem", triangles.nodes[:, parents], weights)
            permittivities = triangles.permittivities[:, parents]
            blocks.append(
                Block(shape, vertices.real.astype(int), shifts, nodes, permittivities, np.zeros(shifts.shape, int))
            )
    return blocks
