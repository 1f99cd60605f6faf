"""An upright pillar in a few Fourier orders, for the cheap and smooth guess that a surrogate corrects.

Stored surrogates have learned the errors of exactly these numbers, so they must never change.
"""

from neon_hpc.solvers.modal.coarse.pillar import solve_pillar_by_fourier

__all__ = ["solve_pillar_by_fourier"]
