"""The cross-section of a quarter cell, in NGSolve's elements: edge elements for (Ex, Ey) and nodal ones for Ez.

Light polarised along x has no tangential E on the planes x = 0 and x = period / 2, and no tangential H on those of y.
"""

import math
from typing import Any

import ngsolve as ng
import numpy as np
from netgen import geom2d, meshing
from scipy import sparse

from neon_hpc.arrays import Array
from neon_hpc.solvers.unit_cell.resolution import LAYER_RATIO, Cell

ng.SetNumThreads(1)
ng.ngsglobals.msg_level = 0


def _rectilinear_mesh(cell: Cell) -> Any:
    xs, ys = cell.lateral_lines(0), cell.lateral_lines(1)
    mesh = meshing.Mesh(dim=2)
    points = [[mesh.Add(meshing.MeshPoint(meshing.Pnt(x, y, 0))) for y in ys] for x in xs]
    regions = [mesh.AddRegion(name, dim=2) for name in ("around", "pillar")]
    for i, j in np.ndindex(len(xs) - 1, len(ys) - 1):
        inside = any(
            xs[i] + xs[i + 1] < length and ys[j] + ys[j + 1] < width
            for length, width in cell.problem.shape.rectangles()
        )
        mesh.Add(
            meshing.Element2D(
                regions[int(inside)], [points[i][j], points[i + 1][j], points[i + 1][j + 1], points[i][j + 1]]
            )
        )
    wall = mesh.AddRegion("electric", dim=1)
    for column in (points[0], points[-1]):
        for j in range(len(ys) - 1):
            mesh.Add(meshing.Element1D([column[j], column[j + 1]], index=wall))
    return ng.Mesh(mesh)


def _elliptical_mesh(cell: Cell) -> Any:
    half = cell.problem.period / 2
    a, b = (min(size / 2, half * 0.999) for size in (cell.problem.shape.length, cell.problem.shape.width))
    geometry = geom2d.SplineGeometry()
    centre, right, corner, top, bend = (
        geometry.AppendPoint(*place) for place in ((0, 0), (half, 0), (half, half), (0, half), (a, b))
    )
    on_x, on_y = geometry.AppendPoint(a, 0), geometry.AppendPoint(0, b)
    geometry.Append(
        ["spline3", on_x, bend, on_y], leftdomain=2, rightdomain=1, bc="face", hpref=1, maxh=0.4 * math.hypot(a, b)
    )
    sides = [
        (centre, on_x, 2),
        (on_x, right, 1),
        (right, corner, 1),
        (corner, top, 1),
        (top, on_y, 1),
        (on_y, centre, 2),
    ]
    for (start, end, region), name in zip(
        sides, ("magnetic", "magnetic", "electric", "magnetic", "electric", "electric"), strict=True
    ):
        geometry.Append(["line", start, end], leftdomain=region, rightdomain=0, bc=name)
    geometry.SetMaterial(1, "around")
    geometry.SetMaterial(2, "pillar")
    size = 0.8 * cell.element_size(cell.below, cell.above, cell.pillar)
    mesh = ng.Mesh(geometry.GenerateMesh(maxh=size, curvaturesafety=1, segmentsperedge=0.5, grading=0.9))
    if cell.edge_layers:
        mesh.RefineHP(cell.edge_layers, LAYER_RATIO)
    mesh.Curve(max(cell.order, 3))
    return mesh


def _free(space: Any) -> Array:
    return np.flatnonzero(list(space.FreeDofs()))


class SectionMatrices:
    """The matrices of the cross-section. Those of mass come as (whole section, pillar alone)."""

    def __init__(self, cell: Cell) -> None:
        shape = cell.problem.shape
        is_curved = shape.kind == "ellipse" and min(shape.length, shape.width) > 1e-4 * cell.problem.period
        self.mesh = _elliptical_mesh(cell) if is_curved else _rectilinear_mesh(cell)
        # Nédélec's first kind: it holds the gradients of the nodal elements, and no more than it needs beside them.
        self.edge_space = ng.HCurl(self.mesh, order=cell.order - (not is_curved), type1=is_curved, dirichlet="electric")
        self.nodal_space = ng.H1(self.mesh, order=cell.order, dirichlet="electric")
        self._free_edges = _free(self.edge_space)
        (u, v), (w, z) = self.edge_space.TnT(), self.nodal_space.TnT()
        whole = ng.dx(bonus_intorder=2 * is_curved)
        pillar = self.mesh.MaterialCF({"pillar": 1}, default=0)
        self.curl_curl = self._matrix(ng.curl(u) * ng.curl(v) * whole, self.edge_space)
        self.edge_mass = [self._matrix(weight * u * v * whole, self.edge_space) for weight in (1, pillar)]
        self.laplacian = self._matrix(ng.grad(w) * ng.grad(z) * whole, self.nodal_space)
        self.nodal_mass = [self._matrix(weight * w * z * whole, self.nodal_space) for weight in (1, pillar)]
        self.gradient = self._matrix(ng.grad(w) * v * whole, self.edge_space, self.nodal_space)

    def overlap(self, kx: float, ky: float, amplitude_x: float, amplitude_y: float) -> Array:
        """Of each edge function with the wave (ax cos kx·x cos ky·y, ay sin kx·x sin ky·y)."""
        x, y = kx * ng.x, ky * ng.y
        wave = ng.CF((amplitude_x * ng.cos(x) * ng.cos(y), amplitude_y * ng.sin(x) * ng.sin(y)))
        form = ng.LinearForm(wave * self.edge_space.TestFunction() * ng.dx(bonus_intorder=8)).Assemble()
        return np.array(form.vec.FV().NumPy()[self._free_edges])

    def evaluate(self, edge_values: Array, nodal_values: Array, x: Array, y: Array) -> Array:
        """Ex, Ey and Ez as [component, plane, point], from the coefficients of each plane."""
        points, components = self.mesh(x, y), []
        for space, planes in ((self.edge_space, edge_values), (self.nodal_space, nodal_values)):
            function, values, free = ng.GridFunction(space), [], _free(space)
            for coefficients in (*planes.real, *planes.imag):
                function.vec.FV().NumPy()[free] = coefficients
                values.append(function(points))
            real, imaginary = np.split(np.array(values), 2)
            components.append(np.moveaxis(real + 1j * imaginary, -1, 0))
        return np.concatenate(components)

    def _matrix(self, integral: Any, test: Any, trial: Any = None) -> sparse.csr_array:
        form = (
            ng.BilinearForm(test, check_unused=False)
            if trial is None
            else ng.BilinearForm(trialspace=trial, testspace=test)
        )
        form += integral
        matrix = form.Assemble().mat
        values, columns, starts = (np.array(part) for part in matrix.CSR())
        whole = sparse.csr_array((values, columns, starts.astype(np.int32)), shape=(matrix.height, matrix.width))
        return whole[_free(test)][:, _free(test if trial is None else trial)]
