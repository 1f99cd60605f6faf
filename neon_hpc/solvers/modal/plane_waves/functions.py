"""The functions of one sector, as sums of a few plane waves, and the matrices that multiply them by a pattern.

Each order has two waves, with E along its heading (p) and across it (s). A mirror or a half turn takes each wave to
another, with a sign. Summing a wave's images, with the signs that the incident light gets, gives a function of that
light's sector. So each operation halves the number of functions.

At normal incidence the orders G and −G are each other's conjugates. Their sum and difference are then taken in their
place, like a cosine and a sine. That makes every matrix symmetric, and real if nothing absorbs.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.solvers.modal.plane_waves.reciprocal import OrderIndex
from neon_hpc.solvers.modal.plane_waves.symmetry import CellSymmetry, matrix_of

P = 0
S = 1


class SectorFunctions(NamedTuple):
    """The orthonormal functions of a sector. The wave 2i + P is the p wave of order i, and 2i + S its s wave.

    They are made in two steps: the *sums* over a wave's images, and then combinations of each sum with its conjugate.
    Those of p waves come first.

    Attributes:
        waves: The images of each sum's first wave, as [sum, operation].
        weights: Their weights in the sum, likewise. A wave that is its own image appears more than once.
        first_weights: The whole weight of each sum's first wave, as [sum].
        partners: The place of each sum's conjugate, or None off the normal.
        mixing: The weights of each sum, and of its partner, in the function at its place, as [2, sum].
        p_count: The number of functions of p waves.
        amplitudes: Each function's amplitude of each wave, for each copy of the sector, as sparse [wave, function].
    """

    waves: Array
    weights: Array
    first_weights: Array
    partners: Array | None
    mixing: Array
    p_count: int
    amplitudes: list[sparse.csr_array]


def sector_functions(counts: Array, symmetry: CellSymmetry, is_normal: bool) -> list[SectorFunctions]:
    """Give the functions of the sectors that light reaches. `counts` are the orders, of which the first is (0, 0)."""
    return _sector_functions(counts.tobytes(), symmetry, is_normal)


@lru_cache(32)
def _sector_functions(packed_counts: bytes, symmetry: CellSymmetry, is_normal: bool) -> list[SectorFunctions]:
    counts = np.frombuffer(packed_counts, int).reshape(-1, 2)
    index = OrderIndex(counts)
    operations = symmetry.operations()
    images = np.stack([_wave_images(counts, index, matrix) for matrix, _, _ in operations], axis=1)
    # A mirror turns an s wave round. Order (0, 0) is its own image, with its waves along and across the mirror.
    signs = np.tile([[1] * len(operations), [along * across for _, along, across in operations]], (len(counts), 1))
    signs[:2] = np.array([[along, across] for _, along, across in operations]).T

    conjugates = _wave_images(counts, index, -np.eye(2, dtype=int)) if is_normal else None
    incident_signs = signs[:2] if symmetry.mirror and not symmetry.quarter_turn else signs[:1]
    sectors = [_functions(images, signs * incident, conjugates) for incident in incident_signs]
    if symmetry.quarter_turn:
        turned = _wave_images(counts, index, matrix_of(symmetry.quarter_turn))
        turned[:2] = S, P
        sectors[0].amplitudes.append(sectors[0].amplitudes[0][np.argsort(turned)])
    return sectors


def _wave_images(counts: Array, index: OrderIndex, matrix: Array) -> Array:
    return (2 * index.of(counts @ matrix)[:, None] + [P, S]).ravel()


def _functions(images: Array, signs: Array, conjugates: Array | None) -> SectorFunctions:
    """Sum the images of waves with these signs, both as [wave, operation]."""
    every_wave = np.arange(len(images))
    in_place = (signs * (images == every_wave[:, None])).sum(axis=1)  # zero if a wave cancels its own image
    firsts = np.flatnonzero((images.min(axis=1) == every_wave) & (in_place > 0))
    firsts = firsts[np.argsort(firsts % 2, kind="stable")]
    waves = images[firsts]
    weights = signs[firsts] / np.sqrt(images.shape[1] * in_place[firsts, None])
    places = np.arange(len(firsts))
    shape = (len(images), len(firsts))
    sums = sparse.csr_array((weights.ravel(), (waves.ravel(), places.repeat(waves.shape[1]))), shape=shape)
    first_weights = weights[:, 0] * in_place[firsts]
    p_count = int((firsts % 2 == P).sum())
    if conjugates is None:
        return SectorFunctions(waves, weights, first_weights, None, np.ones((2, len(firsts))), p_count, [sums])

    overlaps = sparse.csr_array(sums[conjugates].T @ sums)  # each sum's conjugate is one other sum, or minus that
    partners = overlaps.indices
    sign = overlaps.data.round()
    half = math.sqrt(0.5)
    mixing = np.select(
        [partners > places, partners < places],
        [half * np.array([sign**2, sign]), 1j * half * np.array([sign**2, -sign])],
        default=np.array([np.sqrt(sign + 0j), 0 * sign]),
    )
    amplitudes = sparse.csr_array(sums * mixing[0] + sums[:, partners] * mixing[1])
    return SectorFunctions(waves, weights, first_weights, partners, mixing, p_count, [amplitudes])


class Multiplier:
    """Makes the matrices that multiply a sector's functions by patterns that have the sector's symmetry.

    Such a product lies in the sector again. So its coefficient of a sum can be read off that sum's first wave alone.
    In a real matrix, a sum and its conjugate have conjugate coefficients, so only the first of the two is read.

    Args:
        functions: The sector's functions.
        counts: The orders.
        differences: Finds the difference of two orders among a pattern's coefficients.
        directions: That of E in each wave, as x + iy with x along the mirror line, as [member, wave].
        is_real: Whether the matrices are known to be real.
    """

    def __init__(
        self, functions: SectorFunctions, counts: Array, differences: OrderIndex, directions: Tensor, is_real: bool
    ) -> None:
        self._functions = functions
        self._is_real = is_real
        self._device = directions.device
        self._rows = rows = np.arange(len(functions.waves))
        if is_real and functions.partners is not None:
            self._rows = rows = rows[functions.partners >= rows]
        orders = counts[functions.waves // 2]
        self._places = self._tensor(differences.of(orders[rows, :1] - orders.swapaxes(0, 1)[:, None]))

        # The waves of every order but (0, 0) carry a factor i, which makes those of G and −G conjugates.
        phases = np.where((functions.waves < 2) & (functions.partners is not None), 1, 1j)
        self._weights = self._tensor(functions.weights.T[:, None] / functions.first_weights[rows, None])
        self._vector_weights = self._weights * self._tensor(phases.T[:, None] / phases[rows, :1])
        self._directions = directions[:, self._tensor(functions.waves.T.copy())]  # [member, operation, sum]
        self._row_directions = self._directions[:, :1, self._tensor(rows)]

    def by_scalars(self, coefficients: Tensor) -> Tensor:
        """Give the matrices of scalar patterns, from their coefficients as [member, pattern, difference]."""
        cosines = torch.view_as_real(self._row_directions) @ torch.view_as_real(self._directions).mT
        return self._matrix(coefficients[..., self._places] * (cosines * self._vector_weights)[:, None])

    def by_shear(self, cosine: Tensor, sine: Tensor) -> Tensor:
        """Give the matrix of the tensor [[c, s], [s, −c]], from the coefficients of c and s as [member, difference]."""
        doubled = self._row_directions[..., None] * self._directions[:, :, None]
        entries = cosine[:, self._places] * doubled.real + sine[:, self._places] * doubled.imag
        return self._matrix(entries * self._vector_weights)

    def by_turn(self, coefficients: Tensor) -> Tensor:
        """Give the matrix of the tensor [[0, −t], [t, 0]], from the coefficients of t as [member, difference]."""
        sines = torch.view_as_real(self._row_directions) @ torch.view_as_real(1j * self._directions).mT
        return self._matrix(coefficients[:, self._places] * (sines * self._vector_weights))

    def for_ez(self, coefficients: Tensor, first: int) -> Tensor:
        """Give the matrix of a scalar pattern for Ez, whose functions are those of the p waves from the `first` on."""
        part = slice(first, self._functions.p_count)
        rows = slice(*np.searchsorted(self._rows, [part.start, part.stop]).tolist())
        return self._matrix(coefficients[:, self._places[:, rows, part]] * self._weights[:, rows, part], part)

    def _matrix(self, entries: Tensor, part: slice = slice(0, None)) -> Tensor:
        """Finish a matrix from what each image in a column adds to a row's first wave, [..., image, row, column]."""
        matrix = entries.sum(dim=-3)
        if self._functions.partners is None:
            return matrix.real.contiguous() if self._is_real else matrix
        partners = self._functions.partners[part] - part.start
        itself, partner = mixing = self._functions.mixing[:, part]
        matrix = matrix * self._tensor(itself) + matrix[..., self._tensor(partners)] * self._tensor(partner)
        if not self._is_real:
            of_itself, of_partner = self._tensor(mixing.conj()[..., None])
            return matrix * of_itself + matrix[..., self._tensor(partners), :] * of_partner
        places = np.arange(len(partners))
        read = np.unique(np.minimum(places, partners), return_inverse=True)[1]
        weights = np.where(partners < places, partner, itself).conj() * np.where(partners == places, 1, 2)
        return (matrix[..., self._tensor(read), :] * self._tensor(weights[:, None])).real.contiguous()

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self._device)
