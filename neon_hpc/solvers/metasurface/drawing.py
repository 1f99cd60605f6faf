"""A metasurface's pillars from above, drawn before any solve."""

import math

import numpy as np
from matplotlib import collections, patches
from matplotlib.figure import SubFigure

from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.solvers.metasurface.scene import PillarScene

_OUTLINES = {"rectangle": np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])}
_ROUND_OUTLINE = np.exp(1j * np.linspace(0, math.tau, 32, endpoint=False))
_SURROUND_COLOURS = {"periodic": "white", "glass": "white", "opaque": "0.25"}


def draw(problem: Metasurface, figure: SubFigure) -> None:
    """Draw every pillar, and the array's edge."""
    scene = PillarScene.of(problem)
    micrometres = problem.wavelength / math.tau
    outline = _OUTLINES.get(scene.kind, _ROUND_OUTLINE)
    corners = micrometres * (scene.footprints(outline) + ((scene.places + 0.5) @ scene.lattice)[:, None])
    edge = micrometres * (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * scene.cells) @ scene.lattice

    axes = figure.subplots()
    axes.add_patch(patches.Polygon(np.stack([edge.real, edge.imag], -1), facecolor="white", edgecolor="0.15", ls="--"))
    axes.add_collection(collections.PolyCollection(list(np.stack([corners.real, corners.imag], -1)), linewidth=0))
    axes.autoscale()
    columns, rows = scene.cells
    axes.set(
        aspect="equal",
        facecolor=_SURROUND_COLOURS[problem.surround],
        xlabel="x (µm)",
        ylabel="y (µm)",
        title=f"{rows} rows of {columns}, {problem.height:g} µm high; the surround is {problem.surround}",
    )
