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
from itertools import permutations
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.unit_cell.elements import SQUARE, TRIANGLE, UnitShape
from neon_hpc.solvers.unit_cell.mesh import Block, map_weights
from neon_hpc.solvers.unit_cell.resolution import LAYER_RATIO
from neon_hpc.solvers.unit_cell.torus import with_next

_LEAST_BEND = 0.4  # in radians, of an outline at a corner that gets layers of its own
_SHAPES = (TRIANGLE, SQUARE)
# A side's first and last vertex, and the shift between them.
_Side = tuple[int, int, complex]


class _Corner(NamedTuple):
    """A corner of a piece: its vertex, the shift from there, and its place in the unit triangle."""

    vertex: int
    shift: complex
    place: complex


class _Piece(NamedTuple):
    triangle: int
    corners: list[_Corner]


def _side(start: _Corner, end: _Corner) -> _Side:
    return start.vertex, end.vertex, end.shift - start.shift


def _rank(corner: _Corner) -> tuple[int, float, float]:
    """Order a side's ends in a way that its two triangles agree on."""
    return corner.vertex, corner.shift.real, corner.shift.imag


class _Cutter:
    """Cuts pieces in such a way that neighbours get the same new vertices."""

    def __init__(self, triangles: Block) -> None:
        self._first_new = int(triangles.vertices.max()) + 1
        self._new: dict[Hashable, int] = {}

    def corner_between(self, start: _Corner, end: _Corner, share: float) -> _Corner:
        vertex = self._new.setdefault(_side(start, end), self._first_new + len(self._new))
        return _Corner(vertex, start.shift, start.place + share * (end.place - start.place))

    def vertices_on(self, sides: set[_Side]) -> set[int]:
        """Give the new vertices that have been put on some sides."""
        return {self._new[side] for side in sides if side in self._new}

    def middle_of(self, piece: _Piece) -> _Corner:
        vertex = self._new.setdefault((piece.triangle, *piece.corners), self._first_new + len(self._new))
        return _Corner(vertex, 0j, sum(corner.place for corner in piece.corners) / len(piece.corners))

    def halved(self, piece: _Piece, to_halve: set[_Side]) -> list[_Piece]:
        """Halve some sides of a triangle, and join their middles to the opposite corners."""
        for turn in range(3):
            start, end, opposite = piece.corners[turn:] + piece.corners[:turn]
            if _side(start, end) in to_halve:
                lesser, greater = sorted((start, end), key=_rank)
                middle = self.corner_between(lesser, greater, 0.5)
                halves = ([start, middle, opposite], [middle, end, opposite])
                return [part for half in halves for part in self.halved(_Piece(piece.triangle, half), to_halve)]
        return [piece]

    def all_peeled(self, pieces: list[_Piece], singular: set[int]) -> list[_Piece]:
        return [part for piece in pieces for part in self.peeled(piece, singular)]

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


def with_edge_layers(triangles: Block, count: int) -> list[Block]:
    """Cut so many layers off the triangles, around the singular outlines' corners and then along those outlines."""
    cutter = _Cutter(triangles)
    rows = zip(triangles.vertices.tolist(), triangles.shifts.tolist(), strict=True)
    pieces = [_Piece(number, list(map(_Corner, *row, TRIANGLE.corners.tolist()))) for number, row in enumerate(rows)]
    is_singular = _singular_sides(triangles)
    ends = with_next(triangles.vertices)
    on_outline = set(ends[is_singular].ravel().tolist())
    corners = _corners(triangles, is_singular)

    def sides(is_chosen: Array) -> set[_Side]:
        chosen = np.argwhere(is_chosen).tolist()
        return {_side(pieces[piece].corners[side], pieces[piece].corners[(side + 1) % 3]) for piece, side in chosen}

    # A side that joins two singular vertices needs a vertex between them that is less so.
    chords = sides(np.isin(ends, list(on_outline)).all(axis=-1) & ~is_singular)
    between_corners = sides(np.isin(ends, list(corners)).all(axis=-1) & is_singular)
    pieces = [part for piece in pieces for part in cutter.halved(piece, chords | between_corners)]
    on_outline |= cutter.vertices_on(between_corners)
    for _ in range(count):
        along_outline = _sides_between(pieces, corners, on_outline)
        pieces = cutter.all_peeled(pieces, corners)
        on_outline |= cutter.vertices_on(along_outline)
    for _ in range(count):
        pieces = cutter.all_peeled(pieces, on_outline)
    return _blocks_of(pieces, triangles)


def _sides_between(pieces: list[_Piece], starts: set[int], ends: set[int]) -> set[_Side]:
    return {
        _side(start, end)
        for piece in pieces
        for start, end in permutations(piece.corners, 2)
        if start.vertex in starts and end.vertex in ends
    }


def _blocks_of(pieces: list[_Piece], triangles: Block) -> list[Block]:
    by_shape = {shape: [piece for piece in pieces if len(piece.corners) == len(shape.corners)] for shape in _SHAPES}
    return [_block_of(shape, alike, triangles) for shape, alike in by_shape.items() if alike]


def _block_of(shape: UnitShape, pieces: list[_Piece], triangles: Block) -> Block:
    parents = [piece.triangle for piece in pieces]
    vertices, shifts, places = np.moveaxis(np.array([piece.corners for piece in pieces]), -1, 0)
    _, nodal = shape.functions(1, shape.nodes)
    unit_nodes = places @ nodal.values()[:, 2]
    weights = map_weights(TRIANGLE, unit_nodes.ravel())[0].reshape(-1, *unit_nodes.shape)
    nodes = np.einsum("pen,nem->pem", triangles.nodes[:, parents], weights)
    numbers = vertices.real.astype(int)
    return Block(shape, numbers, shifts, nodes, triangles.permittivities[:, parents], 0 * numbers)


def _singular_sides(triangles: Block) -> Array:
    """Mark the sides, as [triangle, side], that are a metal's face in any slab. If none is, mark all faces."""
    keys = triangles.sides()[0].ravel()
    by_key = np.argsort(keys, kind="stable")
    is_pair = np.diff(keys[by_key]) == 0
    first = by_key[:-1][is_pair]
    second = by_key[1:][is_pair]
    left = triangles.permittivities[:, first // 3]
    right = triangles.permittivities[:, second // 3]
    is_face = left != right
    is_metal_face = is_face & (np.minimum(left.real, right.real) < 0)
    if is_metal_face.any():
        is_face = is_metal_face
    is_singular = np.zeros(len(keys), bool)
    is_singular[first] = is_singular[second] = is_face.any(axis=0)
    return is_singular.reshape(-1, 3)


def _corners(triangles: Block, is_singular: Array) -> set[int]:
    """Give the vertices at which singular sides meet at an angle, or more than two meet."""
    along_xi, along_eta = triangles.nodes[0] @ map_weights(TRIANGLE, TRIANGLE.corners)[1:]
    sides = np.roll(TRIANGLE.corners, -1) - TRIANGLE.corners
    tangents = (sides.real * along_xi + sides.imag * along_eta)[is_singular]
    starts = triangles.vertices[is_singular]
    uses = np.bincount(starts)
    bends = np.zeros(len(uses), complex)
    np.add.at(bends, starts, tangents / abs(tangents))
    return set(np.flatnonzero((uses > 2) | ((uses == 2) & (abs(bends) > _LEAST_BEND))).tolist())
