"""A cell's sectors in fitted polynomials.

Let e be the tangential E, and h the tangential H turned by a right angle. With G the gradient across the cell and K the
curl of the curl, both in units of k, eliminating Ez and Hz from Maxwell's equations leaves each layer with

    P = 1 − G εz⁻¹ G†,    Q = ε − K.
"""

import numpy as np
import torch
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.problems.materials import MaterialLike
from neon_hpc.problems.materials_used import materials_of
from neon_hpc.problems.meta_atom import MAX_ORDERS
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.fitted.cell_map import map_of
from neon_hpc.solvers.modal.fitted.half_spaces import half_space_admittances, smoothed, with_exact_incidence
from neon_hpc.solvers.modal.fitted.mapped import MappedSection
from neon_hpc.solvers.modal.fitted.near_field import NearField
from neon_hpc.solvers.modal.fitted.polynomials import AxisLayout
from neon_hpc.solvers.modal.fitted.section import CellOperators, FittedSection, FunctionFamily
from neon_hpc.solvers.modal.fitted.separable import SeparableSection
from neon_hpc.solvers.modal.fitted.symmetries import families_of, joining_of
from neon_hpc.solvers.modal.light import CellLight
from neon_hpc.solvers.modal.matrix_functions import highest_index_of, identity_like
from neon_hpc.solvers.modal.sectors import Expansion, Sector
from neon_hpc.solvers.modal.stack import ModalLayer
from neon_hpc.solvers.patches.figures import could_be_figures
from neon_hpc.solvers.patches.grid import Grid, GridSymmetry, Painting, shapes_of
from neon_hpc.solvers.patches.survey import GridSurvey, survey_of
from neon_hpc.solvers.plane_wave_sizes import check_size


def fitted_survey(cell: UnitCell, batch: ProblemBatch) -> GridSurvey | None:
    """Survey a batch of cells, or give None if shapes of their kinds cannot be cut into patches."""
    if not could_be_figures(shapes_of(cell)):
        return None
    has_metal = np.zeros(batch.size, bool)
    for material in materials_of([layer for layer in cell.layers if layer.shapes]):
        has_metal |= batch.permittivity(material).numpy(force=True).real < 0
    return survey_of(batch.flattened(cell), has_metal)


def fitted_grid(cell: UnitCell, batch: ProblemBatch) -> Grid | None:
    """Give the grid of a batch of cells, or None if they are better solved in plane waves."""

    def surveyed() -> Grid | None:
        survey = fitted_survey(cell, batch)
        return survey.grid() if survey else None

    return batch.once(Grid, surveyed)


def in_polynomials(cell: UnitCell, batch: ProblemBatch, light: CellLight, orders: int, is_lossless: bool) -> Expansion:
    """Expand cells that have a `fitted_grid`, as a `Basis` does."""
    grid = fitted_grid(cell, batch)
    assert grid
    is_pillar = grid.sizing.is_quartered and len(cell.layers) == 1
    if not is_pillar or orders > MAX_ORDERS:  # a pillar is allowed so many, whatever they take
        check_size(cell, grid.functions(orders)[0], len(cell.layers), is_real=is_lossless and grid.has_real_overlaps)
    expander = _Expander(cell, batch, light, grid, is_lossless)
    return Expansion([expander.sector(family) for family in expander.families(orders)], range(len(cell.layers)))


class _Expander:
    """What the sectors of a batch share. Its tensors have the axes [row, member] until they go into a `Sector`."""

    def __init__(self, cell: UnitCell, batch: ProblemBatch, light: CellLight, grid: Grid, is_lossless: bool) -> None:
        self._cell = cell
        self._batch = batch
        self._light = light
        self._grid = grid
        self._is_lossless = is_lossless
        self._is_real = grid.has_real_overlaps
        self._joining = joining_of(grid.symmetry)
        self._rows = self._joining.shares.shape[1]
        self._map, self._viewpoint = batch.once(
            map_of, lambda: map_of(cell, batch, grid, self._joining.views, self._joining.maps)
        )

        self._along_p = batch.once(light.headings, lambda: torch.view_as_complex(light.headings(light.numbers)[1]))
        self._wavevectors = torch.view_as_complex(light.wavevectors(light.numbers)) * light.k[:, None]

    def families(self, orders: int) -> list[FunctionFamily]:
        """Give the functions of each sector."""
        grid = self._grid
        layouts = [
            AxisLayout(counts, grid.sizing.crowding(counts), self._batch.device) for counts in grid.counts(orders)
        ]

        def phase(axis: int) -> Tensor:
            incident = self._viewpoint.seen(self._wavevectors[:, :1])[0, :, 0]
            return (incident.conj() * (self._map.u, self._map.v)[axis].period[0]).real

        return families_of(grid, layouts, phase)

    def sector(self, family: FunctionFamily) -> Sector:
        """Give the sector of a family of functions."""
        grid = self._grid
        is_still = not (grid.is_moving or family.u.derivative.requires_grad or family.v.derivative.requires_grad)
        kind = SeparableSection if grid.is_separable and is_still and not self._joining.is_coupled else MappedSection
        section = kind(family, self._map, self._joining, is_real=self._is_real)

        operators = section.operators.in_units_of(self._light.k)
        media = self._light.media.repeat(1, self._rows)
        waves = self._plane_waves(section, operators)
        of_orders = self._light.outgoing[1].flatten(2).repeat(1, self._rows, 1)
        kz, admittances = half_space_admittances(media, operators, waves[0], of_orders)

        layers = []
        normal_epsilons = [media[0, :, None, None]]
        covers: dict[bytes, tuple[Tensor, Tensor]] = {}
        for layer, painting in zip(self._cell.layers, grid.paintings, strict=True):
            tangential, normal = self._epsilons(section, painting, covers)
            thickness = (self._light.k * self._batch.real(layer.thickness)).repeat(self._rows)
            materials = torch.stack([self._batch.permittivity(material) for material in painting.materials], dim=1)
            index = highest_index_of(materials).repeat(self._rows)
            layers.append(self._layer(operators.gradient, tangential - operators.curl_curl, normal, thickness, index))
            normal_epsilons.append(normal)
        normal_epsilons.append(media[1, :, None, None])
        incident = self._wavevectors[:, 0]
        field = NearField(
            section, family, self._joining, self._map, self._viewpoint, incident, operators.gradient, normal_epsilons
        )
        return Sector(layers, kz, admittances, waves, field)

    def _plane_waves(self, section: FittedSection, operators: CellOperators) -> Tensor:
        """Give the overlaps with the orders that propagate, as [copy, row, wave, n]."""
        seen = self._viewpoint.seen(torch.cat([self._wavevectors, self._along_p, 1j * self._along_p], dim=1))
        wavevectors, along_p, along_s = seen.chunk(3, dim=-1)
        waves = section.plane_waves(wavevectors, torch.stack([along_p, along_s], dim=-1))
        propagates = torch.as_tensor(self._light.propagates, device=self._batch.device)
        shifts = (-1j * (self._wavevectors.conj() * self._viewpoint.origin[:, None]).real).exp()
        factors = propagates * shifts / self._map.area()[0, :, None].sqrt()
        waves = (waves * factors.repeat_interleave(2, dim=1)[..., None]).flatten(1, 2)
        in_k = self._wavevectors / self._light.k[:, None]
        squares = (in_k.real**2 + in_k.imag**2).repeat_interleave(2, dim=1)
        waves = smoothed(waves, squares.repeat(self._rows, 1), operators)
        return with_exact_incidence(
            waves, 2 if self._grid.symmetry in (GridSymmetry.NONE, GridSymmetry.HALF_TURN) else 1
        )

    def _epsilons(
        self, section: FittedSection, painting: Painting, covers: dict[bytes, tuple[Tensor, Tensor]]
    ) -> tuple[Tensor, Tensor]:
        """Give what multiplies the tangential field and Ez by a layer's ε. Layers of one outline share its `covers`."""
        fill, *others = map(self._permittivity, painting.materials)
        gradient = section.operators.gradient
        tangential = fill * identity_like(section.operators.curl_curl)
        normal = fill * identity_like(gradient) if others else fill
        for place, epsilon in enumerate(others, start=1):
            is_shown = painting.shown == place
            if is_shown.tobytes() not in covers:
                covers[is_shown.tobytes()] = section.covered(self._in_views(is_shown))
            of_tangential, of_normal = covers[is_shown.tobytes()]
            tangential = tangential + (epsilon - fill) * of_tangential
            normal = normal + (epsilon - fill) * of_normal
        tangential, normal = (part.expand(self._rows, -1, -1, -1).flatten(0, 1) for part in (tangential, normal))
        return tangential, normal

    def _permittivity(self, material: MaterialLike) -> Tensor:
        epsilon = self._batch.permittivity(material)[None, :, None, None]
        return epsilon.real if self._is_lossless else epsilon

    def _in_views(self, patches: Array) -> Tensor:
        by_view = np.array([patches, patches.mT] if self._joining.maps == 2 else [patches], float)
        return torch.as_tensor(by_view, device=self._batch.device)

    def _layer(self, gradient: Tensor, q: Tensor, normal: Tensor, thickness: Tensor, index: Tensor) -> ModalLayer:
        if normal.shape[-1] == 1:
            through_ez = gradient @ gradient.mH / normal
        else:
            gradient = gradient.to(normal.dtype)
            through_ez = gradient @ torch.linalg.solve(normal, gradient.mH)
        p = identity_like(q) - through_ez
        return ModalLayer(p.to(q.dtype), q, thickness, self._is_real, self._is_lossless, index)
