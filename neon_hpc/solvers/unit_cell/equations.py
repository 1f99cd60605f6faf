"""curl curl E = k²εE in a cell, between exact ports.

With test functions V, the weak form is

    ∫ curl V* · curl E − k² ε V* · E dV − ik A Σ Y ⟨V⟩* ⟨E⟩ = −2ik A Y a ⟨V⟩*.

The sum runs over the waves of both ports, each with its admittance Y and its amplitude ⟨E⟩ in the field, and A is the
area. On the right, a is the amplitude of the incident wave at the lower port. Each wave has an unknown of its own,
since its term would otherwise join all the unknowns of a port.

The elements are prisms: those of the cross-section times those along z. So the matrix is a sum of Kronecker products,
and between vertical walls it costs next to nothing to assemble.

The unknowns are the lower port's waves, then each plane followed by its level, and then the upper port's waves. Each
rank owns a run of planes and levels, and builds their rows. Every rank holds the cross-section.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.linear import Ranks, System
from neon_hpc.solvers.unit_cell.column import Storey, storeys_of
from neon_hpc.solvers.unit_cell.numbering import EDGE, NODAL
from neon_hpc.solvers.unit_cell.ports import waves_at_ports
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.section import Fields, Pattern, Section

_ROUNDING = 1e-12  # the share of the largest integral along z below which one is zero
_FAMILY_PAIRS = list(product((EDGE, NODAL), repeat=2))
# Whether a term has the test function's slope along z, and whether the trial function's.
_SLOPE_PAIRS = list(product((0, 1), repeat=2))


class _Entries(NamedTuple):
    rows: Array
    columns: Array
    values: Array


class Equations:
    """The linear system of a cell.

    Attributes:
        storeys: The elements along z.
        level_count: The number of levels. There is one more plane.
        own_planes: The planes that this rank owns, each with its level.
        waves: The waves of the ports.
        overlaps: From a port's plane to the waves' amplitudes, as [side, order, polarisation, edge function].
    """

    def __init__(self, cell: Cell, section: Section, ranks: Ranks) -> None:
        self._cell = cell
        self._section = section
        self._ranks = ranks
        slabs = section.mesh.slabs
        self.storeys = storeys_of(cell, slabs)
        self.level_count = sum(storey.order for storey in self.storeys)
        self.own_planes = ranks.share(self.level_count + 1)
        self.waves = waves_at_ports(cell, section.mesh.torus)
        lower = self.waves.directions @ section.overlaps(self.waves.wavevectors, slabs[0], slabs[0].top)
        upper = lower
        if slabs[-1].poses != slabs[0].poses:
            upper = self.waves.directions @ section.overlaps(self.waves.wavevectors, slabs[-1], slabs[-1].top)
        self.overlaps = [lower, upper]
        self._counts = [numbering.count for numbering in section.numberings]
        self._ports = [self._port_rows(side) for side in (0, 1)]
        self.size = self.start(self.level_count, NODAL) + len(self._ports[1])

    def start(self, plane: int, family: int) -> int:
        """Give the first unknown of a plane's edge functions, or of its level's nodal ones."""
        return len(self._ports[0]) + plane * sum(self._counts) + family * self._counts[EDGE]

    def unknowns_of(self, storey: Storey, family: int) -> Array:
        """Give the unknowns of an element along z, as [plane or level, function across the cell]."""
        count = storey.order + (family == EDGE)
        starts = self.start(storey.first, family) + sum(self._counts) * np.arange(count)
        return np.asarray(np.add.outer(starts, np.arange(self._counts[family])))

    @property
    def own_rows(self) -> range:
        """This rank's unknowns."""
        ends = (self.own_planes.start, self.own_planes.stop)
        return range(
            *(
                min(self.start(plane, EDGE), self.size) * bool(plane) if plane <= self.level_count else self.size
                for plane in ends
            )
        )

    def system(self, incident: Array) -> System:
        """Build this rank's rows, for incident waves whose tangential E at the lower port is [polarisation, wave]."""
        rows = self.own_rows
        parts = [*self._port_entries()]
        patterns = {pair: Pattern(*(self._section.numberings[family] for family in pair)) for pair in _FAMILY_PAIRS}
        for number in range(len(self._section.mesh.slabs)):
            parts += self._slab_entries(number, patterns)
        row_numbers, columns, values = map(np.concatenate, zip(*parts, strict=True))
        del parts
        matrix = sparse.csr_array((values, (row_numbers - rows.start, columns)), shape=(len(rows), self.size))
        rhs = np.zeros((len(rows), incident.shape[1]), complex)
        if 0 in self.own_planes:
            straight = self.waves.straight
            drive = -2j * self._cell.k * self._section.area * self.waves.admittances[0, straight, :, None] * incident
            rhs[self.start(0, EDGE) : self.start(0, NODAL)] = self.overlaps[0][straight].conj().T @ drive
        return System(matrix, rhs, rows, symmetric=not self._cell.incident_wavevector)

    def _port_rows(self, side: int) -> Array:
        """Give the factors of each wave's term, for the trial and the test function, as [wave, 2, edge function].

        At normal incidence the waves of opposite orders are joined into standing ones, which are real. The matrix is
        then symmetric. In a quarter cell, four orders make one standing wave.
        """
        overlaps = self.overlaps[side]
        weights = -1j * self._cell.k * self._section.area * self.waves.admittances[side]
        if not self._cell.incident_wavevector:
            steps = np.round(self.waves.steps * self._cell.period, 9)
            if self._cell.upright:
                copies = (1 + np.sign(steps.real)) * (1 + np.sign(steps.imag))
            else:
                copies = 1 + np.sign(np.where(steps.real, steps.real, steps.imag))
            overlaps = np.array([overlaps.real, overlaps.imag])
            overlaps = overlaps * (copies[:, None, None] > 0)
            weights = np.array([weights * copies[:, None]] * 2)
        sizes = abs(overlaps).max(axis=-1)
        is_there = sizes > _ROUNDING * sizes.max()
        rows = overlaps[is_there]
        return np.asarray(np.sqrt(weights[is_there])[:, None, None] * np.stack([rows, rows.conj()], axis=1))

    def _port_entries(self) -> Iterator[_Entries]:
        """Join each port's plane to its waves' unknowns."""
        if 0 in self.own_planes:
            yield from self._entries_of_port(0, 0, self.start(0, EDGE))
        if self.level_count in self.own_planes:
            yield from self._entries_of_port(1, self.start(self.level_count, NODAL), self.start(self.level_count, EDGE))

    def _entries_of_port(self, side: int, first_wave: int, first_function: int) -> Iterator[_Entries]:
        to_waves, from_waves = self._ports[side].swapaxes(0, 1)
        waves, functions = np.indices(to_waves.shape, np.int32).reshape(2, -1)
        yield _Entries(first_wave + waves, first_function + functions, to_waves.ravel())
        yield _Entries(first_function + functions, first_wave + waves, from_waves.ravel())
        own = first_wave + np.arange(len(to_waves), dtype=np.int32)
        yield _Entries(own, own, -np.ones(len(own), complex))

    def _slab_entries(self, number: int, patterns: dict[tuple[int, ...], Pattern]) -> Iterator[_Entries]:
        """Give this rank's entries from the elements of one slab."""
        slab = self._section.mesh.slabs[number]
        own = self.own_planes
        integrals: list[dict[tuple[int, ...], Array]] = []
        for storey in self.storeys:
            if storey.slab != number or storey.first >= own.stop or storey.first + storey.order < own.start:
                continue
            heights, weights = storey.quadrature()
            if len(slab.poses) > 1 or not integrals:
                cut_at = heights if len(slab.poses) > 1 else heights[:1]
                integrals = [self._integrals_across(number, z, patterns) for z in cut_at]
            functions = np.array(storey.functions(heights)[EDGE]), np.array(storey.functions(heights)[NODAL])
            for (test, trial), pattern in patterns.items():
                along_z = np.einsum("aiq,bjq,q->ijabq", functions[test], functions[trial], weights)
                if len(integrals) == 1:
                    along_z = along_z.sum(axis=-1, keepdims=True)
                across = np.stack([at_height[test, trial] for at_height in integrals], axis=2)
                along_z *= across.any(axis=-1)
                along_z[abs(along_z) < _ROUNDING * abs(along_z).max(axis=(0, 1), keepdims=True)] = 0
                planes = storey.first + np.arange(len(along_z))
                is_own = (planes >= own.start) & (planes < own.stop)
                i, j = np.nonzero(along_z.any(axis=(2, 3, 4)) & is_own[:, None])
                rows = np.add.outer(self.unknowns_of(storey, test)[i, 0], pattern.rows, dtype=np.int32)
                columns = np.add.outer(self.unknowns_of(storey, trial)[j, 0], pattern.columns, dtype=np.int32)
                yield _Entries(rows.ravel(), columns.ravel(), np.tensordot(along_z[i, j], across, axes=3).ravel())

    def _integrals_across(
        self, slab: int, z: float, patterns: dict[tuple[int, ...], Pattern]
    ) -> dict[tuple[int, ...], Array]:
        """Give the integrals over the cross-section for each pair of families, as [test slope, trial slope, entry]."""
        mesh = self._section.mesh
        fields = self._section.weighted_fields(mesh.slabs[slab], z)
        integrals = {}
        for (test, trial), pattern in patterns.items():
            by_block = [
                self._in_elements(families[test], families[trial], block.permittivities[slab])
                for block, families in zip(mesh.blocks, fields, strict=True)
            ]
            entries = np.array([pattern.entries(list(term)) for term in zip(*by_block, strict=True)], complex)
            integrals[test, trial] = entries.reshape(2, 2, -1)
        return integrals

    def _in_elements(self, test: Fields, trial: Fields, permittivities: Array) -> list[Array]:
        """Give the terms of `_SLOPE_PAIRS`, each as [element, test function, trial function]."""
        terms = [_products(test[1 + first], trial[1 + second]) for first, second in _SLOPE_PAIRS]
        terms[0] = terms[0] - self._cell.k**2 * permittivities[:, None, None] * _products(test.field, trial.field)
        return terms


def _products(test: Array, trial: Array) -> Array:
    return np.asarray(test.reshape(*test.shape[:2], -1) @ trial.reshape(*trial.shape[:2], -1).mT)
