"""A pillar in its cell, from above and from the side, drawn before any solve."""

from typing import assert_never

import numpy as np
from matplotlib import patches
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from neon_hpc.problems.meta_atom import Footprint, MetaAtom
from neon_hpc.solvers.drawing import MESH_COLOUR, MESH_LINE_WIDTH, draw_incident_wave
from neon_hpc.solvers.unit_cell.resolution import Cell

PILLAR_COLOUR = "#5b9bd5"
SUBSTRATE_COLOUR = "#dbe8f5"
MARGIN = 0.4  # below and above the pillar, as a share of its height


def draw(problem: MetaAtom, figure: SubFigure) -> None:
    """Draw the view from above on the left, and that from the side on the right."""
    cell = Cell.of(problem)
    above, side = figure.subplots(1, 2)
    across = (-problem.side / 2, problem.side / 2)
    margin = MARGIN * problem.height

    for outline in _outlines(problem.shape):
        above.add_patch(outline)
    method = "the modal method needs no mesh" if problem.method == "rcwa" else "with the mesh of a quarter cell"
    above.set(xlim=across, ylim=across, aspect="equal", xlabel="x (µm)", ylabel="y (µm)", title=f"from above; {method}")

    for length, _ in problem.shape.rectangles():
        side.add_patch(patches.Rectangle((-length / 2, 0), length, problem.height, color=PILLAR_COLOUR))
    side.axhspan(-margin, 0, color=SUBSTRATE_COLOUR)
    draw_incident_wave(side, (0, -0.9 * margin), (0, -0.1 * margin))
    if problem.method == "fem":
        _draw_mesh(above, side, cell)
    permittivities = {"pillar": cell.media[0][1], "below": cell.below, "above": cell.above}
    media = [f"{name} {np.round(epsilon, 3):g}".removesuffix("+0j") for name, epsilon in permittivities.items()]
    side.set(xlim=across, ylim=(-margin, problem.height + margin), aspect="equal", xlabel="x (µm)", ylabel="z (µm)")
    side.set_title(f"at {problem.wavelength:.4g} µm\nε: {', '.join(media)}")


def _outlines(shape: Footprint) -> list[patches.Patch]:
    match shape.upright_kind:
        case "ellipse":
            return [patches.Ellipse((0, 0), *shape.extent, color=PILLAR_COLOUR)]
        case "rectangle" | "cross":
            return [
                patches.Rectangle((-length / 2, -width / 2), length, width, color=PILLAR_COLOUR)
                for length, width in shape.rectangles()
            ]
        case unknown:
            assert_never(unknown)


def _draw_mesh(above: Axes, side: Axes, cell: Cell) -> None:
    half = cell.problem.side / 2
    heights = cell.heights()
    side.hlines(heights, 0, half, color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH)
    if cell.problem.shape.kind in ("rectangle", "cross"):  # others get triangles, which only a solve makes
        side.vlines(cell.lateral_lines(0), heights[0], heights[-1], color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH)
        above.vlines(cell.lateral_lines(0), 0, half, color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH)
        above.hlines(cell.lateral_lines(1), 0, half, color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH)
