"""curl curl E = k²εE in a quarter cell, between exact ports.

The elements are prisms: those of the cross-section times those along z. So the matrix is a sum of Kronecker products,
and costs next to nothing to assemble.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.problems.meta_atom import TURNED, MetaAtom
from neon_hpc.solvers.guarantees import check_power
from neon_hpc.solvers.linear import Ranks, System, solve_linear
from neon_hpc.solvers.named_outputs import NamedOutputs
from neon_hpc.solvers.unit_cell.column import VerticalBasis
from neon_hpc.solvers.unit_cell.resolution import BUFFER_PERIODS, Cell
from neon_hpc.solvers.unit_cell.section import SectionMatrices

# Orders that fade by more than e⁴ from the pillar to a port come back too weak to matter.
FADED = 4.0


class _Ports:
    """The plane waves of the half-spaces, as TM and TE fields of unit norm. The first is the one along z."""

    def __init__(self, cell: Cell, section: SectionMatrices) -> None:
        period = cell.problem.period
        index = max(np.sqrt(cell.below).real, np.sqrt(cell.above).real)
        reach = math.hypot(cell.k * index, FADED / (BUFFER_PERIODS * period))
        wavenumbers = np.arange(0, reach, 2 * np.pi / period).tolist()
        waves = [(0.0, 0.0, 1.0, 0.0, False)]
        for kx, ky in ((kx, ky) for kx in wavenumbers for ky in wavenumbers if 0 < math.hypot(kx, ky) < reach):
            size = math.hypot(kx, ky) / math.sqrt((1 + (kx > 0)) * (1 + (ky > 0)))
            waves += [(kx, ky, kx / size, -ky / size, True)] * (kx > 0) + [(kx, ky, ky / size, kx / size, False)] * (
                ky > 0
            )
        self.overlaps = np.array([section.overlap(*wave[:4]) for wave in waves]) / (period / 2)
        kx, ky, _, _, is_tm = np.array(waves).T
        media = np.array([[cell.below], [cell.above]])
        squared = media - (kx**2 + ky**2) / cell.k**2
        self.kz = np.sqrt(
            np.where(abs(squared) < 1e-12, -1e-12 + 0j, squared)
        )  # a grazing TM wave has no finite admittance
        self.admittances = np.where(is_tm, media / self.kz, self.kz)


class _Response:
    """To light polarised along x, of amplitude 1 at z = 0."""

    def __init__(self, problem: MetaAtom, ranks: Ranks) -> None:
        cell = self.cell = Cell.of(problem)
        heights = cell.heights()
        self.section, self.column = SectionMatrices(cell), VerticalBasis(heights, cell.height_orders(heights))
        self.ports = _Ports(cell, self.section)
        middles = (heights[:-1] + heights[1:]) / 2
        self.in_layer, self.over_layer = (middles > 0) & (middles < problem.height), middles > problem.height
        self.around = np.where(middles < 0, cell.below, cell.above)
        edges = self.section.curl_curl.shape[0]
        self.incident = np.zeros(len(self.ports.overlaps), complex)
        self.incident[0] = problem.period / 2 * np.exp(1j * cell.k * self.ports.kz[0, 0] * heights[0])
        solution = solve_linear(self._system(ranks), problem.solver, ranks)
        planes = len(self.column.plane_weights.T)
        self.planes, self.levels = (
            solution[: planes * edges].reshape(planes, edges),
            solution[planes * edges :].reshape(planes - 1, -1),
        )

    def _masses(self, elements: Array | float) -> list[tuple[Array, Array]]:
        """For the whole section and for the pillar alone: ε times the weights of the planes, and of the levels."""
        parts = self.around * elements, (self.cell.pillar - self.around) * self.in_layer * elements
        return [(part @ self.column.plane_weights, part @ self.column.level_weights) for part in parts]

    def _system(self, ranks: Ranks) -> System:
        """Each rank builds the rows of some planes and levels. Unknowns are all the planes', then all the levels'."""
        section, column, ports, k = self.section, self.column, self.ports, self.cell.k
        diagonal, count = sparse.diags_array, len(column.level_weights.T)
        weights = diagonal(column.level_weights.sum(axis=0))
        across = [
            (diagonal(column.plane_weights.sum(axis=0)), section.curl_curl),
            (column.slope.T @ weights @ column.slope, section.edge_mass[0]),
        ]
        along = [(weights, section.laplacian)]
        for (planes, levels), edge_mass, nodal_mass in zip(
            self._masses(1.0), section.edge_mass, section.nodal_mass, strict=True
        ):
            across.append((diagonal(-(k**2) * planes), edge_mass))
            along.append((diagonal(-(k**2) * levels), nodal_mass))
        for end, admittances in zip((0, count), ports.admittances, strict=True):
            across.append(
                (
                    diagonal(1.0 * (np.arange(count + 1) == end)),
                    sparse.csr_array(-1j * k * (ports.overlaps.T * admittances) @ ports.overlaps),
                )
            )
        mixed = -column.slope.T @ weights

        edges, nodes = section.gradient.shape
        starts = np.r_[np.arange(count + 1) * edges, (count + 1) * edges + np.arange(count + 1) * nodes]
        share = ranks.share(int(starts[-1]))
        first, last = np.searchsorted(starts, [share.start, share.stop])
        own_planes, own_levels = slice(first, last), slice(max(first - count - 1, 0), max(last - count - 1, 0))

        def rows(terms: list[tuple[Any, Any]], part: slice) -> Any:
            products = [sparse.kron(sparse.csr_array(z)[part], flat, format="csr") for z, flat in terms]
            return sum(products[1:], products[0])

        upper = [rows(across, own_planes), rows([(mixed, section.gradient)], own_planes)]
        lower = [rows([(mixed.T, section.gradient.T)], own_levels), rows(along, own_levels)]
        rhs = np.zeros(starts[-1], complex)
        rhs[:edges] = -2j * k * (ports.admittances[0] * self.incident) @ ports.overlaps
        owned = range(starts[first], starts[last])
        return System(sparse.block_array([upper, lower], format="csr"), rhs[owned.start : owned.stop], owned, True)

    def _absorbed(self, elements: Array) -> float:
        total = 0.0
        for weights, edge_mass, nodal_mass in zip(
            self._masses(elements), self.section.edge_mass, self.section.nodal_mass, strict=True
        ):
            for weight, values, mass in zip(weights, (self.planes, self.levels), (edge_mass, nodal_mass), strict=True):
                total += weight.imag @ (values.conj() * (values @ mass)).sum(axis=1).real
        return self.cell.k * total

    def outputs(self) -> dict[str, Any]:
        cell, ports, problem = self.cell, self.ports, self.cell.problem
        indices, half = ports.kz[:, 0], problem.period / 2
        incoming = indices[0].real * half**2
        leaving = np.array([ports.overlaps @ self.planes[0] - self.incident, ports.overlaps @ self.planes[-1]])
        reflected, transmitted = (abs(leaving) ** 2 * ports.admittances.real).sum(axis=1) / incoming
        transmitted, absorbed = (
            transmitted + self._absorbed(self.over_layer) / incoming,
            self._absorbed(self.in_layer) / incoming,
        )
        bottom, top = (ports.overlaps[0] @ self.planes[self.column.plane_at(z)] / half for z in (0, problem.height))
        if cell.below.imag:  # what the substrate absorbs of the returning light counts as reflected
            reflected = 1 + 2 * indices[0].imag * bottom.imag / indices[0].real - transmitted - absorbed
        check_power(transmitted + reflected + absorbed if cell.below.imag else 1.0, transmitted, reflected, absorbed)
        lower, upper = problem.reference_planes or (0, problem.height)
        shift = np.exp(1j * cell.k * (indices[1] * (upper - problem.height) - indices[0] * lower))
        return {
            "jxx": complex(top * shift * math.sqrt(indices[1].real / indices[0].real)),
            "transmittance_x": float(transmitted),
            "reflectance_x": float(reflected),
            "absorptance_x": float(absorbed),
        }

    def field(self, x: Array, y: Array, z: Array) -> Array:
        period, heights = self.cell.problem.period, self.column.heights
        x, y = (grid.ravel() for grid in np.meshgrid(*((along + period / 2) % period - period / 2 for along in (x, y))))
        from_planes, from_levels = self.column.interpolation(z.clip(heights[0], heights[-1]))
        inward = 1 - 1e-9
        field = self.section.evaluate(
            from_planes @ self.planes, from_levels @ self.levels, abs(x) * inward, abs(y) * inward
        )
        field[1] *= np.sign(x * y)
        field[2] *= np.sign(x)
        field[:, (z < heights[0] - 1e-9) | (z > heights[-1] + 1e-9)] = np.nan
        return field


class CellSolution(NamedOutputs):
    """The outputs by name, as in `solution["jxx"]`, and the near field."""

    def __init__(self, along_x: _Response, turned: _Response) -> None:
        self._responses = along_x, turned
        both = along_x.outputs() | {TURNED[name]: value for name, value in turned.outputs().items()}
        self.outputs = {name: both[name] for name in TURNED}

    def field(self, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Array:
        """E on a grid, as [incident polarisation, component, z, y, x]. NaN beyond the ports."""
        xs, ys, zs = (np.atleast_1d(np.asarray(along, float)) for along in (x, y, z))
        along_x = self._responses[0].field(xs, ys, zs).reshape(3, len(zs), len(ys), len(xs))
        along_y = self._responses[1].field(ys, xs, zs).reshape(3, len(zs), len(xs), len(ys))
        return np.stack([along_x, along_y[[1, 0, 2]].swapaxes(2, 3)])


def solve_once(problem: MetaAtom, ranks: Ranks) -> CellSolution:
    """Solve on the mesh that the problem's `order` and `edge_layers` ask for."""
    along_x = _Response(problem, ranks)
    return CellSolution(along_x, along_x if problem.turned() == problem else _Response(problem.turned(), ranks))
