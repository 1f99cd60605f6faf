"""The power that reaches the far field of an open problem, past layers and half-spaces that absorb."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.helmholtz.background import Layers
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.quadrature import gauss

# A material counts as clear up to this Im ε / |ε|, which is k = 1e-4 n. Glass and water, as measured, lie below it.
CLEAR = 2e-4
# Every layer is given this Im ε / |ε| at least, so that no resonance is too narrow for double precision.
LEAST_LOSS = 1e-12
NARROWEST_PANEL = 1e-13  # in radians
POINTS_AT_ONCE = 2000


@dataclass(frozen=True)
class _Sheet:
    """Currents as [y, x], on a grid within one layer."""

    x: Array
    y: Array
    currents: Array


def absorbs(epsilon: Array | complex) -> bool:
    """Whether any of these materials is not clear."""
    values = np.asarray(epsilon)
    return bool((values.imag > CLEAR * abs(values)).any())


def far_field_power(scene: Scene, x: Array, y: Array, currents: Array) -> float:
    """What currents at these points, in the bare background, send into the half-spaces that are clear.

    By reciprocity, the wave that leaves at the angle θ is the currents' overlap with the wave ψ that comes in there.
    With a the equation's stiffness in that half-space, the power is ∫ |Σ currents ψ|² dθ / (8π k a).
    """
    power = 0.0
    for from_above in (False, True):
        layers = Layers(scene, from_above=from_above, least_loss=LEAST_LOSS)
        epsilon = layers.permittivities[0]
        if epsilon.real <= 0 or absorbs(epsilon) or not len(currents):
            continue
        wavenumber = scene.k * math.sqrt(epsilon.real)
        sheets = _gathered(layers, wavenumber, x, y, currents)
        angles, weights = _directions(layers, wavenumber, math.hypot(np.ptp(x), np.ptp(y)))
        for first in range(0, len(angles), POINTS_AT_ONCE):
            some = slice(first, first + POINTS_AT_ONCE)
            kx = wavenumber * np.sin(angles[some])
            overlaps = sum(
                ((layers.profiles(kx, sheet.y) @ sheet.currents) * np.exp(1j * np.outer(kx, sheet.x))).sum(axis=1)
                for sheet in sheets
            )
            power += weights[some] @ np.abs(overlaps) ** 2 / (8 * math.pi * scene.k * scene.stiffness(epsilon).real)
    return float(power)


def _directions(layers: Layers, wavenumber: float, size: float) -> tuple[Array, Array]:
    """Angles and weights for the integral, over currents of this size.

    A leaky mode may send all its power within 1e-9 of one angle. It shows from afar as a zero of the layers'
    determinant, so panels are halved until that is smooth on each.
    """
    phase = wavenumber * size + layers.optical_thickness
    edges = np.linspace(-math.pi / 2, math.pi / 2, 2 * math.ceil(phase + 16) + 1)
    starts, widths = edges[:-1], np.diff(edges)
    points, weights = gauss(8)
    all_angles, all_weights = [], []
    while len(starts):
        angles = starts[:, None] + widths[:, None] * points
        values = layers.determinant(wavenumber * np.sin(angles.ravel())).reshape(angles.shape)
        is_smooth = (abs(values - values[:, :1]).max(axis=1) <= abs(values).min(axis=1)) | (widths < NARROWEST_PANEL)
        all_angles.append(angles[is_smooth].ravel())
        all_weights.append(np.outer(widths[is_smooth], weights).ravel())
        starts, widths = starts[~is_smooth], widths[~is_smooth] / 2
        starts, widths = np.r_[starts, starts + widths], np.r_[widths, widths]
    return np.concatenate(all_angles), np.concatenate(all_weights)


def _gathered(layers: Layers, wavenumber: float, x: Array, y: Array, currents: Array) -> list[_Sheet]:
    """The currents of each layer on a small grid, on which they overlap any of these waves as they did before."""
    sheets, layer_of = [], layers.layer_at(y)
    for layer in np.unique(layer_of):
        inside = layer_of == layer
        across = math.hypot(wavenumber, layers.scene.k * math.sqrt(abs(layers.permittivities[layer])))
        grid_x, from_x = _interpolation(x[inside], wavenumber)
        grid_y, from_y = _interpolation(y[inside], across)
        on_grid = from_y.T @ (sparse.diags_array(currents[inside]) @ from_x)
        sheets.append(_Sheet(grid_x, grid_y, on_grid.toarray()))
    return sheets


def _interpolation(places: Array, wavenumber: float) -> tuple[Array, sparse.csr_array]:
    """A grid, and the matrix that gives a wave at `places` from its values there. It has 14 points to a wavelength."""
    distinct, which = np.unique(places, return_inverse=True)
    rows = np.arange(len(places))
    nodes = gauss(14)[0]
    pieces = math.ceil(np.ptp(places) * wavenumber / (2 * math.pi) + 1e-9)
    if len(distinct) <= pieces * len(nodes):
        return distinct, sparse.csr_array((np.ones(len(places)), (rows, which)))
    step = np.ptp(places) / pieces
    piece = np.minimum((places - distinct[0]) // step, pieces - 1).astype(int)
    fraction = (places - distinct[0]) / step - piece
    lagrange = np.vander(fraction - 0.5, len(nodes)) @ np.linalg.inv(np.vander(nodes - 0.5))
    columns = piece[:, None] * len(nodes) + np.arange(len(nodes))
    grid = distinct[0] + step * (np.arange(pieces)[:, None] + nodes).ravel()
    return grid, sparse.csr_array(
        (lagrange.ravel(), (np.repeat(rows, len(nodes)), columns.ravel())), (len(rows), len(grid))
    )
