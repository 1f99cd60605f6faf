"""The functions across a cell, edge ones for (Ex, Ey) and nodal ones for Ez, and their integrals.

In a whole cell, a function is multiplied by exp(i q · R) from one cell to that at R. An upright pillar needs only a
quarter. There, light polarised along x has no tangential E on the planes x = 0 and x = period / 2, and no tangential H
on those of y::

                     magnetic
                  ┌────────────┐
                  │   around   │
        electric  ├───────┐    │  electric
                  │pillar │    │
                  └───────┴────┘
                     magnetic

The unknowns on an electric wall are left out. A magnetic wall is what the weak form gives by itself.

Where the mesh moves by w for each unit of z, an edge function e tilts with it, so that it has no part along the
vertices' paths. With f and g for the functions along z that multiply e and a nodal function n,

    E = f (e, −w · e),    curl E = f curl e (w, 1) + f′ (ẑ × e, 0);
    E = g (0, n),         curl E = g (grad n × ẑ, 0).
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.unit_cell.mesh import Block, Located, SectionMesh, Slab, map_weights
from neon_hpc.solvers.unit_cell.numbering import EDGE, NODAL, Numbering, number_functions
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.torus import cross


class Fields(NamedTuple):
    """What one family of functions gives in a block, each as [element, function, component, point].

    Attributes:
        field: The factor of the function along z in E.
        curl: Its factor in curl E.
        curl_by_slope: The factor of its slope in curl E.
    """

    field: Array
    curl: Array
    curl_by_slope: Array


class Pattern:
    """The places of the entries that join one family of functions to another.

    Attributes:
        rows: The test function of each entry.
        columns: Its trial function.
    """

    def __init__(self, test: Numbering, trial: Numbering) -> None:
        places = []
        factors = []
        for block in range(len(test.numbers)):
            places.append((test.numbers[block][:, :, None] * trial.size + trial.numbers[block][:, None]).ravel())
            factors.append((test.factors[block].conj()[:, :, None] * trial.factors[block][:, None]).ravel())
        factor = np.concatenate(factors)
        used = np.flatnonzero(factor)
        distinct, entries = np.unique(np.concatenate(places)[used], return_inverse=True)
        self.rows, self.columns = np.divmod(distinct, max(trial.size, 1))
        self._summing = sparse.csr_array((factor[used], (entries, used)), shape=(len(distinct), len(factor)))

    def entries(self, by_block: list[Array]) -> Array:
        """Add up the elements' own matrices, which each block gives as [element, test, trial]."""
        return np.asarray(self._summing @ np.concatenate([matrices.ravel() for matrices in by_block]))


class Section:
    """The functions on a mesh.

    Attributes:
        mesh: The mesh.
        numberings: The unknowns of the edge functions, and those of the nodal ones.
        area: The area that is meshed.
    """

    def __init__(self, cell: Cell, mesh: SectionMesh) -> None:
        self.mesh = mesh
        self._cell = cell
        self.numberings = number_functions(cell, mesh)
        self.area = mesh.torus.area / (4 if cell.upright else 1)

    @cached_property
    def _at_quadrature(self) -> list[tuple[Array, Array, list[Array]]]:
        """Each block's quadrature points and weights, and the values of both families of functions there."""
        rules = [block.shape.quadrature(self._cell.order + 2) for block in self.mesh.blocks]
        return [
            (points, weights, [family.values() for family in block.shape.functions(self._cell.order, points)])
            for block, (points, weights) in zip(self.mesh.blocks, rules, strict=True)
        ]

    def weighted_fields(self, slab: Slab, z: float) -> list[list[Fields]]:
        """Give the fields at the quadrature points, times the roots of their weights, as [block][family]."""
        by_block = []
        for block, (points, weights, values) in zip(self.mesh.blocks, self._at_quadrature, strict=True):
            nodes, slopes = block.at_height(slab, z)
            place, *to_tangents = map_weights(block.shape, points)
            along_xi, along_eta = nodes @ to_tangents
            roots = np.sqrt(weights * cross(along_xi, along_eta))[:, None, None]
            families = _mapped(values, along_xi, along_eta, slopes @ place)
            by_block.append([Fields(*(roots * part for part in fields)) for fields in families])
        return by_block

    def overlaps(self, wavevectors: Array, slab: Slab, z: float) -> Array:
        """Give the means of Ex and Ey times exp(−i q · r) over the cell, as [q, component, edge function]."""
        numbering = self.numberings[EDGE]
        means = np.zeros((len(wavevectors) * 2, numbering.size), complex)
        for number, block in enumerate(self.mesh.blocks):
            nodes = block.at_height(slab, z)[0]
            widest_phase = abs(wavevectors).max() * abs(nodes - nodes[:, :1]).max()
            points, weights = block.shape.quadrature(self._cell.order + 2 + math.ceil(widest_phase / 2))
            places, along_xi, along_eta = nodes @ map_weights(block.shape, points)
            edge = block.shape.functions(self._cell.order, points)[EDGE].values()
            vectors = _covariant(edge, along_xi, along_eta) * (weights * cross(along_xi, along_eta))[:, None]
            components = np.array([vectors.real, vectors.imag], complex)
            in_elements = np.array([(components @ self._waves(q, places)[..., None]).ravel() for q in wavevectors])
            means += in_elements.reshape(len(means), -1) @ numbering.spreading(number)
        return means.reshape(len(wavevectors), 2, -1) / self.area

    def _waves(self, wavevector: complex, places: Array) -> Array:
        """Give exp(−i q · r) for Ex and Ey. Over a quarter, take the part that is even like Ex, or odd like Ey."""
        phase_x = wavevector.real * places.real
        phase_y = wavevector.imag * places.imag
        if self._cell.upright:
            return np.array([np.cos(phase_x) * np.cos(phase_y), -np.sin(phase_x) * np.sin(phase_y)])
        return np.asarray(np.exp(-1j * (phase_x + phase_y))[None])

    def sampling(self, points: Array, slab: Slab, z: float) -> list[sparse.csr_array]:
        """Give each family's matrix from its coefficients to E, whose rows are over (component, point)."""
        matrices = [sparse.csr_array((3 * len(points), numbering.size)) for numbering in self.numberings]
        for number, located in enumerate(self.mesh.locate(points, slab, z)):
            phases = self._cell.bloch_factors(self.mesh.torus.place(located.shifts))
            rows = located.points + len(points) * np.arange(3)[:, None]
            for family, fields in enumerate(self._fields_at(self.mesh.blocks[number], located, slab, z)):
                numbering = self.numberings[family]
                values = fields.field[0] * (numbering.factors[number][located.elements].T * phases)[:, None]
                columns = numbering.numbers[number][located.elements].T[:, None]
                is_used = values != 0
                places = tuple(np.broadcast_to(part, values.shape)[is_used] for part in (rows, columns))
                matrices[family] += sparse.csr_array((values[is_used], places), shape=matrices[family].shape)
        return matrices

    def _fields_at(self, block: Block, located: Located, slab: Slab, z: float) -> list[Fields]:
        """Give the fields at points in many elements, as if those were the points of one."""
        nodes, slopes = (part[located.elements].T for part in block.at_height(slab, z))
        weights = map_weights(block.shape, located.unit_points)
        along_xi, along_eta = (weights[1:] * nodes).sum(axis=1, keepdims=True)
        values = [family.values() for family in block.shape.functions(self._cell.order, located.unit_points)]
        return _mapped(values, along_xi, along_eta, (weights[0] * slopes).sum(axis=0, keepdims=True))


def _covariant(values: Array, along_xi: Array, along_eta: Array) -> Array:
    """Map the vectors of some functions as gradients are mapped, and give them as [element, function, point]."""
    determinant = cross(along_xi, along_eta)
    gradient_xi = -1j * along_eta / determinant
    gradient_eta = 1j * along_xi / determinant
    return np.asarray(values[:, 0] * gradient_xi[:, None] + values[:, 1] * gradient_eta[:, None])


def _mapped(values: list[Array], along_xi: Array, along_eta: Array, motion: Array) -> list[Fields]:
    """Give the fields of both families, from the map's derivatives along ξ, η and z as [element, point]."""

    def in_space(across: Array, along_z: Array | float) -> Array:
        return np.stack(np.broadcast_arrays(across.real, across.imag, along_z), axis=2)

    motion = motion[:, None]
    e = _covariant(values[EDGE], along_xi, along_eta)
    curl = values[EDGE][:, 2] / cross(along_xi, along_eta)[:, None]
    gradient = _covariant(values[NODAL], along_xi, along_eta)
    nothing = np.zeros(gradient.shape)
    return [
        Fields(in_space(e, -(motion.conj() * e).real), in_space(motion * curl, curl), in_space(1j * e, 0)),
        Fields(in_space(nothing, values[NODAL][:, 2]), in_space(-1j * gradient, 0), in_space(nothing, 0)),
    ]
