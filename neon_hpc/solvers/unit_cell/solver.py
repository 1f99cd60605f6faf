"""curl curl E = k²εE in a quarter cell, between exact ports.

Let E be the tangential field e and Ez, with test functions v and w, and let a prime be the derivative along z. The weak
form is

    ∫ curl e curl v + (e′ − grad Ez) · (v′ − grad w) − k² ε (e · v + Ez w) dV − ik Σ Y ⟨e⟩ ⟨v⟩ = −2ik Y a ⟨v⟩.

The sum runs over the waves of both ports, each with its admittance Y and its amplitude ⟨e⟩ in the field. On the right,
a is the amplitude of the incident wave at the lower port.

The elements are prisms: those of the cross-section times those along z. So the matrix is a sum of Kronecker products,
and costs next to nothing to assemble. The unknowns are e on each plane, and after those Ez on each level.

Each rank owns the planes and levels of one slab, and holds their rows of the matrix and their part of the field. The
unknowns are then numbered slab by slab. Every rank holds the cross-section.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from neon_hpc.arrays import Array, Values
from neon_hpc.problems.meta_atom import TURNED, MetaAtom
from neon_hpc.solvers.faces import shift_to_reference_planes
from neon_hpc.solvers.guarantees import check_power
from neon_hpc.solvers.linear import Ranks, System, solve_linear
from neon_hpc.solvers.named_outputs import NamedOutputs
from neon_hpc.solvers.unit_cell.column import VerticalBasis
from neon_hpc.solvers.unit_cell.ports import CellPorts
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.section import SectionMass, SectionMatrices

# How far rounding may have put a point outside the mesh.
_ROUNDING_MARGIN = 1e-9


class _Kronecker(NamedTuple):
    """One term of the matrix, as its factor along z and its factor across the cell."""

    vertical: sparse.sparray
    lateral: sparse.sparray


class _Filling(NamedTuple):
    """A part of the cross-section, with the permittivity that it adds times the weight of each plane and level."""

    mass: SectionMass
    on_planes: Array
    on_levels: Array


class _Response:
    """The field under light that is polarised along x, and has the amplitude 1 at z = 0.

    Attributes:
        ranks: The ranks among which the field is shared.
        own_planes: The planes that this rank holds.
        own_levels: The levels that it holds.
        planes: The coefficients of (Ex, Ey) on its planes, as [plane, edge function].
        levels: The coefficients of Ez on its levels, as [level, nodal function].
    """

    def __init__(self, problem: MetaAtom, ranks: Ranks) -> None:
        self.ranks = ranks
        self.cell = Cell.of(problem)
        heights = self.cell.heights()
        self.section = SectionMatrices(self.cell)
        self.column = VerticalBasis(heights, self.cell.height_orders(heights))
        self.ports = CellPorts(self.cell, self.section)

        middles = (heights[:-1] + heights[1:]) / 2
        self._is_in_layer = (middles > 0) & (middles < problem.height)
        self._is_over_layer = middles > problem.height
        self._around = np.where(middles < 0, self.cell.below, self.cell.above)
        self._incident = np.zeros(len(self.ports.overlaps), complex)
        self._incident[0] = problem.side / 2 * np.exp(1j * self.cell.k * self.ports.kz[0, 0] * heights[0])

        edges, nodes = self.section.gradient.shape
        slab = ranks.share(self.column.level_count + 1)
        self.own_planes = slice(slab.start, slab.stop)
        self.own_levels = slice(slab.start, min(slab.stop, self.column.level_count))

        solution = solve_linear(self._system(), problem.solver, ranks)
        on_planes, on_levels = np.split(solution, [len(slab) * edges])
        self.planes = on_planes.reshape(-1, edges)
        self.levels = on_levels.reshape(self.own_levels.stop - self.own_levels.start, nodes)

    def gather(self) -> None:
        """Give every rank the whole field. All must make this call."""
        self.planes = self.ranks.join(self.planes)
        self.levels = self.ranks.join(self.levels)
        self.own_planes = slice(0, len(self.planes))
        self.own_levels = slice(0, len(self.levels))
        self.ranks = Ranks()

    def outputs(self) -> Values:
        """Give the outputs for x, and check their balance of power."""
        cell = self.cell
        ports = self.ports
        height = cell.problem.height
        half = cell.problem.side / 2
        index_below, index_above = ports.kz[:, 0]
        incoming = index_below.real * half**2

        lowest, highest = (self._plane(number) for number in (0, self.column.level_count))
        leaving = np.array([ports.overlaps @ lowest - self._incident, ports.overlaps @ highest])
        reflected, through_port = (abs(leaving) ** 2 * ports.admittances.real).sum(axis=1) / incoming
        transmitted = through_port + self._absorbed(self._is_over_layer) / incoming
        absorbed = self._absorbed(self._is_in_layer) / incoming
        bottom, top = (ports.overlaps[0] @ self._plane(self.column.plane_at(z)) / half for z in (0, height))
        supplied = 1.0
        if cell.below.imag:
            # What the substrate absorbs of the returning light counts as reflected. There, the incident and the
            # reflected wave interfere, so their powers do not add.
            supplied += 2 * index_below.imag * bottom.imag / index_below.real
            reflected = supplied - transmitted - absorbed
        check_power(supplied, transmitted, reflected, absorbed)

        shift = shift_to_reference_planes(cell.problem, known_between=(0, height))
        return {
            "jxx": complex(top * shift * math.sqrt(index_above.real / index_below.real)),
            "transmittance_x": float(transmitted),
            "reflectance_x": float(reflected),
            "absorptance_x": float(absorbed),
        }

    def field(self, x: Array, y: Array, z: Array) -> Array | None:
        """Give the first rank E on a grid as [component, z, y, x], and the others None. All must make this call.

        The quarter cell is mirrored and repeated. Each rank adds its own planes and levels, at the heights they reach.
        """
        period = self.cell.problem.side
        lowest, highest = self.column.heights[[0, -1]]
        in_cell = ((along + period / 2) % period - period / 2 for along in (x, y))
        points_x, points_y = (grid.ravel() for grid in np.meshgrid(*in_cell))
        parts = self.ranks.each_on_first(self._own_field(abs(points_x), abs(points_y), z.clip(lowest, highest)))
        if not self.ranks.is_first:
            return None
        field = np.zeros((3, len(z), len(points_x)), complex)
        for reached, part in parts:
            field[:, reached] += part
        field[1] *= np.sign(points_x * points_y)
        field[2] *= np.sign(points_x)
        field[:, (z < lowest - _ROUNDING_MARGIN) | (z > highest + _ROUNDING_MARGIN)] = np.nan
        return field.reshape(3, len(z), len(y), len(x))

    def _own_field(self, x: Array, y: Array, z: Array) -> tuple[Array, Array]:
        """Mark the heights that this rank's unknowns reach, and give what they add there as [component, z, point]."""
        from_planes, from_levels = self.column.interpolation(z)
        from_planes = from_planes[:, self.own_planes]
        from_levels = from_levels[:, self.own_levels]
        reached = np.logical_or(from_planes.any(axis=1), from_levels.any(axis=1))
        if not reached.any():
            return reached, np.zeros((3, 0, len(x)), complex)
        edge_values = from_planes[reached] @ self.planes
        nodal_values = from_levels[reached] @ self.levels
        inward = 1 - _ROUNDING_MARGIN
        return reached, self.section.evaluate(edge_values, nodal_values, x * inward, y * inward)

    def _plane(self, number: int) -> Array:
        """Give the coefficients on one plane, whoever holds it. All ranks must make this call."""
        is_here = self.own_planes.start <= number < self.own_planes.stop
        if is_here:
            return self.ranks.sum(self.planes[number - self.own_planes.start])
        return self.ranks.sum(np.zeros(self.planes.shape[1], complex))

    def _fillings(self, is_counted: Array | bool = True) -> list[_Filling]:
        """Write ε in some of the elements along z as what is around the pillar, and what the pillar adds to that."""
        around = self._around * is_counted
        added = (self.cell.pillar - self._around) * self._is_in_layer * is_counted
        return [
            _Filling(mass, epsilon @ self.column.plane_weights, epsilon @ self.column.level_weights)
            for mass, epsilon in ((self.section.whole_mass, around), (self.section.pillar_mass, added))
        ]

    def _absorbed(self, is_counted: Array) -> float:
        """Give the power k ∫ Im(ε) |E|² that some of the elements along z absorb."""
        total = 0.0
        for mass, on_planes, on_levels in self._fillings(is_counted):
            total += on_planes.imag[self.own_planes] @ _squared_norms(self.planes, mass.edge)
            total += on_levels.imag[self.own_levels] @ _squared_norms(self.levels, mass.nodal)
        return self.cell.k * self.ranks.total(total).real

    def _terms(self) -> tuple[list[_Kronecker], _Kronecker, list[_Kronecker]]:
        """Give the terms of the weak form that join e to e, Ez to e, and Ez to Ez."""
        section = self.section
        column = self.column
        k = self.cell.k
        level_weights = sparse.diags_array(column.level_weights.sum(axis=0))
        tangential = [
            _Kronecker(sparse.diags_array(column.plane_weights.sum(axis=0)), section.curl_curl),
            _Kronecker(column.slope.T @ level_weights @ column.slope, section.whole_mass.edge),
        ]
        normal = [_Kronecker(level_weights, section.laplacian)]
        for mass, on_planes, on_levels in self._fillings():
            tangential.append(_Kronecker(sparse.diags_array(-(k**2) * on_planes), mass.edge))
            normal.append(_Kronecker(sparse.diags_array(-(k**2) * on_levels), mass.nodal))
        for end, admittances in zip((0, column.level_count), self.ports.admittances, strict=True):
            if not self.own_planes.start <= end < self.own_planes.stop:
                continue  # a port's term is dense, and lies in the rows of its own plane
            at_port = (np.arange(column.level_count + 1) == end).astype(float)
            outflow = -1j * k * (self.ports.overlaps.T * admittances) @ self.ports.overlaps
            tangential.append(_Kronecker(sparse.diags_array(at_port), sparse.csr_array(outflow)))
        return tangential, _Kronecker(-column.slope.T @ level_weights, section.gradient), normal

    def _system(self) -> System:
        """Build this rank's rows, which are those of its planes and levels."""
        planes = self.own_planes
        levels = self.own_levels
        tangential, mixed, normal = self._terms()
        transposed = _Kronecker(mixed.vertical.T, mixed.lateral.T)
        blocks = [
            [_summed_rows(tangential, planes), _summed_rows([mixed], planes)],
            [_summed_rows([transposed], levels), _summed_rows(normal, levels)],
        ]
        matrix = sparse.block_array(blocks, format="csr")
        if self.ranks.size > 1:
            matrix.indices[:] = self._numbers_by_slabs()[matrix.indices]
            matrix.has_sorted_indices = False
        rows, _ = self.ranks.place_of(matrix.shape[0])
        rhs = np.zeros(len(rows), complex)
        if 0 in rows:
            drive = -2j * self.cell.k * (self.ports.admittances[0] * self._incident) @ self.ports.overlaps
            rhs[: len(drive)] = drive
        return System(matrix, rhs, rows, symmetric=True)

    def _numbers_by_slabs(self) -> Array:
        """Give each unknown, of all planes and then of all levels, its number when the slabs follow each other."""
        edges, nodes = self.section.gradient.shape
        slabs = self.ranks.shares(self.column.level_count + 1)
        slab_of_plane = np.repeat(np.arange(len(slabs)), [len(slab) for slab in slabs])
        slab_of_unknown = np.r_[slab_of_plane.repeat(edges), slab_of_plane[:-1].repeat(nodes)]
        return np.argsort(np.argsort(slab_of_unknown, kind="stable")).astype(np.int32)


def _summed_rows(terms: list[_Kronecker], part: slice) -> sparse.csr_array:
    """Sum the rows of the terms that belong to some of the planes or levels."""
    products = (sparse.kron(sparse.csr_array(vertical)[part], lateral, format="csr") for vertical, lateral in terms)
    return sum(products, next(products))  # which holds one product at a time


def _squared_norms(coefficients: Array, mass: sparse.csr_array) -> Array:
    """Integrate the squared size of a field over the cross-section, for each row of coefficients."""
    return (coefficients.conj() * (coefficients @ mass)).sum(axis=1).real


class CellSolution(NamedOutputs):
    """A meta-atom's outputs by name, as in `solution["jxx"]`, and its near field."""

    def __init__(self, along_x: _Response, turned: _Response) -> None:
        self._along_x = along_x
        self._turned = turned
        both = along_x.outputs() | {TURNED[name]: value for name, value in turned.outputs().items()}
        self.outputs = along_x.ranks.of_first({name: both[name] for name in TURNED})

    def gather(self) -> None:
        """Give every rank the whole field, so that each may call `field` by itself. All must make this call."""
        self._along_x.gather()
        self._turned.gather()

    def field(self, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Array:
        """Give the electric field on a grid, for incident light that has the amplitude 1 at z = 0.

        Args:
            x: A place or a list of places in µm, from the pillar's axis. They may lie in any period.
            y: The same along y.
            z: A height or a list of heights in µm, from the pillar's foot.

        Returns:
            E as [incident polarisation, component, z, y, x]. It is NaN beyond the ports, which lie a fifth of a period
            under and over the pillar.
        """
        field = self.raster(*(np.atleast_1d(np.asarray(along, float)) for along in (x, y, z)))
        assert field is not None, "Until the field is gathered, only the first rank can have it."
        return field

    def raster(self, x: Array, y: Array, z: Array) -> Array | None:
        """Give the first rank what `field` gives, and the others None. All must make this call."""
        along_x = self._along_x.field(x, y, z)
        turned = self._turned.field(y, x, z)
        if along_x is None or turned is None:
            return None
        return np.stack([along_x, turned[[1, 0, 2]].swapaxes(2, 3)])


def solve_once(problem: MetaAtom, ranks: Ranks) -> CellSolution:
    """Solve on the mesh that the problem's `order` and `edge_layers` ask for.

    Light along y meets what light along x meets in the turned pillar, so a pillar that turning leaves as it is takes
    one solve, and any other two.
    """
    along_x = _Response(problem, ranks)
    turned = problem.turned()
    return CellSolution(along_x, along_x if turned == problem else _Response(turned, ranks))
