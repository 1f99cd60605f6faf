"""One solve of a periodic cell, in any basis: the loss that can be left out, the outputs, and their check."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.materials import Material
from neon_hpc.problems.materials_used import materials_of
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.cell_orders import REFLECTED, named_outputs
from neon_hpc.solvers.faces import phases_to_planes
from neon_hpc.solvers.guarantees import check_power
from neon_hpc.solvers.modal.batch import BatchOutputs, ProblemBatch
from neon_hpc.solvers.modal.by_order import updated
from neon_hpc.solvers.modal.light import CellLight
from neon_hpc.solvers.modal.plane_waves.local_fields import MapGrid
from neon_hpc.solvers.modal.sectors import Expansion, LitSector, Response, lit, response_of
from neon_hpc.solvers.modal.spectra.maps import seams

# Expands (cell, batch, light, orders, is_lossless). If the last is set, the layers' permittivities count as real.
Basis = Callable[[UnitCell, ProblemBatch, CellLight, int, bool], Expansion]


class SolvedCell(NamedTuple):
    """The fields on the faces of a batch of cells, and what leaves them."""

    light: CellLight
    sectors: Sequence[LitSector]
    layer_places: Sequence[int]
    response: Response


def solve_cell(cell: UnitCell, batch: ProblemBatch, basis: Basis, orders: int, negligible_loss: float) -> BatchOutputs:
    """Solve a cell once.

    Args:
        cell: The cell.
        batch: Its members.
        basis: What the field is expanded in.
        orders: The number of functions from the cell's centre to its wall.
        negligible_loss: Loss is left out, to stay in real arithmetic, if the amplitude that it takes in one pass,
            times the intensity that builds up on the faces, is below this.

    Raises:
        SolveError: The answer does not conserve power.
    """
    losses = batch.once(layer_losses, lambda: layer_losses(cell, batch))
    loss = losses.sum(axis=1)
    keeps_loss = loss.max() > negligible_loss or _needs_gradient_of_loss(cell, batch)
    solved = solve_faces(cell, batch, basis, orders, is_lossless=not keeps_loss)
    if keeps_loss or not loss.any():
        return _outputs(cell, batch, solved, losses > 0)

    intensity = solved.response.intensity.amax(dim=(1, 2)).numpy(force=True)
    is_resonant = loss * intensity > negligible_loss  # a resonance magnifies the loss
    if is_resonant.all() or (is_resonant.any() and not batch.is_independent):
        return solve_cell(cell, batch, basis, orders, negligible_loss=0.0)
    outputs = _outputs(cell, batch, solved, np.zeros(losses.shape, bool))
    if not is_resonant.any():
        return outputs
    places = torch.as_tensor(np.flatnonzero(is_resonant), device=batch.device)
    with_loss = solve_cell(*batch.part(cell, places), basis, orders, negligible_loss=0.0)
    return updated(outputs, places, with_loss)


def solve_faces(cell: UnitCell, batch: ProblemBatch, basis: Basis, orders: int, *, is_lossless: bool) -> SolvedCell:
    """Expand a cell, and solve each of its sectors."""
    light = batch.once(CellLight, lambda: CellLight(cell, batch))
    expansion = basis(cell, batch, light, orders, is_lossless)
    sectors = [lit(sector, batch) for sector in expansion.sectors]
    response = response_of(sectors, batch.size)
    if expansion.completed:
        response = expansion.completed(response)
    return SolvedCell(light, sectors, expansion.layer_places, response)


def cell_choices(cell: UnitCell, batch: ProblemBatch, negligible_loss: float) -> list[Hashable]:
    """Give, for each member, what a solve in plane waves chooses once for a whole batch.

    That is whether loss is left out, how many orders the outputs show, the shape of the lattice, which walls slope, and
    the grids and the seams of pixel maps.
    """
    light = CellLight(cell, batch)
    lattice = light.lattice.numpy(force=True)
    shapes = (lattice @ lattice.mT / abs(np.linalg.det(lattice))[:, None, None]).reshape(-1, 4).round(9)
    slopes = [getattr(shape, "sidewall_angle", 0) for layer in cell.layers for shape in layer.shapes]
    is_sloped = [batch.real(slope).numpy(force=True) != 0 for slope in slopes if isinstance(slope, Tensor)]
    is_lossless = layer_losses(cell, batch).sum(axis=1) <= negligible_loss
    grids = [MapGrid(layer, cell.lattice_vectors(), batch).fillers for layer in cell.layers if layer.shapes]
    choices = [is_lossless, light.highest, shapes, *is_sloped, *grids, *_seams_of_maps(cell, batch, lattice)]
    return [tuple(row) for row in np.column_stack(choices).tolist()]


def _seams_of_maps(cell: UnitCell, batch: ProblemBatch, lattice: Array) -> Iterator[Array]:
    """Yield, for each side of each map with a frame, the steps to the copy that continues it, as [member, 2]."""
    for shape in (shape for layer in cell.layers for shape in layer.shapes):
        if isinstance(shape, Pixels) and shape.x and shape.y:
            for axis, (low, high) in enumerate((shape.x, shape.y)):
                yield seams(batch.real(high - low).numpy(force=True)[:, None] * np.linalg.inv(lattice)[:, axis])


def cell_permittivities(cell: UnitCell, batch: ProblemBatch) -> list[Tensor]:
    """Give those of each half-space and each layer as [member, material]."""
    media = [batch.permittivity(medium)[:, None] for medium in (cell.below, cell.above)]
    return media + layer_permittivities(cell, batch)


def layer_permittivities(cell: UnitCell, batch: ProblemBatch) -> list[Tensor]:
    """Give those of each layer as [member, material], with no gradient. Each pixel counts as a material."""
    permittivities = []
    for layer in cell.layers:
        parts = [batch.permittivity(layer.fill)[:, None]]
        for shape in layer.shapes:
            if isinstance(shape, Pixels):
                parts.append(batch.pixel_map(shape).flatten(1).expand(batch.size, -1))
            else:
                parts.append(batch.permittivity(shape.material)[:, None])
        permittivities.append(torch.cat(parts, dim=1).detach())
    return permittivities


def layer_losses(cell: UnitCell, batch: ProblemBatch) -> Array:
    """Give the amplitude that one pass through each layer's most lossy material takes, as [member, layer]."""
    losses = np.zeros((batch.size, len(cell.layers)))
    for place, (layer, epsilon) in enumerate(zip(cell.layers, layer_permittivities(cell, batch), strict=True)):
        # A lossless metal has an imaginary index too, which takes none.
        extinction = (epsilon.sqrt().imag * (epsilon.imag != 0)).amax(dim=1)
        losses[:, place] = (2 * np.pi * extinction * batch.real(layer.thickness) / batch.wavelength).numpy(force=True)
    return losses


def _needs_gradient_of_loss(cell: UnitCell, batch: ProblemBatch) -> bool:
    """Say whether a gradient is wanted for a complex number, or for the thickness of a layer that absorbs."""
    if not batch.has_gradients:
        return False
    for layer, epsilon in zip(cell.layers, layer_permittivities(cell, batch), strict=True):
        if batch.needs_gradient(layer.thickness) and epsilon.imag.any():
            return True
    materials = [material for material in materials_of(cell.layers) if isinstance(material, Material)]
    maps = [shape for layer in cell.layers for shape in layer.shapes if isinstance(shape, Pixels)]
    values: list[object] = [value for material in materials for value in (material.index, material.epsilon)]
    values += [value for shape in maps for value in (shape.values, *(shape.epsilon or ()))]
    return any(isinstance(value, Tensor) and value.is_complex() and value.requires_grad for value in values)


def _outputs(cell: UnitCell, batch: ProblemBatch, solved: SolvedCell, is_lossy: Array) -> BatchOutputs:
    """Give the outputs by name, and check their balance of power. `is_lossy` is [member, layer]."""
    response = solved.response
    upward = response.upward / response.incoming[:, None]
    powers = torch.stack([response.reflected / response.incoming, upward[:, -1]], dim=1)
    first_steps = np.searchsorted(solved.layer_places, range(len(cell.layers) + 1)).tolist()
    absorbed = -upward[:, first_steps].diff(dim=1)
    # What a lossless layer seems to absorb is rounding, but for the gradient of a loss that it might have.
    absorbed = absorbed - absorbed.detach() * torch.as_tensor(~is_lossy[..., None], device=batch.device)

    reflected, transmitted = powers.detach().unbind(1)
    # In an absorbing substrate the incident and the reflected wave interfere, so their powers do not add.
    supplied = torch.where(solved.light.media[0, :, None].imag > 0, upward[:, 0].detach() + reflected, 1.0)
    check_power(supplied, transmitted, reflected, absorbed.detach().sum(dim=1))
    return named_outputs(_amplitudes(cell, batch, solved), powers, absorbed.mT)


def _amplitudes(cell: UnitCell, batch: ProblemBatch, solved: SolvedCell) -> Tensor:
    """Give the orders' amplitudes as [member, side, leaving, incident, m, n]."""
    light = solved.light
    kz, admittances = light.outgoing
    carried = admittances.real
    carries_power = (carried > 0) & torch.as_tensor(light.propagates[..., None], device=batch.device)
    # The root is kept off zero, where its gradient is infinite.
    scales = torch.where(carries_power, carried, 1.0).sqrt() * carries_power
    if cell.reference_planes:
        scales = (
            scales * _to_reference_planes(cell, batch, light.k[:, None] * kz * carries_power.any(dim=-1))[..., None]
        )
    waves = solved.response.waves.unflatten(2, (-1, 2))  # [member, side, order, leaving, incident]
    amplitudes = (
        waves * scales.movedim(0, 1)[..., None] / carried[REFLECTED, :, 0, None, None, None][..., light.lit].sqrt()
    )

    highest = light.highest.max(axis=0)
    shape = (2 * highest + 1).tolist()
    places = torch.as_tensor(np.ravel_multi_index(tuple((light.numbers + highest).T), shape), device=batch.device)
    on_grid = amplitudes.new_zeros(batch.size, 2, 2, 2, shape[0] * shape[1])
    return on_grid.index_copy(-1, places, amplitudes.movedim(2, -1)).unflatten(-1, shape)


def _to_reference_planes(cell: UnitCell, batch: ProblemBatch, wavenumbers: Tensor) -> Tensor:
    """Give the factor of each amplitude, from the orders' wavenumbers along z as [side, member, order]."""
    assert cell.reference_planes
    lower, upper = (batch.real(plane)[:, None] for plane in cell.reference_planes)
    height = batch.real(sum(layer.thickness for layer in cell.layers))[:, None]
    below, above = wavenumbers
    before, after = phases_to_planes((below, above), (torch.zeros_like(height), height), (lower, upper))
    return (1j * (before[:, :1] + torch.stack([before, after]))).exp()
