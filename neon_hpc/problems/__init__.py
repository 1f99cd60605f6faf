"""What is to be solved: shapes, materials and sources, as frozen dataclasses."""

from neon_hpc.problems.helmholtz import Absorber, Domain, Helmholtz, IterativeSolver
from neon_hpc.problems.materials import Material
from neon_hpc.problems.meta_atom import Footprint, MetaAtom
from neon_hpc.problems.shapes import Circle, Pixels, Polygon, Rectangle
from neon_hpc.problems.sources import LineProbe, LineSource, PlaneWave, PointProbe, PointSource

__all__ = [
    "Absorber",
    "Circle",
    "Domain",
    "Footprint",
    "Helmholtz",
    "IterativeSolver",
    "LineProbe",
    "LineSource",
    "Material",
    "MetaAtom",
    "Pixels",
    "PlaneWave",
    "PointProbe",
    "PointSource",
    "Polygon",
    "Rectangle",
]
