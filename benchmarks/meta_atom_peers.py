"""The reference pillars by other people's solvers, each at its best. Every function gives Jxx and Jyy."""

import numpy as np

from benchmarks.cell_peers import Fmmax, Meent, RasterCell

PILLAR, GLASS, PERIOD, HEIGHT = 2.4, 1.46, 0.4, 0.6
PIXELS = 200  # of 2 nm, on whose edges every face of the reference pillars lies


def by_peer(length, width, wavelength, peer):
    """Moving a pillar within its cell does not change the straight-through wave."""
    centres = (np.arange(PIXELS) + 0.5) * PERIOD / PIXELS
    epsilon = np.where((centres < length) & (centres[:, None] < width), PILLAR**2, 1.0)
    outputs = peer.solve(RasterCell(wavelength, ((PERIOD, 0), (0, PERIOD)), ((HEIGHT, epsilon),), below=GLASS**2))
    return outputs["jxx"], outputs["jyy"]


def by_fmmax(length, width, wavelength, terms, formulation):
    return by_peer(length, width, wavelength, Fmmax(terms, formulation))


def by_meent(length, width, wavelength, highest):
    return by_peer(length, width, wavelength, Meent((highest, highest)))


def by_ngsolve_script(script):
    """From a file whose jxx(length, width, wavelength, *settings), in nm, gives (Jxx, unknowns)."""
    import runpy

    jxx = runpy.run_path(script)["jxx"]
    return lambda length, width, wavelength, *settings: [
        jxx(a * 1e3, b * 1e3, wavelength * 1e3, *settings)[0] for a, b in ((length, width), (width, length))
    ]
