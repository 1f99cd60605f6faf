"""One solve of a cell, and the amplitudes, powers and fields that it gives."""

import math
from functools import cache

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.linear import Ranks
from neon_hpc.solvers.unit_cell.column import Storey, storeys_of
from neon_hpc.solvers.unit_cell.equations import Equations
from neon_hpc.solvers.unit_cell.mesh import SectionMesh
from neon_hpc.solvers.unit_cell.numbering import EDGE, NODAL
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.section import Section
from neon_hpc.solvers.unit_cell.solving import check_size, solve_equations

# How far rounding may have put a point outside the mesh.
_ROUNDING_MARGIN = 1e-9


class ElementResponse:
    """The field under light along x and along y, or in a quarter cell along x alone. Its tangential E is 1 at z = 0.

    All ranks must make each call together.

    Attributes:
        ranks: The ranks among which the field is shared.
        unknowns: About how many unknowns there are.
        own_rows: Those that this rank holds.
        values: Their values, as [unknown, incident].
    """

    def __init__(self, cell: Cell, mesh: SectionMesh, ranks: Ranks, most_unknowns: float = math.inf) -> None:
        self.ranks = ranks
        self._cell = cell
        self._section = Section(cell, mesh)
        planes = sum(storey.order for storey in storeys_of(cell, mesh.slabs)) + 1
        self.unknowns = planes * sum(numbering.size for numbering in self._section.numberings)
        check_size(self.unknowns, cell.cost(self.unknowns).bytes, ranks, most_unknowns)
        self._equations = Equations(cell, self._section, ranks)
        self._incident: Array = np.eye(2)[:, : 1 if cell.upright else 2]
        waves = self._equations.waves
        self._at_port = self._incident * np.exp(1j * cell.k * waves.kz[0, waves.straight] * mesh.slabs[0].bottom)
        self.own_rows = self._equations.rows_of(self._equations.own_planes)
        self.values = solve_equations(cell, self._section, self._equations, self._at_port, ranks)

    def gather(self) -> None:
        """Give every rank the whole field."""
        self.values = self.ranks.join(self.values)
        self.own_rows = range(len(self.values))
        self.ranks = Ranks()

    def at_faces(self, wavevectors: Array, kz: Array) -> Array:
        """Give the Ex and Ey of the light that leaves the two faces in some orders, as [side, order, 2, incident].

        Args:
            wavevectors: The orders' wavevectors across the cell.
            kz: Their wavenumbers along z in units of k, as [side, order]. Those that have no real part give zeros.
        """
        cell = self._cell
        slabs = self._section.mesh.slabs
        storeys = self._equations.storeys
        waves = self._equations.waves
        ends = [(0, slabs[0], cell.below), (self._equations.level_count, slabs[-1], cell.above)]
        faces = [next(storey.first for storey in storeys if storey.bottom == z) for z in (0, slabs[-1].bottom)]
        fields = []
        for side, (port, slab, medium) in enumerate(ends):
            # Carrying a wave back from the port keeps its power exactly. With loss, it would magnify the error.
            is_at_port = medium.imag == 0 and medium.real > 0
            field = self._section.overlaps(wavevectors, slab, slab.top) @ self._plane(
                port if is_at_port else faces[side]
            )
            if side == 0:
                incident = np.transpose(waves.directions[waves.straight]) @ (
                    self._at_port if is_at_port else self._incident
                )
                field[abs(wavevectors - cell.incident_wavevector).argmin()] -= incident
            phases = np.exp(-1j * cell.k * kz[side].real * (slab.top - slab.bottom) * is_at_port)
            fields.append(field * (phases * (kz[side].real > 0))[:, None, None])
        return np.array(fields)

    def powers(self) -> tuple[Array, Array]:
        """Give the shares of the incident power that leave through the ports, and that are absorbed.

        Returns:
            Arrays of [side, incident] and [layer, incident]. The first and the last layer reach from a port to a face.
        """
        equations = self._equations
        waves = equations.waves
        planes = (self._plane(0), self._plane(equations.level_count))
        leaving = np.array([overlaps @ plane for overlaps, plane in zip(equations.overlaps, planes, strict=True)])
        leaving[0, waves.straight] -= self._at_port
        incoming = waves.admittances[0, waves.straight].real @ self._incident
        through_ports = (abs(leaving) ** 2 * waves.admittances.real[..., None]).sum(axis=(1, 2))
        absorbed = np.zeros((len(self._cell.layers) + 2, len(incoming)))
        for storey in equations.storeys:
            absorbed[self._section.mesh.slabs[storey.slab].layer + 1] += self._absorbed(storey)
        return through_ports / incoming, self.ranks.sum(absorbed) / self._section.area / incoming

    def field(self, x: Array, y: Array, z: Array) -> Array | None:
        """Give the first rank E on a grid as [incident, component, z, y, x], and the others None.

        Each rank adds its own planes and levels, at the heights they reach. A quarter cell is mirrored.
        """
        points = np.add.outer(1j * y, x).ravel()
        signs = np.ones((3, 1, 1))
        if self._cell.upright:
            points = self._section.mesh.torus.shortest(points)
            signs = np.sign([np.ones(len(points)), points.real * points.imag, points.real])[:, None]
            points = abs(points.real) + 1j * abs(points.imag)
        lowest, highest = self._cell.field_span()
        is_within = (z >= lowest - _ROUNDING_MARGIN) & (z <= highest + _ROUNDING_MARGIN)
        parts = self.ranks.each_on_first(self._own_field(points, z.clip(lowest, highest), is_within))
        if not self.ranks.is_first:
            return None
        field = np.zeros((self.values.shape[1], 3, len(z), len(points)), complex)
        for part in parts:
            for height, values in part.items():
                field[:, :, height] += values
        field *= signs
        field[:, :, ~is_within] = np.nan
        return field.reshape(-1, 3, len(z), len(y), len(x))

    def _own_field(self, points: Array, z: Array, is_wanted: Array) -> dict[int, Array]:
        """Give what this rank's unknowns add at each height that they reach, as [incident, component, point]."""
        storeys = self._equations.storeys
        slabs = self._section.mesh.slabs
        holding = np.searchsorted([storey.top for storey in storeys[:-1]], z)
        sampled_pose = None
        sampling: list[sparse.csr_array] = []
        parts = {}
        for height in np.flatnonzero(is_wanted).tolist():
            storey = storeys[holding[height]]
            coefficients = [self._own(self._equations.unknowns_of(storey, family)) for family in (EDGE, NODAL)]
            if not any(map(np.any, coefficients)):
                continue
            slab = slabs[storey.slab]
            if slab.is_sloped or slab.poses != sampled_pose:
                sampling = self._section.sampling(points, slab, z[height])
                sampled_pose = slab.poses
            functions = storey.functions(z[[height]])
            field = sum(
                sampling[family] @ np.tensordot(functions[family][0][:, 0], coefficients[family], axes=1)
                for family in (EDGE, NODAL)
            )
            parts[height] = np.reshape(np.transpose(field), (-1, 3, len(points)))
        return parts

    def _own(self, unknowns: Array) -> Array:
        """Give the values of some unknowns along a new last axis, with zeros for those that other ranks hold."""
        is_here = (unknowns >= self.own_rows.start) & (unknowns < self.own_rows.stop)
        values = np.zeros((*unknowns.shape, self.values.shape[1]), complex)
        values[is_here] = self.values[unknowns[is_here] - self.own_rows.start]
        return values

    def _plane(self, number: int) -> Array:
        """Give the coefficients on one plane, as [edge function, incident], whoever holds it."""
        start = self._equations.start
        return self.ranks.sum(self._own(np.arange(start(number, EDGE), start(number, NODAL))))

    def _absorbed(self, storey: Storey) -> Array:
        """Give the power k ∫ Im(ε) |E|² that an element along z absorbs, on the rank that holds its first plane."""
        section = self._section
        slab = section.mesh.slabs[storey.slab]
        losses = [block.permittivities[storey.slab].imag for block in section.mesh.blocks]
        total = np.zeros(self.values.shape[1])
        if not any(map(np.any, losses)):
            return total
        is_mine = storey.first in self._equations.own_planes
        unknowns = [self._equations.unknowns_of(storey, family) for family in (EDGE, NODAL)]
        coefficients = [self.ranks.fetch(self.values, wanted if is_mine else wanted[:0]) for wanted in unknowns]
        if not is_mine:
            return total
        heights, weights = storey.quadrature()
        functions = storey.functions(heights)
        at_heights = [np.tensordot(functions[family][0].T, coefficients[family], axes=1) for family in (EDGE, NODAL)]
        fields_at = cache(lambda z: section.weighted_fields(slab, z))
        for point, (z, weight) in enumerate(zip(heights, weights, strict=True)):
            for block, families in enumerate(fields_at(z if slab.is_sloped else slab.top)):
                field = 0
                for numbering, fields, values in zip(section.numberings, families, at_heights, strict=True):
                    local = (numbering.spreading(block) @ values[point]).reshape(*fields.field.shape[:2], -1)
                    field = field + local.mT @ fields.field.reshape(*local.shape[:2], -1)
                total += weight * losses[block] @ (np.abs(field) ** 2).sum(axis=-1)
        return self._cell.k * total
