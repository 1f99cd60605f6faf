"""What is to be solved: shapes, materials and sources, as frozen dataclasses.

`Helmholtz` is a 2D problem, `UnitCell` any periodic cell, and `MetaAtom` the short way to write a cell of one pillar.
`Metasurface` is an array of unlike pillars. `neon_hpc.solve` takes each. Lengths are in µm and angles in degrees. Time
dependence is exp(−iωt), so loss is a positive imaginary part.

Every argument is given by keyword, and is also a key of a campaign file. The classes check their arguments, and raise
`neon_hpc.errors.InputError`. A list or an array may stand for a tuple. For `neon_hpc.solvers.modal.solve`, a torch
tensor may stand for any real or complex number, to give a batch or a gradient.
"""

from neon_hpc.problems.helmholtz import Absorber, Domain, Helmholtz, IterativeSolver
from neon_hpc.problems.lattice import HexagonalLattice
from neon_hpc.problems.materials import Material
from neon_hpc.problems.meta_atom import Footprint, MetaAtom
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.problems.pillars import Pillars
from neon_hpc.problems.shapes import Circle, Ellipse, LayoutShape, Pixels, Polygon, Rectangle
from neon_hpc.problems.sources import LineProbe, LineSource, PlaneWave, PointProbe, PointSource
from neon_hpc.problems.unit_cell import Layer, UnitCell

__all__ = [
    "Absorber",
    "Circle",
    "Domain",
    "Ellipse",
    "Footprint",
    "Helmholtz",
    "HexagonalLattice",
    "IterativeSolver",
    "Layer",
    "LayoutShape",
    "LineProbe",
    "LineSource",
    "Material",
    "MetaAtom",
    "Metasurface",
    "Pillars",
    "Pixels",
    "PlaneWave",
    "PointProbe",
    "PointSource",
    "Polygon",
    "Rectangle",
    "UnitCell",
]
