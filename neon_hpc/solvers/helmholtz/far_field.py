"""The power that reaches the far field of an open problem, past layers and half-spaces that absorb.

Let loads f_j at points r_j radiate in the bare background. Take a clear half-space with the stiffness a and the
wavenumber κ, and put a unit load at the great distance R in the direction θ. Its field is i H₀(κr) / 4a, which
arrives as a plane wave of amplitude √(2 / πκR) / 4a. Let ψ be what the layers make of such a wave of amplitude 1. By
reciprocity, the loads' field out there has

    |u| = √(2 / πκR) |Σ f_j ψ(r_j)| / 4a.

It carries a κ |u|² R / k for each radian, so the power into that half-space is ∫ |Σ f_j ψ(r_j)|² dθ / (8π k a).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.background import Layers
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.linear import Ranks
from neon_hpc.solvers.quadrature import gauss

# A material counts as clear up to this Im ε / |ε|, which is k = 1e-4 n. Glass and water, as measured, lie below it.
CLEAR = 2e-4
# Every layer is given this Im ε / |ε| at least, so that no resonance is too narrow for double precision.
LEAST_LOSS = 1e-12
NARROWEST_PANEL = 1e-13  # in radians
ANGLES_PER_PANEL = 8
ANGLES_AT_ONCE = 2000
GRID_POINTS_PER_WAVELENGTH = 14


@dataclass(frozen=True)
class _CurrentSheet:
    """Currents as [y, x], on a grid within one layer."""

    x: Array
    y: Array
    currents: Array

    def overlap(self, layers: Layers, kx: Array) -> Array:
        """Give Σ f ψ for each incoming wave."""
        by_column = layers.profiles(kx, self.y) @ self.currents
        return np.asarray((by_column * np.exp(1j * np.outer(kx, self.x))).sum(axis=1))


class _Spread(NamedTuple):
    """How the places of all ranks lie along an axis."""

    low: float
    length: float

    @classmethod
    def of(cls, places: Array, ranks: Ranks) -> "_Spread":
        ends = ranks.join(np.array([places.min(), places.max()]) if len(places) else places)
        return cls(ends.min(), np.ptp(ends))


def absorbs(epsilon: Array | complex) -> bool:
    """Tell whether any of these permittivities has too much loss to count as clear."""
    values = np.asarray(epsilon)
    return bool((values.imag > CLEAR * abs(values)).any())


def far_field_power(scene: Scene, x: Array, y: Array, currents: Array, ranks: Ranks) -> float:
    """Give the power that currents in the bare background send into those half-spaces that are clear.

    Args:
        scene: Gives the layers and the half-spaces.
        x: The x of each point, in µm.
        y: The y of each point, in µm.
        currents: The load f at each point.
        ranks: The ranks, each of which has some of the points. All must make this call.
    """
    if not ranks.total(len(currents)):
        return 0.0
    size = math.hypot(_Spread.of(x, ranks).length, _Spread.of(y, ranks).length)
    power = 0.0
    for from_above in (False, True):
        layers = Layers(scene, from_above=from_above, least_loss=LEAST_LOSS)
        epsilon = layers.permittivities[0]
        if epsilon.real <= 0 or absorbs(epsilon):
            continue
        wavenumber = scene.k * math.sqrt(epsilon.real)
        normalisation = 8 * math.pi * scene.k * scene.stiffness(epsilon).real
        sheets = _gather_on_sheets(layers, wavenumber, x, y, currents, ranks)
        angles, weights = ranks.of_first(_directions(layers, wavenumber, size))
        for first in range(0, len(angles), ANGLES_AT_ONCE):
            batch = slice(first, first + ANGLES_AT_ONCE)
            kx = wavenumber * np.sin(angles[batch])
            overlaps = ranks.sum(sum((sheet.overlap(layers, kx) for sheet in sheets), np.zeros(len(kx), complex)))
            power += weights[batch] @ np.abs(overlaps) ** 2 / normalisation
    return float(power)


def _directions(layers: Layers, wavenumber: float, size: float) -> tuple[Array, Array]:
    """Give the angles θ and the weights of the integral, for currents that span `size` µm.

    A leaky mode may send all its power within 1e-9 of one angle. It shows from afar as a zero of the layers'
    determinant, so panels of angles are halved until that is smooth on each.
    """
    largest_phase = wavenumber * size + layers.optical_thickness
    edges = np.linspace(-math.pi / 2, math.pi / 2, 2 * math.ceil(largest_phase + 16) + 1)
    starts = edges[:-1]
    widths = np.diff(edges)
    points, weights = gauss(ANGLES_PER_PANEL)
    all_angles = []
    all_weights = []
    while len(starts):
        angles = starts[:, None] + widths[:, None] * points
        determinants = layers.determinant(wavenumber * np.sin(angles.ravel())).reshape(angles.shape)
        variation = abs(determinants - determinants[:, :1]).max(axis=1)
        is_smooth = (variation <= abs(determinants).min(axis=1)) | (widths < NARROWEST_PANEL)
        all_angles.append(angles[is_smooth].ravel())
        all_weights.append(np.outer(widths[is_smooth], weights).ravel())
        rough_starts = starts[~is_smooth]
        halves = widths[~is_smooth] / 2
        starts = np.r_[rough_starts, rough_starts + halves]
        widths = np.r_[halves, halves]
    return np.concatenate(all_angles), np.concatenate(all_weights)


def _gather_on_sheets(
    layers: Layers, wavenumber: float, x: Array, y: Array, currents: Array, ranks: Ranks
) -> list[_CurrentSheet]:
    """Move the currents of each layer onto a small grid, on which they overlap any incoming wave as they did before.

    Within a layer ψ is smooth, so ψ(r_j) = Σ_g L_jg ψ(r_g) by interpolation, and the grid's currents are Lᵀ f.
    """
    sheets = []
    layer_of_point = layers.layer_at(y)
    for layer in np.unique(ranks.join(np.unique(layer_of_point))):
        inside = layer_of_point == layer
        largest_ky = math.hypot(wavenumber, layers.scene.k * math.sqrt(abs(layers.permittivities[layer])))
        grid_x, from_grid_x = _interpolation(x[inside], wavenumber, ranks)
        grid_y, from_grid_y = _interpolation(y[inside], largest_ky, ranks)
        if inside.any():
            on_grid = from_grid_y.T @ (sparse.diags_array(currents[inside]) @ from_grid_x)
            sheets.append(_CurrentSheet(grid_x, grid_y, on_grid.toarray()))
    return sheets


def _interpolation(places: Array, wavenumber: float, ranks: Ranks) -> tuple[Array, sparse.csr_array]:
    """Give a grid along one axis, and the matrix [place, grid point] from a wave's values on it to those at `places`.

    The grid is of pieces no longer than a wavelength, each with a polynomial through its Gauss points. If the places
    themselves are no more than that, they are the grid. Each rank takes the part of one common grid that it needs, so
    that the answer does not depend on their number.
    """
    distinct, which = np.unique(places, return_inverse=True)
    rows = np.arange(len(places))
    count = GRID_POINTS_PER_WAVELENGTH
    low, length = _Spread.of(distinct, ranks)
    piece_count = math.ceil(length * wavenumber / (2 * math.pi) + 1e-9)
    grid_size = piece_count * count
    are_few = len(np.unique(ranks.join(distinct[: grid_size + 1]))) <= grid_size
    if are_few or not len(places):
        return distinct, sparse.csr_array((np.ones(len(places)), (rows, which)), (len(rows), len(distinct)))

    nodes = gauss(count)[0]
    piece_length = length / piece_count
    piece = np.minimum((places - low) // piece_length, piece_count - 1).astype(int)
    grid = low + piece_length * (np.arange(piece.min(), piece.max() + 1)[:, None] + nodes).ravel()
    fraction = (places - low) / piece_length - piece
    lagrange = np.vander(fraction - 0.5, count) @ np.linalg.inv(np.vander(nodes - 0.5))
    columns = (piece - piece.min())[:, None] * count + np.arange(count)
    return grid, sparse.csr_array((lagrange.ravel(), (np.repeat(rows, count), columns.ravel())), (len(rows), len(grid)))
