"""The 2D Helmholtz equation, −∇·a∇u − k²bu = ikJ. For Ez, a = 1 and b = ε; for Hz, a = 1/ε and b = 1."""

from neon_hpc.solvers.helmholtz.solution import Solution
from neon_hpc.solvers.helmholtz.solver import solve

__all__ = ["Solution", "solve"]
