"""Solvers: a problem goes in, and numbers come out. The names here are those that a new solver needs."""

from neon_hpc.compute import Compute
from neon_hpc.solvers.base import Cost, FieldExtent, Output, Solver, Survey, Symmetry

__all__ = ["Compute", "Cost", "FieldExtent", "Output", "Solver", "Survey", "Symmetry"]
