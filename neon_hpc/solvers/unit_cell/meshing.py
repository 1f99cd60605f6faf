"""The mesh of a cell: rectangles for an upright pillar with straight sides, and curved triangles for anything else."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.unit_cell import Layer
from neon_hpc.solvers.unit_cell.cut import LayerCut
from neon_hpc.solvers.unit_cell.edge_layers import with_edge_layers
from neon_hpc.solvers.unit_cell.elements import SQUARE, TRIANGLE
from neon_hpc.solvers.unit_cell.mesh import Block, SectionMesh, Slab
from neon_hpc.solvers.unit_cell.motion import Motion
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.slopes import STEPS, SlopedLayer, Stretch
from neon_hpc.solvers.unit_cell.torus import Torus
from neon_hpc.solvers.unit_cell.tracing import SNAP, are_near, noded, traced
from neon_hpc.solvers.unit_cell.triangulation import Triangles, Triangulator

_THINNEST_ELLIPSE = 1e-3  # in periods; a thinner one is meshed as its box
_LARGEST_SIDE = 0.45  # of the shortest lattice vector
_FOLLOWED = 15  # a wall counts as followed by the mesh within so many times `SNAP`
_QUARTER_SIZE = 0.8  # a quarter cell can afford smaller triangles
_SHORT_SIDES = (0.5, 0.15)  # a side has one order less for each of these shares of the full length that it is below


class _Part(NamedTuple):
    """A slab, with the cuts through its bottom and its middle, and the motion of the mesh through it."""

    slab: Slab
    at_bottom: LayerCut
    at_middle: LayerCut
    motion: Motion | None


def mesh_of(cell: Cell) -> SectionMesh:
    """Mesh a cell's cross-section, or an upright pillar's quarter of it.

    Raises:
        SolveError: The mesh would be too large, or cannot be made.
    """
    torus = Torus.of(cell.problem.lattice_vectors())
    if cell.upright:
        shape = cell.upright.shape
        if shape.upright_kind != "ellipse" or min(shape.extent) < _THINNEST_ELLIPSE * cell.period:
            return _rectilinear_quarter(cell, torus)
    parts = _parts(cell, torus, may_move=True)
    try:
        return _triangle_mesh(cell, torus, parts)
    except SolveError:
        if not any(part.motion for part in parts):
            raise
        return _triangle_mesh(cell, torus, _parts(cell, torus, may_move=False))


def _rectilinear_quarter(cell: Cell, torus: Torus) -> SectionMesh:
    assert cell.upright
    grid = np.add.outer(cell.lateral_lines(0), 1j * cell.lateral_lines(1))
    numbers = np.arange(grid.size).reshape(grid.shape)
    vertices = np.stack([numbers[:-1, :-1], numbers[1:, :-1], numbers[1:, 1:], numbers[:-1, 1:]], axis=-1).reshape(
        -1, 4
    )
    low, high = grid.ravel()[vertices[:, ::2]].T[..., None]
    nodes = low + (high - low).real * SQUARE.nodes.real + 1j * (high - low).imag * SQUARE.nodes.imag
    twice_middle = (low + high)[:, 0]
    rectangles = cell.upright.shape.rectangles()
    is_inside = np.any([(twice_middle.real < x) & (twice_middle.imag < y) for x, y in rectangles], axis=0)
    around, pillar = cell.media[0]
    permittivities = np.array(np.broadcast_arrays(cell.below, np.where(is_inside, pillar, around), cell.above))
    slabs = [Slab(*span, number - 1, range(1)) for number, span in enumerate(pairwise(cell.faces().tolist()))]
    is_there = [slab.top > slab.bottom for slab in slabs]
    block = Block(SQUARE, vertices, 0j * vertices, nodes[None], permittivities[is_there], 0 * vertices)
    return SectionMesh(torus, [block], [slab for slab in slabs if slab.top > slab.bottom])


def _parts(cell: Cell, torus: Torus, *, may_move: bool) -> list[_Part]:
    """Divide the column between the ports into slabs."""
    half_spaces = [Layer(thickness=0, fill=medium) for medium in (cell.problem.below, cell.problem.above)]
    layers = [half_spaces[0], *cell.layers, half_spaces[1]]
    parts = []
    pose = 0
    for number, (layer, (bottom, top)) in enumerate(zip(layers, pairwise(cell.faces().tolist()), strict=True)):
        if top == bottom:
            continue
        for low, high, walls, motion in _stretches_of(cell, torus, layer, may_move=may_move):
            at_bottom = LayerCut(cell, torus, layer, walls)
            at_middle = LayerCut(cell, torus, layer, (low + high) / 2) if motion else at_bottom
            poses = range(pose, pose + 1 + (STEPS if motion else 0))
            slab = Slab(bottom * (1 - low) + top * low, bottom * (1 - high) + top * high, number - 1, poses)
            parts.append(_Part(slab, at_bottom, at_middle, motion))
            pose = poses[-1]
    return parts


def _stretches_of(cell: Cell, torus: Torus, layer: Layer, *, may_move: bool) -> list[Stretch]:
    """Divide a layer. What has to be steps gets thinner ones with each order, so that the error estimate sees them."""
    if not any(shape.sidewall_angle for shape in layer.shapes if not isinstance(shape, Pixels)):
        return [Stretch(0, 1, 0, None)]
    if not may_move:
        shares = np.linspace(0, 1, max(2 ** (cell.order - 2), 1) + 1).tolist()
        return [Stretch(low, high, (low + high) / 2, None) for low, high in pairwise(shares)]
    sloped = SlopedLayer(torus, partial(LayerCut, cell, torus, layer), SNAP * cell.problem.wavelength)
    return sloped.stretches(0, 1, halvings=cell.order - 2)


def _curves(cell: Cell, torus: Torus, parts: list[_Part]) -> list[Array]:
    """Give the outlines of all slabs, where they lie in the mesh's first pose."""
    snap = SNAP * cell.problem.wavelength
    by_layer: dict[int, Array] = {}
    for number, part in enumerate(parts):
        faces = part.at_bottom.faces()
        motions = [lower.motion for lower in parts[:number] if lower.motion]
        if motions and len(faces):
            ends, which = np.unique(_divided(faces, cell.period / 300), return_inverse=True)
            for motion in reversed(motions):
                ends = motion.backwards(ends, snap / 100)
            faces = ends[which]
        earlier = by_layer.get(part.slab.layer, faces[:0])
        if len(earlier) and len(faces) and parts[number - 1].motion:
            # The motion has brought these walls here already, but for its own error and for collisions.
            faces = faces[~are_near(torus, faces, earlier, _FOLLOWED * snap).all(axis=1)]
        by_layer[part.slab.layer] = np.concatenate([earlier, faces])
    segments = np.concatenate(list(by_layer.values()))
    if cell.upright:
        half = cell.period / 2
        mirrors = [
            [across - half * along, across + half * along] for along in (1, 1j) for across in (0, half * 1j / along)
        ]
        segments = np.concatenate([segments, mirrors])
    return traced(torus, noded(torus, segments), snap)


def _divided(segments: Array, longest: float) -> Array:
    """Divide segments into equal pieces that are short enough to be bent."""
    start, end = segments.T
    counts = np.ceil(abs(end - start) / longest).astype(int)
    owners = np.repeat(np.arange(len(counts)), counts)
    numbers = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    shares = (numbers[:, None] + [0, 1]) / counts[owners, None]
    return np.asarray(start[owners, None] * (1 - shares) + end[owners, None] * shares)


def _triangle_mesh(cell: Cell, torus: Torus, parts: list[_Part]) -> SectionMesh:
    largest = _LARGEST_SIDE * abs(torus.a)

    def size_at(points: Array) -> Array:
        sizes = np.min([cell.element_sizes(part.at_middle.permittivities(points)) for part in parts], axis=0)
        return np.asarray(np.minimum(sizes * (_QUARTER_SIZE if cell.upright else 1), largest))

    def poses_of(nodes: Array) -> Array:
        poses = [nodes]
        for part in parts:
            poses += part.motion.forwards(poses[-1]) if part.motion else []
        return np.array(poses)

    triangulator = Triangulator(torus, size_at, poses_of, SNAP * cell.problem.wavelength)
    triangles = triangulator.triangles(_curves(cell, torus, parts))
    if cell.upright:
        triangles = _in_quarter(torus, triangles)
    middles = triangles.middles()
    permittivities = [part.at_middle.permittivities(middles[part.slab.middle_pose]) for part in parts]
    whole = Block(TRIANGLE, *triangles, np.array(permittivities), 0 * triangles.vertices)
    return SectionMesh(torus, _graded(cell, whole, min(cell.element_size(), largest)), [part.slab for part in parts])


def _graded(cell: Cell, whole: Block, full_length: float) -> list[Block]:
    """Add the edge layers to the triangles, and lower the orders of short sides."""
    blocks = [whole]
    if cell.edge_layers:
        blocks = with_edge_layers(whole, cell.edge_layers)
        # Most sides must still gain a degree from order 2 to order 3, or the error estimate would miss them.
        full_length = min(full_length, 3 * float(np.median(_side_lengths(whole))))
    if not cell.upright:
        shares = [_side_lengths(block)[..., None] / full_length for block in blocks]
        shorts = [(share < _SHORT_SIDES).sum(axis=-1) for share in shares]
        blocks = [replace(block, orders_short=short) for block, short in zip(blocks, shorts, strict=True)]
    return blocks


def _in_quarter(torus: Torus, triangles: Triangles) -> Triangles:
    """Move the triangles into the cell around the origin, and keep those at positive x and y."""
    middles = triangles.middles()[0]
    from_centred_cell = np.round(torus.fraction(middles))
    moves = torus.place(from_centred_cell)
    is_kept = ((middles - moves).real > 0) & ((middles - moves).imag > 0)
    shifts = triangles.shifts - from_centred_cell[:, None]
    nodes = triangles.nodes - moves[:, None]
    return Triangles(triangles.vertices[is_kept], shifts[is_kept], nodes[:, is_kept])


def _side_lengths(block: Block) -> Array:
    """Give each side's greatest length in any pose, as [element, side]."""
    corners = block.corners()
    return np.asarray(abs(corners - np.roll(corners, -1, axis=-1)).max(axis=0))
