"""The 2D Helmholtz equation, by finite elements or finite differences.

    −∇·a∇u − k²bu = ikJ

u is the field along z, k the wavenumber in vacuum, and J the sources' current. For Ez, a = 1 and b = ε; for Hz,
a = 1/ε and b = 1. The code calls a the stiffness. Time dependence is exp(−iωt), and lengths are in µm. Powers are in
units of a plane wave of amplitude 1 in vacuum crossing 1 µm, in which the flux of power is Im(a u* ∇u) / k.

A solve passes through the modules in this order:

    scene, region, guides, absorber      the materials and the extent of what is solved
    accuracy, meshing                    how fine the mesh is, and of which kind
    mesh, elements                       the weak form, and what the kinds of mesh share
      quad_layout, axis, quads             rectangles of high order
      curves, outline, tracing,
      triangle_sizes, triangulation,
      unit_triangle, triangle_nodes,
      triangles                            curved triangles of high order
      five_point                           order 1
    node_share                           which nodes each rank holds
    ports, modal_ends, background        exact boundaries, and the incident wave
    solver                               the linear system, and refinement
    powers, far_field, solution          the outputs
"""

from neon_hpc.solvers.helmholtz.solution import Solution
from neon_hpc.solvers.helmholtz.solver import solve

__all__ = ["Solution", "solve"]
