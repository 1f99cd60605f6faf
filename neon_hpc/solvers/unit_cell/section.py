"""The cross-section of a quarter cell, in NGSolve's elements: edge elements for (Ex, Ey) and nodal ones for Ez.

Light polarised along x has no tangential E on the planes x = 0 and x = period / 2, and no tangential H on those of y::

                     magnetic
                  ┌────────────┐
                  │   around   │
        electric  ├───────┐    │  electric
                  │pillar │    │
                  └───────┴────┘
                     magnetic

The unknowns on an electric wall are left out. A magnetic wall is what the weak form gives by itself.
"""

import math
from typing import NamedTuple, assert_never

import ngsolve as ng
import numpy as np
from netgen import geom2d, meshing
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.solvers.unit_cell.resolution import LAYER_RATIO, Cell

ng.SetNumThreads(1)
ng.ngsglobals.msg_level = 0

_THINNEST_ELLIPSE = 1e-4  # in periods; a thinner one is meshed as its box
_WIDEST_ELLIPSE = 0.999  # in periods; one that touched the wall could not be meshed
# Netgen's numbers for the regions of an ellipse's cell.
_OUTSIDE = 0
_AROUND = 1
_PILLAR = 2


class SectionMass(NamedTuple):
    """The mass matrices of a part of the cross-section: ∫ u · v of the edge functions, and ∫ w z of the nodal ones."""

    edge: sparse.csr_array
    nodal: sparse.csr_array


class SectionMatrices:
    """The matrices of the cross-section, for edge functions u and v and nodal functions w and z.

    Attributes:
        curl_curl: ∫ curl u curl v.
        laplacian: ∫ grad w · grad z.
        gradient: ∫ grad w · v, as [edge function, nodal function].
        whole_mass: The masses of the whole section.
        pillar_mass: The masses of the pillar alone.
    """

    def __init__(self, cell: Cell) -> None:
        # Nédélec's first kind holds the gradients of the nodal elements, and no more than it needs beside them.
        # NGSolve's quadrilaterals are of that kind as they are, and count their order from 0.
        if _is_curved(cell.problem):
            self._mesh = _elliptical_mesh(cell)
            edges = ng.HCurl(self._mesh, order=cell.order, type1=True, dirichlet="electric")
            area = ng.dx(bonus_intorder=2)
        else:
            self._mesh = _rectilinear_mesh(cell)
            edges = ng.HCurl(self._mesh, order=cell.order - 1, type1=False, dirichlet="electric")
            area = ng.dx(bonus_intorder=0)
        nodes = ng.H1(self._mesh, order=cell.order, dirichlet="electric")
        self._edge_space = edges
        self._nodal_space = nodes
        self._free_edges = _free(edges)

        u, v = edges.TnT()
        w, z = nodes.TnT()
        self.curl_curl = _assembled(ng.curl(u) * ng.curl(v) * area, edges)
        self.laplacian = _assembled(ng.grad(w) * ng.grad(z) * area, nodes)
        self.gradient = _assembled(ng.grad(w) * v * area, edges, trial=nodes)
        self.whole_mass, self.pillar_mass = (
            SectionMass(_assembled(weight * u * v * area, edges), _assembled(weight * w * z * area, nodes))
            for weight in (1, self._mesh.MaterialCF({"pillar": 1}, default=0))
        )

    def overlap(self, kx: float, ky: float, amplitude_x: float, amplitude_y: float) -> Array:
        """Integrate each edge function with the wave (ax cos kx·x cos ky·y, ay sin kx·x sin ky·y)."""
        phase_x = kx * ng.x
        phase_y = ky * ng.y
        wave = ng.CF((amplitude_x * ng.cos(phase_x) * ng.cos(phase_y), amplitude_y * ng.sin(phase_x) * ng.sin(phase_y)))
        form = ng.LinearForm(wave * self._edge_space.TestFunction() * ng.dx(bonus_intorder=8)).Assemble()
        return np.array(form.vec.FV().NumPy()[self._free_edges])

    def evaluate(self, edge_values: Array, nodal_values: Array, x: Array, y: Array) -> Array:
        """Give Ex, Ey and Ez as [component, height, point], from the coefficients at each height."""
        points = self._mesh(x, y)
        return np.concatenate(
            [_values_at(points, self._edge_space, edge_values), _values_at(points, self._nodal_space, nodal_values)]
        )


def _values_at(points: Array, space: ng.FESpace, coefficients: Array) -> Array:
    """Evaluate complex functions of a real space, one for each row of coefficients, as [component, row, point]."""
    function = ng.GridFunction(space)
    free = _free(space)
    values = []
    for row in (*coefficients.real, *coefficients.imag):
        function.vec.FV().NumPy()[free] = row
        values.append(function(points))
    real, imaginary = np.split(np.array(values), 2)
    return np.moveaxis(real + 1j * imaginary, -1, 0)


def _free(space: ng.FESpace) -> Array:
    """Give the numbers of the unknowns that do not lie on an electric wall."""
    return np.flatnonzero(list(space.FreeDofs()))


def _assembled(integral: ng.comp.SumOfIntegrals, test: ng.FESpace, trial: ng.FESpace | None = None) -> sparse.csr_array:
    """Assemble an integral among the free unknowns. Without a `trial` space, both functions are of the `test` space."""
    if trial is None:
        trial = test
        form = ng.BilinearForm(test, check_unused=False)
    else:
        form = ng.BilinearForm(trialspace=trial, testspace=test)
    form += integral
    matrix = form.Assemble().mat
    values, columns, starts = (np.array(part) for part in matrix.CSR())
    whole = sparse.csr_array((values, columns, starts.astype(np.int32)), shape=(matrix.height, matrix.width))
    return whole[_free(test)][:, _free(trial)]


def _is_curved(problem: MetaAtom) -> bool:
    """Tell whether the footprint needs the mesh of an ellipse, or else that of its rectangles."""
    match problem.shape.upright_kind:
        case "rectangle" | "cross":
            return False
        case "ellipse":
            return min(problem.shape.extent) > _THINNEST_ELLIPSE * problem.side
        case unknown:
            assert_never(unknown)


def _rectilinear_mesh(cell: Cell) -> ng.Mesh:
    """Make a mesh of rectangles on the cell's lateral lines."""
    xs = cell.lateral_lines(0)
    ys = cell.lateral_lines(1)
    mesh = meshing.Mesh(dim=2)
    points = [[mesh.Add(meshing.MeshPoint(meshing.Pnt(x, y, 0))) for y in ys] for x in xs]
    around = mesh.AddRegion("around", dim=2)
    pillar = mesh.AddRegion("pillar", dim=2)
    rectangles = cell.problem.shape.rectangles()
    for i, j in np.ndindex(len(xs) - 1, len(ys) - 1):
        is_inside = any(xs[i] + xs[i + 1] < length and ys[j] + ys[j + 1] < width for length, width in rectangles)
        corners = [points[i][j], points[i + 1][j], points[i + 1][j + 1], points[i][j + 1]]
        mesh.Add(meshing.Element2D(pillar if is_inside else around, corners))
    wall = mesh.AddRegion("electric", dim=1)
    for column in (points[0], points[-1]):
        for j in range(len(ys) - 1):
            mesh.Add(meshing.Element1D([column[j], column[j + 1]], index=wall))
    return ng.Mesh(mesh)


def _elliptical_mesh(cell: Cell) -> ng.Mesh:
    """Make a mesh of curved triangles, with the edge layers along the ellipse's outline."""
    half = cell.problem.side / 2
    shape = cell.problem.shape
    semi_x, semi_y = (min(size / 2, half * _WIDEST_ELLIPSE) for size in shape.extent)
    geometry = geom2d.SplineGeometry()
    centre, right, corner, top = (geometry.AppendPoint(x, y) for x, y in ((0, 0), (half, 0), (half, half), (0, half)))
    bend = geometry.AppendPoint(semi_x, semi_y)  # the control point of the arc
    on_x = geometry.AppendPoint(semi_x, 0)
    on_y = geometry.AppendPoint(0, semi_y)
    arc_size = 0.4 * math.hypot(semi_x, semi_y)
    arc = ["spline3", on_x, bend, on_y]
    geometry.Append(arc, leftdomain=_PILLAR, rightdomain=_AROUND, bc="face", hpref=1, maxh=arc_size)
    for start, end, region, wall in (
        (centre, on_x, _PILLAR, "magnetic"),
        (on_x, right, _AROUND, "magnetic"),
        (right, corner, _AROUND, "electric"),
        (corner, top, _AROUND, "magnetic"),
        (top, on_y, _AROUND, "electric"),
        (on_y, centre, _PILLAR, "electric"),
    ):
        geometry.Append(["line", start, end], leftdomain=region, rightdomain=_OUTSIDE, bc=wall)
    geometry.SetMaterial(_AROUND, "around")
    geometry.SetMaterial(_PILLAR, "pillar")
    size = 0.8 * cell.element_size(cell.below, cell.above, cell.pillar)
    mesh = ng.Mesh(geometry.GenerateMesh(maxh=size, curvaturesafety=1, segmentsperedge=0.5, grading=0.9))
    if cell.edge_layers:
        mesh.RefineHP(cell.edge_layers, LAYER_RATIO)
    mesh.Curve(max(cell.order, 3))
    return mesh
