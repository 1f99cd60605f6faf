"""The exact Fourier coefficients of one layer of a unit cell, with their gradients.

By the divergence theorem, those of shapes are integrals along the visible boundaries. `boundaries` finds in NumPy which
pieces of the outlines are visible, `quadrature` lays Gauss points on them, and `integrals` sums over the points. A
pixel map is summed pixel by pixel (`maps`), but for the pixels that an outline cuts, which count as small shapes.
"""

from neon_hpc.solvers.modal.spectra.layer import LayerCoefficients, LayerSpectra

__all__ = ["LayerCoefficients", "LayerSpectra"]
