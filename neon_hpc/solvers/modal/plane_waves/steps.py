"""A cell's layers as steps that do not change along z, each with the Fourier coefficients of its pattern."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import SolveError
from neon_hpc.problems.shapes import Pixels, Rectangle, Shape
from neon_hpc.problems.unit_cell import Layer, UnitCell
from neon_hpc.solvers.estimates import aim_of
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.light import CellLight
from neon_hpc.solvers.modal.plane_waves.local_fields import NO_GRID, MapGrid
from neon_hpc.solvers.modal.plane_waves.normals import REACH, normal_field
from neon_hpc.solvers.modal.plane_waves.reciprocal import Sublattice
from neon_hpc.solvers.modal.plane_waves.symmetry import CellPattern
from neon_hpc.solvers.modal.spectra import LayerSpectra
from neon_hpc.solvers.modal.spectra.maps import logarithm
from neon_hpc.solvers.plane_wave_sizes import radius_of, step_count

# The places of a step's patterns: ε, 1/ε, and the cos 2θ and sin 2θ of its normals.
EPSILON = 0
INVERSE = 1
COSINE = 2
SINE = 3
# A step with a `MapGrid` goes on with that grid's patterns.
ENERGY = slice(4, 7)
LOCAL_FIELD = slice(7, 11)
# The places of the c of each shear, whose s follows it, and of the patterns that a mirror along x turns round.
SHEARS = (COSINE, 5, 8)
ODD_PATTERNS = (SINE, 6, 9, 10)

_ALL_ORDERS = np.eye(2, dtype=int)
# Whether a pattern repeats within its cell is judged from the orders within this radius at most.
_PROBED_RADIUS = 40.4
_FIRST_PROBED_RADIUS = 6.4
# So much of a contrast may stay unresolved, as for a few small particles.
_FAINT_CONTRAST = 0.05
# On published metagratings, the corners of the pixels moved amplitudes by up to this times their `_roughness`.
_ERROR_PER_ROUGHNESS = 0.3
# Normals follow those corners from this fineness on, as a share of the pixels across the cell.
_FINENESS_FOR_CORNERS = 0.27
_MOST_RESOLVED_PIXELS = 40


class LayerStep(NamedTuple):
    """A layer, or a slice of one with sloped walls, at the height of its middle.

    Attributes:
        layer_place: The place of its layer in the cell.
        thickness: In units of 1/k, as [member].
        spectra: Its pattern.
        grid: That on which its local fields are found, if it is a pixel map that has one.
    """

    layer_place: int
    thickness: Tensor
    spectra: LayerSpectra
    grid: MapGrid | None

    def uniform_permittivity(self) -> Tensor:
        """Give the permittivity of a uniform step as [member], or 1 if it is patterned."""
        if not self.spectra.is_uniform:
            return torch.ones_like(self.thickness) + 0j
        return self.spectra.coefficients(torch.zeros(1, 2, dtype=torch.int64)).epsilon[:, 0]


def steps_of(cell: UnitCell, batch: ProblemBatch, light: CellLight, orders: int) -> list[LayerStep]:
    """Cut the layers that have sloped walls into steps, which are the more the more `orders` there are."""
    steps = []
    for place, layer in enumerate(cell.layers):
        count = step_count(layer, orders)
        thickness = light.k * batch.real(layer.thickness) / count
        grid = MapGrid(layer, cell.lattice_vectors(), batch)
        for step in range(count):
            spectra = LayerSpectra(layer, cell.lattice_vectors(), batch, (step + 0.5) / count)
            steps.append(LayerStep(place, thickness, spectra, grid if grid.exists else None))
    return steps


def used_orders(
    cell: UnitCell, batch: ProblemBatch, patterned: list[LayerSpectra], light: CellLight, radius: float
) -> Sublattice:
    """Give the orders into which the patterned steps send light, or could after any change that has a gradient."""
    reciprocal = light.reciprocal.numpy(force=True)
    if not patterned:
        return Sublattice.spanned_by(0 * _ALL_ORDERS, reciprocal)
    whole = Sublattice.spanned_by(_ALL_ORDERS, reciprocal)
    may_change = batch.needs_gradient((cell.layers, cell.period, cell.lattice))
    headings = {_stripe_heading(shape) for layer in cell.layers for shape in layer.shapes}
    if may_change and (None in headings or len(headings) > 1):
        return whole

    numbers = whole.within(min(2 * radius, _PROBED_RADIUS)) @ whole.steps
    coefficients = [step.coefficients(torch.as_tensor(numbers)).epsilon.numpy(force=True) for step in patterned]
    supports = [CellPattern(numbers, epsilon[:, None]).support() for epsilon in coefficients]
    used = np.concatenate(supports)
    if not may_change:
        return Sublattice.spanned_by(used, reciprocal)
    # Stripes stay stripes, but may lose a shorter period. Those with no contrast yet could lie either way.
    directions = used // np.gcd.reduce(used, axis=1, keepdims=True).clip(1)
    return Sublattice.spanned_by(directions, reciprocal) if all(map(np.any, supports)) else whole


def _stripe_heading(shape: Shape) -> tuple[str, float] | None:
    """Tell stripes that run different ways apart, and give None for any other shape."""
    if isinstance(shape, Pixels) and shape.x is None and 1 in shape.shades().shape[-2:]:
        return "pixels", shape.shades().shape[-1] == 1
    if isinstance(shape, Rectangle) and (shape.x is None or shape.y is None) and not isinstance(shape.rotation, Tensor):
        return "x" if shape.x is None else "y", shape.rotation
    return None


def fineness_of(cell: UnitCell, batch: ProblemBatch) -> Array:
    """Give, for each member, the radius of the orders that hold half of the contrast of its finest layer.

    The mean of ε × 1/ε is 1. So by Parseval's theorem, the products of their coefficients over all orders but (0, 0)
    add up to 1 less the product of their means.

    Raises:
        SolveError: A pattern is far too fine for any basis that can be afforded.
    """
    reciprocal = batch.once(CellLight, lambda: CellLight(cell, batch)).reciprocal.numpy(force=True)
    whole = Sublattice.spanned_by(_ALL_ORDERS, reciprocal)
    fineness = np.zeros(batch.size)
    for layer in (layer for layer in cell.layers if layer.shapes):
        spectra = LayerSpectra(layer, cell.lattice_vectors(), batch)
        for radius in (_FIRST_PROBED_RADIUS, _PROBED_RADIUS):
            counts = whole.within(radius)
            numbers = torch.as_tensor(counts @ whole.steps)
            products = spectra.coefficients(numbers).epsilon * spectra.coefficients(-numbers).inverse
            missing = (1 - products.cumsum(dim=1)).abs().numpy(force=True)
            is_held = missing <= np.maximum(missing[:, :1] / 2, _FAINT_CONTRAST)
            if is_held.any(axis=1).all():
                break
        else:
            raise SolveError("A layer's pattern is too fine for its cell. Take a smaller cell, or set 'orders'.")
        radii = np.linalg.norm(counts[is_held.argmax(axis=1), None] @ whole.vectors, axis=-1)[:, 0]
        fineness = np.max([fineness, radii, _fineness_of_corners(cell, layer, batch)], axis=0)
    return fineness


def _fineness_of_corners(cell: UnitCell, layer: Layer, batch: ProblemBatch) -> Array:
    """Give the fineness of those of a layer's maps whose corners matter, and are left to the plane waves to resolve."""
    lacks_grid = MapGrid(layer, cell.lattice_vectors(), batch).fillers[:, 0] == NO_GRID
    (ax, ay), (bx, by) = cell.lattice_vectors()
    pixels_across = np.zeros(batch.size)
    for shape in (shape for shape in layer.shapes if isinstance(shape, Pixels)):
        epsilon = batch.pixel_map(shape)
        share = batch.real(1 / epsilon[0].numel())  # of the cell, for one pixel
        if shape.x and shape.y:
            share = share * batch.real((shape.x[1] - shape.x[0]) * (shape.y[1] - shape.y[0]) / abs(ax * by - ay * bx))
        error = _ERROR_PER_ROUGHNESS * _roughness(epsilon, share).numpy(force=True)
        matters = lacks_grid & (error > (aim_of(cell) or np.inf))
        pixels_across = np.maximum(pixels_across, matters * share.rsqrt().numpy(force=True))
    if pixels_across.max() > _MOST_RESOLVED_PIXELS:
        raise SolveError(
            "The corners of a pixel map are too fine for the modal method, unless it is a dielectric, the only shape "
            "in its layer, and along the lattice. Paint the other shapes into the map, use 'method: fem', or set "
            "'orders' to solve it with smoothed walls."
        )
    return _FINENESS_FOR_CORNERS * pixels_across


def _roughness(epsilon: Tensor, share: Tensor) -> Tensor:
    """Give the share of the cell that lies at the corners of a map's outlines, times their contrast."""
    return logarithm(epsilon).diff(dim=1).diff(dim=2).abs().square().sum(dim=(1, 2)) * share


def patterns_of(
    steps: list[LayerStep], light: CellLight, sublattice: Sublattice, orders: int, *, is_lossless: bool
) -> Tensor:
    """Give the steps' patterns as [member, step, pattern, order], for the orders within twice the basis's radius."""
    radius = radius_of(orders)
    differences = sublattice.within(2 * radius) @ sublattice.steps
    count = LOCAL_FIELD.stop if any(step.grid for step in steps) else ENERGY.start
    patterns = light.media.new_zeros(len(light.k), len(steps), count, len(differences))
    for place, step in enumerate(steps):
        patterns[:, place, : ENERGY.start] = _materials_and_normals(step.spectra, light, sublattice, radius)
        if step.grid:
            patterns[:, place, ENERGY.start :] = step.grid.patterns(orders, differences, is_lossless=is_lossless)
    return patterns


def _materials_and_normals(spectra: LayerSpectra, light: CellLight, sublattice: Sublattice, radius: float) -> Tensor:
    counts = sublattice.within(REACH * radius)
    differences = sublattice.within(2 * radius)  # with which `counts` begins
    numbers = counts @ sublattice.steps
    coefficients = spectra.coefficients(torch.as_tensor(numbers))
    squared_sizes = (light.k.new_tensor(numbers[1:]) @ light.reciprocal).square().sum(dim=-1)
    distances = (squared_sizes / torch.linalg.det(light.reciprocal).abs()[:, None]).sqrt() / radius
    normals = normal_field(coefficients.edges, counts, torch.nn.functional.pad(distances, (1, 0)), differences)
    materials = torch.stack([coefficients.epsilon, coefficients.inverse], dim=1)[..., : len(differences)]
    return torch.cat([materials, normals], dim=1)
