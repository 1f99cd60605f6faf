"""Curved triangles that follow some curves and repeat with the lattice, with no wall between one cell and the next.

The curves are cut into arcs, and the space between them is filled with points. Qhull triangulates the points of nine
cells, and the middle cell's triangles are kept. An arc that they lack, or that folds its triangle over, is cut, and the
whole is tried again.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy.spatial import Delaunay, KDTree

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.solvers.unit_cell.elements import MAP_DEGREE, TRIANGLE
from neon_hpc.solvers.unit_cell.mesh import check_vertex_count, map_weights
from neon_hpc.solvers.unit_cell.torus import NEIGHBOURS, Torus, cross, pairs, side_keys, with_next
from neon_hpc.solvers.unit_cell.tracing import distances_along, pieces_of, points_at, share_nearest

_MAX_PASSES = 40
_MAX_TURN = math.radians(75)  # of one arc
_ENCROACHING_ANGLE = math.radians(125)  # a point that sees an arc under more lies too close beside it
_LEAST_JACOBIAN = 0.1  # of its mean over the triangle
_FILLING_DISTANCE = 0.68  # no place is further from a vertex than so many of its sizes
_GROWTH = 0.8  # how fast the size grows with the distance from a short arc
_ALONG_SIDE = np.linspace(0, 1, MAP_DEGREE + 1)
_BETWEEN_NODES = np.linspace(0, 1, 4 * MAP_DEGREE + 1)
_TO_POLYNOMIAL = np.linalg.inv(polynomial.polyvander(_ALONG_SIDE, MAP_DEGREE))


class Triangles(NamedTuple):
    """The triangles of one cell. `Block` tells what the arrays hold."""

    vertices: Array
    shifts: Array
    nodes: Array

    def middles(self) -> Array:
        """Give a point in the middle of each, as [pose, triangle]."""
        return np.asarray(self.nodes @ map_weights(TRIANGLE, TRIANGLE.corners.mean(keepdims=True))[0, :, 0])


class Triangulator:
    """Meshes one cell.

    Args:
        torus: The lattice.
        size_at: Gives the longest side that a triangle may have at some points.
        poses_of: Gives nodes in all poses, as [pose, ...], from those in the first.
        snap: The distance below which nothing is resolved.
    """

    def __init__(
        self, torus: Torus, size_at: Callable[[Array], Array], poses_of: Callable[[Array], Array], snap: float
    ) -> None:
        self._torus = torus
        self._size_at = size_at
        self._poses_of = poses_of
        self._snap = snap

    def triangles(self, curves: list[Array]) -> Triangles:
        """Mesh the cell along some curves, which meet only at their ends.

        Raises:
            SolveError: The mesh would be too large, or the curves could not be separated.
        """
        arcs = self._arcs_of(curves)
        arcs = self._unencroached(arcs, np.empty(0, complex))
        free = self._filling(arcs)
        for _ in range(_MAX_PASSES):
            arcs = self._unencroached(arcs, free)
            vertices, numbers, shifts = self._torus.merged(np.r_[_ends(arcs).ravel(), free], self._snap / 100)
            corners, corner_shifts = self._delaunay(vertices)
            arc_sides = side_keys(*(part[: 2 * len(arcs)].reshape(-1, 2) for part in (numbers, shifts)))
            on_arcs, is_backwards = _arcs_on_sides(arc_sides, side_keys(with_next(corners), with_next(corner_shifts)))
            to_cut = {arc for arc in set(range(len(arcs))) - set(on_arcs.ravel().tolist()) if self._is_long(arcs[arc])}
            if not to_cut:
                places = vertices[corners] + self._torus.place(corner_shifts)
                nodes = self._curved(places, arcs, on_arcs, is_backwards)[None]
                if not _folded_at(nodes).any():
                    nodes = self._poses_of(nodes[0])
                if not _folded_at(nodes).any():
                    return Triangles(corners, corner_shifts, nodes)
                to_cut, added = self._remedies(nodes, places, arcs, on_arcs)
                free = np.r_[free, added]
            arcs = _cut(arcs, dict.fromkeys(to_cut, 0.5))
        raise SolveError("The cell's shapes could not be meshed. Do two outlines nearly coincide?")

    def _is_long(self, arc: Array) -> bool:
        return bool(distances_along(arc)[-1] > 2 * self._snap)

    def _arcs_of(self, curves: list[Array]) -> list[Array]:
        """Cut the curves into arcs that are short enough, turn little, and are polynomials within the tolerance."""
        check_vertex_count(len(curves) / 2)
        shares = (np.arange(8) + 0.5) / 8
        samples = np.array([points_at(curve, shares) for curve in curves]).reshape(-1, len(shares))
        beside = samples[..., None] + 3 * self._snap * np.array([1, 1j, -1, -1j])
        densities = (1 / self._size_at(beside.ravel())).reshape(beside.shape).max(axis=-1).mean(axis=-1)
        pending = []
        for curve, density in zip(curves, densities, strict=True):
            distances = distances_along(curve)
            steps = np.diff(curve)
            turns = abs(np.angle(steps[1:] / steps[:-1]))
            effort = np.r_[
                0, np.cumsum(np.hypot(abs(steps) * density, (np.r_[0, turns] + np.r_[turns, 0]) / 2 / _MAX_TURN))
            ]
            count = math.ceil(effort[-1] - 0.1)
            pending += pieces_of(
                curve, np.interp(np.arange(1, count) / count * effort[-1], effort, distances) / distances[-1]
            )
        arcs = []
        while pending:
            arc = pending.pop()
            fitted = polynomial.polyval(_BETWEEN_NODES, _TO_POLYNOMIAL @ points_at(arc, _ALONG_SIDE))
            if abs(fitted - points_at(arc, _BETWEEN_NODES)).max() < 2 * self._snap:
                arcs.append(arc)
            else:
                furthest = arc[abs(cross(arc[-1] - arc[0], arc - arc[0])).argmax()]
                pending += pieces_of(arc, np.clip([share_nearest(arc, furthest)], 0.05, 0.95))
        return arcs

    def _unencroached(self, arcs: list[Array], free: Array) -> list[Array]:
        """Cut each arc that passes close by a vertex, abreast of it. A thin gap then needs no small triangles."""
        for _ in range(_MAX_PASSES if arcs else 0):
            start, end = _ends(arcs).T[..., None]
            middles = (start + end) / 2
            images = self._torus.images(self._torus.merged(np.r_[start[:, 0], end[:, 0], free], self._snap / 100)[0])
            check_vertex_count(len(images) / len(NEIGHBOURS))
            wrapped = self._torus.wrapped(middles)
            near = images[KDTree(pairs(images)).query(pairs(wrapped[:, 0]), k=6)[1]] + middles - wrapped
            along = (near - start) / (end - start)
            shorter_piece = np.minimum(along.real, 1 - along.real)
            leaves_no_sliver = (shorter_piece > 0.02) & (shorter_piece * abs(end - start) > 2 * self._snap)
            encroaches = (abs(np.angle(along * np.conj(along - 1))) > _ENCROACHING_ANGLE) & leaves_no_sliver
            cuts = {
                arc: min(max(share_nearest(arcs[arc], near[arc, encroaches[arc].argmax()]), 0.02), 0.98)
                for arc in np.flatnonzero(encroaches.any(axis=1)).tolist()
            }
            if not cuts:
                break
            arcs = _cut(arcs, cuts)
        return arcs

    def _filling(self, arcs: list[Array]) -> Array:
        """Choose vertices between the arcs, each where the gap is widest for the size that is wanted there."""
        torus = self._torus
        places, sizes = self._candidates()
        gaps = np.full(len(places), 1e9)
        if arcs:
            ends = _ends(arcs)
            lengths = abs(np.diff(ends))[:, 0]
            gaps = KDTree(pairs(torus.images(torus.wrapped(ends.ravel())))).query(pairs(places))[0]
            middles = torus.wrapped(np.array([points_at(arc, np.array(0.5)) for arc in arcs]))
            distances, nearest = KDTree(pairs(torus.images(middles))).query(pairs(places), k=4)
            lengths = lengths[nearest % len(arcs)]
            sizes = np.minimum(sizes, np.maximum((lengths + _GROWTH * distances).min(axis=1), sizes / 3))
            gaps[(distances < 0.5 * lengths).any(axis=1)] = 0
        chosen = []
        while (gaps / sizes).max() > _FILLING_DISTANCE:
            chosen.append(places[(gaps / sizes).argmax()])
            gaps = np.minimum(gaps, abs(torus.shortest(places - chosen[-1])))
        return np.array(chosen, complex)

    def _candidates(self) -> tuple[Array, Array]:
        """Give a grid of places that is much finer than the mesh, and the size that is wanted at each."""
        torus = self._torus
        spacing = math.sqrt(torus.area) / 40
        for _ in range(2):
            counts = [math.ceil(abs(vector) / spacing) for vector in (torus.a, torus.b)]
            along_a, along_b = (np.arange(count) / count for count in counts)
            places = torus.wrapped(torus.place(np.add.outer(along_a, 1j * along_b).ravel()))
            sizes = self._size_at(places)
            check_vertex_count(torus.area * np.mean(sizes**-2.0))
            spacing = sizes.min() / 6
            if spacing > math.sqrt(torus.area) / 40:
                break
        return places, sizes

    def _delaunay(self, vertices: Array) -> tuple[Array, Array]:
        """Give the vertices and the shifts of one cell's triangles, anticlockwise, as [triangle, corner]."""
        check_vertex_count(len(vertices))
        for seed in range(5):
            # Points on one circle have several triangulations. Shaking them makes all cells choose alike.
            shaken = (
                vertices + np.random.default_rng(seed).normal(size=(len(vertices), 2)) @ [1, 1j] * self._snap / 1000
            )
            simplices = Delaunay(pairs(self._torus.images(shaken))).simplices
            cells, corners = np.divmod(simplices, len(vertices))
            shifts = NEIGHBOURS[cells]
            places = vertices[corners] + self._torus.place(shifts)
            is_kept = self._torus.shift_of(places.mean(axis=1)) == 0
            keys = side_keys(with_next(corners[is_kept]), with_next(shifts[is_kept]))[0]
            if is_kept.sum() == 2 * len(vertices) and (np.unique(keys, return_counts=True)[1] == 2).all():
                return corners[is_kept], shifts[is_kept]
        raise SolveError("The cell could not be meshed: its triangles do not repeat with the lattice.")

    def _curved(self, corners: Array, arcs: list[Array], on_arcs: Array, is_backwards: Array) -> Array:
        """Give the triangles' nodes. An arc's departure from its chord fades towards the opposite corner."""
        weights = np.array([1 - TRIANGLE.nodes.real - TRIANGLE.nodes.imag, TRIANGLE.nodes.real, TRIANGLE.nodes.imag])
        nodes = corners @ weights
        inner = _ALONG_SIDE[1:-1]
        to_polynomial = np.linalg.inv(polynomial.polyvander(inner, len(inner) - 1))
        for triangle, side in np.argwhere(on_arcs >= 0).tolist():
            arc = arcs[on_arcs[triangle, side]][:: -1 if is_backwards[triangle, side] else 1]
            if len(arc) > 2:
                bulge = (points_at(arc, inner) - arc[0] - inner * (arc[-1] - arc[0])) / (inner * (1 - inner))
                start, end = weights[[side, (side + 1) % 3]]
                nodes[triangle] += start * end * polynomial.polyval((1 + end - start) / 2, to_polynomial @ bulge)
        return np.asarray(nodes)

    def _remedies(self, nodes: Array, corners: Array, arcs: list[Array], on_arcs: Array) -> tuple[set[int], Array]:
        """Give the arcs to cut, and the vertices to add, against folds. Arcs that are nearly straight are made so."""
        to_cut = set()
        added: list[complex] = []
        for triangle in np.flatnonzero(_folded_at(nodes).any(axis=1)).tolist():
            its_arcs = on_arcs[triangle]
            ends = with_next(corners[None, triangle])[0]
            bulges = np.array([_bulge(arcs[arc]) if arc >= 0 else 0.0 for arc in its_arcs])
            lengths = abs(np.diff(ends))[:, 0]
            if _is_ear(nodes[0, triangle], its_arcs):
                added.append(ends[its_arcs.argmin()].mean())
            elif len(nodes) > 1 or not bulges.any():
                longest = lengths.argmax()
                to_cut.update([its_arcs[longest]] if its_arcs[longest] >= 0 else [])
                added += [ends[longest].mean()] if its_arcs[longest] < 0 else []
            elif bulges.max() < self._snap:
                for arc in its_arcs[its_arcs >= 0]:
                    arcs[arc] = arcs[arc][[0, -1]]
            else:
                to_cut.add(its_arcs[bulges.argmax()])
        return to_cut, np.array(added, complex)


def _ends(arcs: list[Array]) -> Array:
    return np.array([(arc[0], arc[-1]) for arc in arcs], complex).reshape(-1, 2)


def _cut(arcs: list[Array], shares: dict[int, float]) -> list[Array]:
    """Cut the numbered arcs, each at a share of its length."""
    cut = (pieces_of(arc, np.array([shares[number]])) if number in shares else [arc] for number, arc in enumerate(arcs))
    return [piece for pieces in cut for piece in pieces]


def _bulge(arc: Array) -> float:
    """Give how far an arc strays from its chord."""
    return float(np.max(abs(cross(arc[-1] - arc[0], arc[1:-1] - arc[0])), initial=0) / abs(arc[-1] - arc[0]))


def _arcs_on_sides(of_arcs: tuple[Array, Array], of_triangles: tuple[Array, Array]) -> tuple[Array, Array]:
    """Give the arc on each side, or −1, and whether it runs against the side. Both come as `side_keys` gives them."""
    numbers = {key: arc for arc, key in enumerate(of_arcs[0].tolist())}
    arcs = np.array([[numbers.get(key, -1) for key in keys] for keys in of_triangles[0].tolist()])
    return arcs, np.r_[of_arcs[1], False][arcs] != of_triangles[1]


def _folded_at(nodes: Array) -> Array:
    """Mark the nodes, as [triangle, node], at which a triangle folds over or nearly does so in any pose."""
    _, to_xi, to_eta = map_weights(TRIANGLE, TRIANGLE.nodes)
    jacobians = cross(nodes @ to_xi, nodes @ to_eta)
    return np.asarray((jacobians <= _LEAST_JACOBIAN * abs(jacobians.mean(axis=-1, keepdims=True))).any(axis=0))


def _is_ear(nodes: Array, on_arcs: Array) -> bool:
    """Tell whether a triangle has two arcs that meet at nearly a straight angle. Cutting them would not help."""
    if (on_arcs < 0).sum() != 1:
        return False
    tip = (on_arcs.argmin() + 2) % 3
    towards = np.delete(TRIANGLE.corners, tip) - TRIANGLE.corners[tip]
    along_xi, along_eta = (nodes @ map_weights(TRIANGLE, TRIANGLE.corners[[tip]])[1:])[:, 0]
    first, second = towards.real * along_xi + towards.imag * along_eta
    return bool(abs(np.angle(first / second)) > math.radians(150))
