"""curl curl E = k²εE in a quarter cell, between exact ports.

Let E be the tangential field e and Ez, with test functions v and w, and let a prime be the derivative along z. The weak
form is

    ∫ curl e curl v + (e′ − grad Ez) · (v′ − grad w) − k² ε (e · v + Ez w) dV − ik Σ Y ⟨e⟩ ⟨v⟩ = −2ik Y a ⟨v⟩.

The sum runs over the waves of both ports, each with its admittance Y and its amplitude ⟨e⟩ in the field. On the right,
a is the amplitude of the incident wave at the lower port.

The elements are prisms: those of the cross-section times those along z. So the matrix is a sum of Kronecker products,
and costs next to nothing to assemble. The unknowns are e on each plane, and after those Ez on each level.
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
        planes: The coefficients of (Ex, Ey), as [plane, edge function].
        levels: The coefficients of Ez, as [level, nodal function].
    """

    def __init__(self, problem: MetaAtom, ranks: Ranks) -> None:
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
        self._incident[0] = problem.period / 2 * np.exp(1j * self.cell.k * self.ports.kz[0, 0] * heights[0])

        solution = solve_linear(self._system(ranks), problem.solver, ranks)
        edges, nodes = self.section.gradient.shape
        on_planes, on_levels = np.split(solution, [(self.column.level_count + 1) * edges])
        self.planes = on_planes.reshape(-1, edges)
        self.levels = on_levels.reshape(self.column.level_count, nodes)

    def outputs(self) -> Values:
        """Give the outputs for x, and check their balance of power."""
        cell = self.cell
        ports = self.ports
        height = cell.problem.height
        half = cell.problem.period / 2
        index_below, index_above = ports.kz[:, 0]
        incoming = index_below.real * half**2

        leaving = np.array([ports.overlaps @ self.planes[0] - self._incident, ports.overlaps @ self.planes[-1]])
        reflected, through_port = (abs(leaving) ** 2 * ports.admittances.real).sum(axis=1) / incoming
        transmitted = through_port + self._absorbed(self._is_over_layer) / incoming
        absorbed = self._absorbed(self._is_in_layer) / incoming
        bottom, top = (ports.overlaps[0] @ self.planes[self.column.plane_at(z)] / half for z in (0, height))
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

    def field(self, x: Array, y: Array, z: Array) -> Array:
        """Give E on a grid as [component, z, y, x], by mirroring and repeating the quarter cell."""
        period = self.cell.problem.period
        lowest, highest = self.column.heights[[0, -1]]
        in_cell = ((along + period / 2) % period - period / 2 for along in (x, y))
        points_x, points_y = (grid.ravel() for grid in np.meshgrid(*in_cell))
        from_planes, from_levels = self.column.interpolation(z.clip(lowest, highest))
        inward = 1 - _ROUNDING_MARGIN
        field = self.section.evaluate(
            from_planes @ self.planes, from_levels @ self.levels, abs(points_x) * inward, abs(points_y) * inward
        )
        field[1] *= np.sign(points_x * points_y)
        field[2] *= np.sign(points_x)
        field[:, (z < lowest - _ROUNDING_MARGIN) | (z > highest + _ROUNDING_MARGIN)] = np.nan
        return field.reshape(3, len(z), len(y), len(x))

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
            total += on_planes.imag @ _squared_norms(self.planes, mass.edge)
            total += on_levels.imag @ _squared_norms(self.levels, mass.nodal)
        return self.cell.k * total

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
            at_port = (np.arange(column.level_count + 1) == end).astype(float)
            outflow = -1j * k * (self.ports.overlaps.T * admittances) @ self.ports.overlaps
            tangential.append(_Kronecker(sparse.diags_array(at_port), sparse.csr_array(outflow)))
        return tangential, _Kronecker(-column.slope.T @ level_weights, section.gradient), normal

    def _system(self, ranks: Ranks) -> System:
        """Build this rank's rows, which are those of some whole planes and levels."""
        edges, nodes = self.section.gradient.shape
        plane_count = self.column.level_count + 1
        # The first unknown of each plane and each level, and the end of the last.
        starts = np.r_[np.arange(plane_count) * edges, plane_count * edges + np.arange(plane_count) * nodes]
        share = ranks.share(int(starts[-1]))
        first, last = np.searchsorted(starts, [share.start, share.stop])
        planes = slice(first, last)
        levels = slice(max(first - plane_count, 0), max(last - plane_count, 0))

        tangential, mixed, normal = self._terms()
        transposed = _Kronecker(mixed.vertical.T, mixed.lateral.T)
        blocks = [
            [_summed_rows(tangential, planes), _summed_rows([mixed], planes)],
            [_summed_rows([transposed], levels), _summed_rows(normal, levels)],
        ]
        rhs = np.zeros(starts[-1], complex)
        rhs[:edges] = -2j * self.cell.k * (self.ports.admittances[0] * self._incident) @ self.ports.overlaps
        rows = range(starts[first], starts[last])
        return System(sparse.block_array(blocks, format="csr"), rhs[rows.start : rows.stop], rows, symmetric=True)


def _summed_rows(terms: list[_Kronecker], part: slice) -> sparse.csr_array:
    """Sum the rows of the terms that belong to some of the planes or levels."""
    products = [sparse.kron(sparse.csr_array(vertical)[part], lateral, format="csr") for vertical, lateral in terms]
    return sum(products[1:], products[0])


def _squared_norms(coefficients: Array, mass: sparse.csr_array) -> Array:
    """Integrate the squared size of a field over the cross-section, for each row of coefficients."""
    return (coefficients.conj() * (coefficients @ mass)).sum(axis=1).real


class CellSolution(NamedOutputs):
    """A meta-atom's outputs by name, as in `solution["jxx"]`, and its near field."""

    def __init__(self, along_x: _Response, turned: _Response) -> None:
        self._along_x = along_x
        self._turned = turned
        both = along_x.outputs() | {TURNED[name]: value for name, value in turned.outputs().items()}
        self.outputs = {name: both[name] for name in TURNED}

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
        xs, ys, zs = (np.atleast_1d(np.asarray(along, float)) for along in (x, y, z))
        along_x = self._along_x.field(xs, ys, zs)
        along_y = self._turned.field(ys, xs, zs)[[1, 0, 2]].swapaxes(2, 3)
        return np.stack([along_x, along_y])


def solve_once(problem: MetaAtom, ranks: Ranks) -> CellSolution:
    """Solve on the mesh that the problem's `order` and `edge_layers` ask for.

    Light along y meets what light along x meets in the turned pillar, so a pillar that turning leaves as it is takes
    one solve, and any other two.
    """
    along_x = _Response(problem, ranks)
    turned = problem.turned()
    return CellSolution(along_x, along_x if turned == problem else _Response(turned, ranks))
