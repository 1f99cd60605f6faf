"""Any cell in plane waves: the Fourier modal method, with a field of normals and the symmetries that the cell has.

`steps` gives the layers' Fourier coefficients, and `normals` the field that makes their products converge. In a
pixel map, `local_fields` do that. `reciprocal` finds the orders that the pattern uses, and `symmetry` its mirror lines
and its centre. `functions` sums the waves to the functions of each sector, `layers` has the equations, and `expansion`
joins all that.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.lattice import HexagonalLattice
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.light import CellLight
from neon_hpc.solvers.modal.plane_waves.broken_symmetry import with_whole_gradient
from neon_hpc.solvers.modal.plane_waves.expansion import WaveBasis, WaveNumbers
from neon_hpc.solvers.modal.plane_waves.field import WavePlaces
from neon_hpc.solvers.modal.plane_waves.reciprocal import Sublattice
from neon_hpc.solvers.modal.plane_waves.steps import EPSILON, SHEARS, patterns_of, steps_of, used_orders
from neon_hpc.solvers.modal.plane_waves.symmetry import (
    ROUNDING,
    CellPattern,
    CellSymmetry,
    lattice_operations,
    mirror_direction,
)
from neon_hpc.solvers.modal.sectors import Expansion
from neon_hpc.solvers.plane_wave_sizes import FILM_SHARE, check_size, radius_of


def in_plane_waves(cell: UnitCell, batch: ProblemBatch, light: CellLight, orders: int, is_lossless: bool) -> Expansion:
    """Expand a cell in the orders within a circle, of which there are about π × `orders`²."""
    radius = radius_of(orders)
    steps = steps_of(cell, batch, light, orders)
    patterned = {place: step for place, step in enumerate(steps) if not step.spectra.is_uniform}
    sublattice = used_orders(cell, batch, [step.spectra for step in patterned.values()], light, radius)
    counts = sublattice.within(radius)
    films_between = max(patterned, default=-1) + 1 - min(patterned, default=0) - len(patterned)
    dense_steps = len(patterned) + FILM_SHARE * films_between
    check_size(cell, len(counts) // 2, dense_steps, is_real=True)  # as with all symmetries, before any work

    differences = sublattice.within(2 * radius)
    patterns = patterns_of(list(patterned.values()), light, sublattice, orders, is_lossless=is_lossless)
    pattern = CellPattern(differences, patterns[:, :, EPSILON].numpy(force=True))
    symmetry, centres = _symmetry(cell, batch, light, sublattice, pattern)
    # Off the normal a half turn does not keep the light, but it still makes the matrices symmetric.
    is_even = symmetry.has_half_turn and not (light.is_normal or patterns.requires_grad)
    symmetry = symmetry._replace(has_half_turn=symmetry.has_half_turn and light.is_normal)

    shifts = light.media.new_tensor(np.exp(-2j * np.pi * centres @ differences.T))
    places = WavePlaces(light, steps, differences @ sublattice.steps, shifts, _axis(symmetry, sublattice, light))
    basis = WaveBasis(counts, differences, places, is_lossless, is_even)
    check_size(cell, len(basis.functions(symmetry)[0].waves), dense_steps, is_real=basis.is_real)

    numbers = _wave_numbers(basis, patterns)
    sectors = basis.sectors(numbers, symmetry)
    layer_places = [step.layer_place for step in steps]
    if not patterns.requires_grad or symmetry == CellSymmetry():
        return Expansion(sectors, layer_places)
    completed = partial(with_whole_gradient, basis=basis, numbers=numbers, symmetry=symmetry, batch=batch)
    return Expansion(sectors, layer_places, completed)


def _axis(symmetry: CellSymmetry, sublattice: Sublattice, light: CellLight) -> Tensor:
    """Give the direction of the mirror line, or else that of x, as x + iy for each member."""
    if symmetry.mirror is None:
        return torch.ones_like(light.media[0])
    return torch.view_as_complex(light.k.new_tensor(mirror_direction(symmetry.mirror, sublattice.vectors)))


def _wave_numbers(basis: WaveBasis, patterns: Tensor) -> WaveNumbers:
    """Refer the patterns and the waves to the centre of symmetry and its axis."""
    places = basis.places
    light = places.light
    sizes, headings = light.headings(places.orders[: len(basis.counts)])
    headings = torch.view_as_complex(headings) * places.axis[:, None].conj()
    if light.is_normal:  # order (0, 0) may have any heading, and takes that of the axis
        headings = torch.cat([torch.ones_like(headings[:, :1]), headings[:, 1:]], dim=1)
    uniform = _by_step([step.uniform_permittivity() for step in places.steps], light.media)
    return WaveNumbers(
        patterns=_turned(patterns, places.axis) * places.shifts.conj()[:, None, None],
        permittivities=uniform.real + 0j if basis.is_lossless else uniform,
        thicknesses=_by_step([step.thickness for step in places.steps], light.k),
        media=light.media,
        sizes=sizes,
        headings=headings,
        light_heading=torch.view_as_complex(light.heading) * places.axis.conj(),
    )


def _symmetry(
    cell: UnitCell, batch: ProblemBatch, light: CellLight, sublattice: Sublattice, pattern: CellPattern
) -> tuple[CellSymmetry, Array]:
    """Find the pattern's symmetry and its centre, with only those mirrors that the light and the gradients allow.

    A gradient in the pattern is no obstacle, thanks to `broken_symmetry`, but one in the waves themselves is.
    """
    if not sublattice.steps.any():
        return CellSymmetry(), np.zeros((batch.size, 2))
    mirrors, quarter_turns = lattice_operations(sublattice.vectors)
    keeps_its_shape = isinstance(cell.lattice, HexagonalLattice) or not isinstance(cell.lattice or cell.period, tuple)
    if not keeps_its_shape and batch.needs_gradient((cell.lattice, cell.period)):
        mirrors = []
    if not light.is_normal:
        across = light.heading.numpy(force=True) @ [[0, 1], [-1, 0]]
        in_plane = (
            m for m in mirrors if abs((mirror_direction(m, sublattice.vectors) * across).sum(1)).max() < ROUNDING
        )
        mirrors = [] if batch.needs_gradient(cell.azimuth) else list(in_plane)
    return pattern.symmetry(mirrors, quarter_turns if light.is_normal and not batch.needs_gradient(cell) else [])


def _turned(patterns: Tensor, axis: Tensor) -> Tensor:
    """Measure the angle of each shear from an axis, which is given as x + iy for each member."""
    parts = list(patterns.unbind(2))
    doubled = axis[:, None, None] ** 2
    for place in (place for place in SHEARS if place < len(parts)):
        cosine, sine = parts[place : place + 2]
        parts[place] = cosine * doubled.real + sine * doubled.imag
        parts[place + 1] = sine * doubled.real - cosine * doubled.imag
    return torch.stack(parts, dim=2)


def _by_step(values: list[Tensor], like: Tensor) -> Tensor:
    """Stack a number of each step, of which there may be none, as [member, step]."""
    return torch.stack(values, dim=1) if values else like.new_zeros(like.shape[-1], 0)
