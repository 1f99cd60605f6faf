"""Finding the mirror lines and the centre of a pattern from its Fourier coefficients.

An operation takes the order with the counts c to that with c M, for a matrix M of integers. About the point with the
fractional coordinates s, the pattern's coefficients are f(c) exp(2πi c·s). It has the symmetry about that point if M
leaves those as they are.
"""

import itertools
from typing import NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.solvers.modal.plane_waves.reciprocal import OrderIndex

# Rounding leaves a symmetric pattern this far from symmetric, as a share of its strongest coefficient.
ROUNDING = 1e-10
# A centre is sought among at most so many points along each direction.
_MOST_CENTRES = 8
# They are first tried on so many of the strongest coefficients, which rules out most.
_FIRST_TRIED = 16

Operation = tuple[int, int, int, int]  # the entries of M, row by row
HALF_TURN: Operation = (-1, 0, 0, -1)
_OPERATIONS = np.array(list(itertools.product((-1, 0, 1), repeat=4))).reshape(-1, 2, 2)
_OPERATIONS = _OPERATIONS[abs(np.linalg.det(_OPERATIONS).round()) == 1]


class CellSymmetry(NamedTuple):
    """The symmetries of a pattern that a solve uses, all about one point.

    Attributes:
        mirror: One mirror line, if there is any. With the half turn, that at a right angle to it follows.
        has_half_turn: Whether a turn by 180° keeps the pattern.
        quarter_turn: A turn by 90°, if it keeps the pattern and there is a mirror line too.
    """

    mirror: Operation | None = None
    has_half_turn: bool = False
    quarter_turn: Operation | None = None

    def operations(self) -> list[tuple[Array, int, int]]:
        """List each M but the quarter turns, with the signs that it gives E along the mirror line and across it."""
        group = [(np.eye(2, dtype=int), 1, 1)]
        if self.mirror:
            group.append((matrix_of(self.mirror), 1, -1))
        if self.has_half_turn:
            group += [(-matrix, -along, -across) for matrix, along, across in group]
        return group

    def subgroups(self) -> list["CellSymmetry"]:
        """List the smaller groups that share this one's mirror line, the larger first."""
        smaller = (
            [CellSymmetry(has_half_turn=True), CellSymmetry(self.mirror)] if self.mirror and self.has_half_turn else []
        )
        return [*smaller, CellSymmetry()]


def matrix_of(operation: Operation) -> Array:
    """Give an operation's matrix M."""
    return np.reshape(operation, (2, 2))


def mirror_direction(mirror: Operation, vectors: Array) -> Array:
    """Give the unit vector along a mirror line as [member, axis], from the steps' wavevectors."""
    kept = np.eye(2, dtype=int) + matrix_of(mirror)  # c + cM lies along the line
    along = kept[abs(kept).sum(axis=1).argmax()] @ vectors
    return along / np.linalg.norm(along, axis=1, keepdims=True)


def lattice_operations(vectors: Array) -> tuple[list[Operation], list[Operation]]:
    """Give the mirrors and the quarter turns that keep the lattices of all members."""
    metric = vectors @ vectors.mT
    change = _OPERATIONS[:, None] @ metric @ _OPERATIONS[:, None].mT - metric
    kept = _OPERATIONS[(abs(change).max(axis=(2, 3)) <= ROUNDING * metric.max(axis=(1, 2))).all(axis=1)]
    traceless = [(a, b, c, d) for a, b, c, d in kept.reshape(-1, 4).tolist() if a + d == 0]
    mirrors = [(a, b, c, d) for a, b, c, d in traceless if a * d - b * c < 0]
    mirrors.sort(key=lambda mirror: -abs(mirror_direction(mirror, vectors[:1])[0, 0]).round(9))  # that along x first
    return mirrors, [operation for operation in traceless if operation not in mirrors]


class CellPattern:
    """The Fourier coefficients of one function that has just the symmetries of all of a cell's layers.

    Args:
        counts: The orders, as [order, 2]. Every operation of the lattice takes them to each other.
        coefficients: Those of the layers' permittivities, as [member, layer, order].
    """

    def __init__(self, counts: Array, coefficients: Array) -> None:
        self._counts = counts
        self._index = OrderIndex(counts)
        weights = 1 + np.sqrt(np.arange(coefficients.shape[1]) + np.pi) % 1  # no two alike, so that no layers cancel
        self._values = weights @ coefficients
        self._allowed = ROUNDING * abs(self._values).max(axis=1, keepdims=True)

    def support(self) -> Array:
        """Give the orders whose coefficients are more than rounding."""
        return self._counts[(abs(self._values) > self._allowed).any(axis=0)]

    def symmetry(self, mirrors: list[Operation], quarter_turns: list[Operation]) -> tuple[CellSymmetry, Array]:
        """Find the largest group of these operations and the half turn, and its centre s as [member, 2]."""
        centres = {operation: self._likely_centres(operation) for operation in (HALF_TURN, *mirrors)}
        for group in [*([HALF_TURN, mirror] for mirror in mirrors), *([operation] for operation in centres)]:
            centre = self._common_centre(group, centres[group[0]])
            if centre is not None:
                mirror = next((operation for operation in group if operation != HALF_TURN), None)
                turns = (turn for turn in quarter_turns if len(group) == 2 and self._keeps(turn, centre).all())
                return CellSymmetry(mirror, HALF_TURN in group, next(turns, None)), centre
        return CellSymmetry(), np.zeros((len(self._values), 2))

    def _keeps(self, operation: Operation, centres: Array, places: Array | slice = slice(None)) -> Array:
        """Say whether an operation about centres [..., member, 2] keeps the coefficients at some places."""
        counts = self._counts[places]
        images = counts @ matrix_of(operation)
        moved = self._values[:, self._index.of(images)]
        if centres.any():
            moved = moved * np.exp(2j * np.pi * (centres @ (images - counts).T))
        is_kept = (abs(moved - self._values[:, places]) <= self._allowed).all(axis=-1)
        return np.broadcast_to(is_kept, centres.shape[:-1])

    def _common_centre(self, group: list[Operation], candidates: Array) -> Array | None:
        """Find for each member a candidate about which all operations keep it, or give None if one has none."""
        centres = np.full((len(self._values), 2), np.nan)
        for points in candidates:
            fits = np.all([self._keeps(operation, points) for operation in group], axis=0) & np.isnan(centres[:, 0])
            centres[fits] = points[fits]
            if not np.isnan(centres).any():
                return centres
        return None

    def _likely_centres(self, operation: Operation) -> Array:
        """Give the points about which an operation keeps the strongest coefficients, as [candidate, member, 2].

        About s it keeps that of c if (c − cM)·s is the phase of f(cM) / f(c), in turns, plus any whole number. Two
        orders that it moves in different directions fix s but for those whole numbers. The origin is tried first.
        """
        images = self._counts @ matrix_of(operation)
        moves = self._counts - images
        strength = abs(self._values).mean(axis=0) * moves.any(axis=1)
        strongest = np.argsort(-strength)[:_FIRST_TRIED]
        chosen = [strongest[0]]
        strength = strength * (moves @ (moves[chosen[0], ::-1] * [1, -1]) != 0)
        if strength.max() > self._allowed.max():
            chosen.append(strength.argmax())
        phases = np.angle(self._values[:, self._index.of(images[chosen])] * self._values[:, chosen].conj())
        distinct = abs(np.linalg.det(moves[chosen])) / 2 if len(chosen) == 2 else np.gcd.reduce(moves[chosen[0]])
        wholes = np.indices([min(round(distinct), _MOST_CENTRES)] * len(chosen)).reshape(len(chosen), -1).T
        candidates = (phases / (2 * np.pi) + wholes[:, None]) @ np.linalg.pinv(moves[chosen]).T
        candidates = np.concatenate([np.zeros((1, len(phases), 2)), candidates])
        return candidates[self._keeps(operation, candidates, strongest).any(axis=1)]
