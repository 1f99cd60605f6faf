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

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple, TypeVar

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

_Value = TypeVar("_Value")
_ByFamilies = dict[tuple[int, ...], _Value]


class _Entries(NamedTuple):
    rows: Array
    columns: Array
    values: Array


class _Term(NamedTuple):
    """A sum of Kronecker products, for one element along z and one pair of families.

    Attributes:
        along_z: The factors along z, as [test function, trial function, product].
        across: The factors across the cell, as [product, entry].
        pattern: Where those entries lie.
        first_rows: The first unknown of each test function along z, as a column.
        first_columns: That of each trial function.
    """

    along_z: Array
    across: Array
    pattern: Pattern
    first_rows: Array
    first_columns: Array

    def entries(self, function: int) -> _Entries:
        """Give the entries in the rows of one test function along z, if there is one of that number."""
        along_z = self.along_z[function : function + 1]
        _, trial = is_joined = np.nonzero(along_z.any(axis=-1))
        rows = self.first_rows[np.full(len(trial), function)] + self.pattern.rows
        columns = self.first_columns[trial] + self.pattern.columns
        return _Entries(rows.ravel(), columns.ravel(), (along_z[is_joined] @ self.across).ravel())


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
        self._counts = [numbering.size for numbering in section.numberings]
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

    def rows_of(self, planes: range) -> range:
        """Give the unknowns of some planes and their levels, with those of any port that lies on one."""
        firsts = [0, *(self.start(plane, EDGE) for plane in range(1, self.level_count + 1)), self.size]
        return range(firsts[planes.start], firsts[planes.stop])

    def system(self, incident: Array) -> System:
        """Build this rank's rows, for incident waves whose tangential E at the lower port is [polarisation, wave]."""
        rows = self.rows_of(self.own_planes)
        patterns = {pair: Pattern(*(self._section.numberings[family] for family in pair)) for pair in _FAMILY_PAIRS}
        integrals_at = lru_cache(maxsize=1)(partial(self._integrals_across, patterns=patterns))
        terms_of = lru_cache(maxsize=2)(partial(self._terms, integrals_at=integrals_at, patterns=patterns))
        by_plane = [self._plane_rows(plane, terms_of) for plane in self.own_planes]
        matrix = sparse.vstack([sparse.csr_array((0, self.size), dtype=complex), *by_plane], format="csr")
        rhs = np.zeros((len(rows), incident.shape[1]), complex)
        if 0 in self.own_planes:
            straight = self.waves.straight
            drive = -2j * self._cell.k * self._section.area * self.waves.admittances[0, straight, :, None] * incident
            rhs[self.start(0, EDGE) : self.start(0, NODAL)] = self.overlaps[0][straight].conj().T @ drive
        is_symmetric = not self._cell.incident_wavevector
        return System(matrix, rhs, rows, is_symmetric, "slender" if self._cell.upright else "bulky")

    def _plane_rows(self, plane: int, terms_of: Callable[[Storey], list[_Term]]) -> sparse.csr_array:
        """Give the rows of a plane and its level."""
        parts = []
        if plane == 0:
            parts += self._port_entries(0, 0, self.start(0, EDGE))
        if plane == self.level_count:
            parts += self._port_entries(1, self.start(plane, NODAL), self.start(plane, EDGE))
        for storey in self.storeys:
            if storey.first <= plane <= storey.first + storey.order:
                parts += [term.entries(plane - storey.first) for term in terms_of(storey)]
        rows = self.rows_of(range(plane, plane + 1))
        row_numbers, columns, values = map(np.concatenate, zip(*parts, strict=True))
        places = (row_numbers - rows.start).astype(np.int32), columns.astype(np.int32)
        return sparse.csr_array((values, places), shape=(len(rows), self.size))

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

    def _port_entries(self, side: int, first_wave: int, first_function: int) -> list[_Entries]:
        """Join a port's plane to its waves' unknowns."""
        to_waves, from_waves = self._ports[side].swapaxes(0, 1)
        waves, functions = np.indices(to_waves.shape).reshape(2, -1)
        wave_unknowns = first_wave + np.arange(len(to_waves))
        return [
            _Entries(first_wave + waves, first_function + functions, to_waves.ravel()),
            _Entries(first_function + functions, first_wave + waves, from_waves.ravel()),
            _Entries(wave_unknowns, wave_unknowns, -np.ones(len(wave_unknowns))),
        ]

    def _terms(
        self, storey: Storey, integrals_at: Callable[[int, float], _ByFamilies[Array]], patterns: _ByFamilies[Pattern]
    ) -> list[_Term]:
        """Give an element along z as one term for each pair of families."""
        slab = self._section.mesh.slabs[storey.slab]
        heights, weights = storey.quadrature()
        functions = storey.functions(heights)
        cut_at = heights if slab.is_sloped else [slab.top]
        integrals = [integrals_at(storey.slab, z) for z in cut_at]
        terms = []
        for (test, trial), pattern in patterns.items():
            along_z = np.einsum("aiq,bjq,q->ijabq", functions[test], functions[trial], weights)
            if not slab.is_sloped:
                along_z = along_z.sum(axis=-1, keepdims=True)
            along_z[abs(along_z) < _ROUNDING * abs(along_z).max(axis=(0, 1), keepdims=True)] = 0
            across = np.stack([at_height[test, trial] for at_height in integrals], axis=2)
            is_there = across.any(axis=-1)
            starts = [self.unknowns_of(storey, family)[:, :1] for family in (test, trial)]
            terms.append(_Term(along_z[:, :, is_there], across[is_there], pattern, *starts))
        return terms

    def _integrals_across(self, slab: int, z: float, patterns: _ByFamilies[Pattern]) -> _ByFamilies[Array]:
        """Give the integrals over the cross-section for each pair of families, as [test slope, trial slope, entry]."""
        mesh = self._section.mesh
        fields = self._section.weighted_fields(mesh.slabs[slab], z)
        integrals: _ByFamilies[Array] = {}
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
