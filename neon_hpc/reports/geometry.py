"""A problem's materials, mesh, sources and probes, drawn before any solve."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps, patches
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.sources import Line, PlaneWave
from neon_hpc.solvers.helmholtz.meshing import Mesher
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.unit_cell.resolution import Cell

PIXELS, MAX_MESH_NODES = 700, 1_000_000
LOSSY = 1e-3  # the share of ε that is imaginary, from which a material is hatched
METAL, SOURCE, PROBE = "#e0b040", "#d1342f", "#1a8f4c"
MATERIALS = colormaps["Blues"].with_extremes(under=METAL)
MESH: dict[str, Any] = {"color": "0.35", "linewidth": 0.35}


def drawing(problems: Mapping[str, Helmholtz | MetaAtom]) -> Figure:
    """One row for each, under its title."""
    figure = Figure((9.5, 4.8 * len(problems)), layout="constrained")
    for row, (title, problem) in zip(
        figure.subfigures(len(problems), squeeze=False).flat, problems.items(), strict=True
    ):
        row.suptitle(title, fontsize=10, wrap=True)
        if isinstance(problem, Helmholtz):
            _helmholtz(row, problem)
        else:
            _meta_atom(row, Cell.of(problem))
    return figure


def _helmholtz(row: Any, problem: Helmholtz) -> None:
    scene, (own, meshed) = Scene(problem), row.subplots(1, 2, sharex=True, sharey=True)
    (left, right), (bottom, top) = scene.extent(0), scene.extent(1)
    shares = (np.arange(PIXELS) + 0.5) / PIXELS
    epsilon = scene.paint(left + (right - left) * shares, (bottom + (top - bottom) * shares)[:, None])
    is_metal, is_lossy = epsilon.real <= 0, (epsilon.real > 0) & (epsilon.imag > LOSSY * epsilon.real)
    low, high = epsilon.real[~is_metal].min(initial=1), epsilon.real.max(initial=1.01)
    aspect = "equal" if 0.25 < (right - left) / (top - bottom) < 4 else "auto"
    look = {
        "extent": (left, right, bottom, top),
        "origin": "lower",
        "aspect": aspect,
        "vmin": low,
        "vmax": high + 0.3 * (high - low),
    }
    for axes in (own, meshed):
        axes.imshow(epsilon.real, MATERIALS, alpha=1 if axes is own else 0.45, **look)
        axes.set(xlabel="x (µm)", xlim=(left, right), ylim=(bottom, top))
        axes.locator_params("x", nbins=5)
    row.colorbar(own.images[0], ax=[own, meshed], label="real part of ε")
    own.set(
        ylabel="y (µm)",
        title=f"{problem.polarization} at {problem.wavelength:.4g} µm" + ", one period" * bool(problem.period),
    )
    if is_metal.any():
        own.fill([], [], color=METAL, label="metal")
    if is_lossy.any():
        own.contourf(is_lossy, [0.5, 1.5], extent=look["extent"], origin="lower", colors="none", hatches=["//"])
        own.fill([], [], fill=False, hatch="//", label="absorbs")
    if scene.absorber:
        inner = scene.x[0], scene.y[0]
        own.add_patch(
            patches.Rectangle(
                inner, *np.diff([scene.x, scene.y]).ravel(), fill=False, linestyle=":", label="absorber outside"
            )
        )
    for kind, colour, items in (("source", SOURCE, problem.sources), ("probe", PROBE, problem.probes)):
        for number, item in enumerate(items):
            _mark(own, scene, item, colour, None if number else kind)
    row.legend(*own.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    meshed.set_title(_mesh(meshed, scene))


def _mark(axes: Any, scene: Scene, item: Any, colour: str, name: str | None) -> None:
    if isinstance(item, PlaneWave):
        angle, gap = math.radians(scene.problem.angle), scene.faces[0] - scene.y[0]
        way = np.array([math.sin(angle), math.cos(angle)]) * 0.7 * gap
        way *= min(1, 0.8 * (scene.x[1] - scene.x[0]) / (abs(way[0]) + 1e-300))
        start = np.array([np.mean(scene.x) - way[0] / 2, scene.y[0] + 0.1 * gap])
        axes.annotate("", start + way, start, arrowprops={"color": colour, "arrowstyle": "-|>", "linewidth": 2})
        axes.plot([], [], color=colour, linewidth=2, label=f"plane wave at {scene.problem.angle:g}°")
    elif isinstance(item, Line):
        axes.plot(*np.transpose(item.ends(scene.x, scene.y)), color=colour, linewidth=2, label=name)
    else:
        x, y = item.position
        axes.plot(
            (x - scene.x[0]) % scene.period + scene.x[0] if scene.period else x,
            y,
            "o",
            color=colour,
            markersize=6,
            label=name,
        )


def _mesh(axes: Any, scene: Scene) -> str:
    if scene.problem.method == "rcwa":
        for region in scene.regions:
            axes.hlines(region.straight_faces(1), *scene.x, **MESH)
        return "the modal method's layers"
    mesher = Mesher(scene)
    accuracy = mesher.first_accuracy()
    if (nodes := mesher.cost(accuracy).nodes) > MAX_MESH_NODES:
        return f"about {nodes:,.0f} nodes: too fine to draw"
    mesh = mesher.mesh(accuracy)
    # A periodic mesh may begin anywhere along x.
    turns = math.floor((scene.x[0] - mesh.lines[0][0]) / scene.period) if scene.period else 0
    for shift in {turns * (scene.period or 0), (turns + 1) * (scene.period or 0)}:
        axes.add_collection(LineCollection(list(mesh.edges() + np.array([shift, 0])), **MESH), autolim=False)
    return f"mesh of order {mesh.order}, {mesh.node_count:,} nodes" + ", before refining" * bool(
        scene.problem.tolerance
    )


def _meta_atom(row: Any, cell: Cell) -> None:
    problem, (above, side) = cell.problem, row.subplots(1, 2)
    shape, half, low = problem.shape, problem.period / 2, -0.4 * problem.height
    if shape.kind == "ellipse":
        above.add_patch(patches.Ellipse((0, 0), shape.length, shape.width, color="#5b9bd5"))
    for length, width in shape.rectangles():
        above.add_patch(
            patches.Rectangle(
                (-length / 2, -width / 2), length, width, color="#5b9bd5", visible=shape.kind != "ellipse"
            )
        )
        side.add_patch(patches.Rectangle((-length / 2, 0), length, problem.height, color="#5b9bd5"))
    side.axhspan(low, 0, color="#dbe8f5")
    side.annotate("", (0, 0.1 * low), (0, 0.9 * low), arrowprops={"color": SOURCE, "arrowstyle": "-|>", "linewidth": 2})
    method = "the modal method needs no mesh" if problem.method == "rcwa" else "with the mesh of a quarter cell"
    if problem.method == "fem":
        side.hlines(cell.heights(), 0, half, **MESH)
        if shape.kind != "ellipse":
            side.vlines(cell.lateral_lines(0), *cell.heights()[[0, -1]], **MESH)
            above.vlines(cell.lateral_lines(0), 0, half, **MESH)
            above.hlines(cell.lateral_lines(1), 0, half, **MESH)
    above.set(
        xlim=(-half, half),
        ylim=(-half, half),
        aspect="equal",
        xlabel="x (µm)",
        ylabel="y (µm)",
        title=f"from above; {method}",
    )
    epsilons = {"pillar": cell.pillar, "below": cell.below, "above": cell.above}
    media = "ε: " + ", ".join(f"{name} {np.round(own, 3):g}".removesuffix("+0j") for name, own in epsilons.items())
    side.set(
        xlim=(-half, half),
        ylim=(low, problem.height - low),
        aspect="equal",
        xlabel="x (µm)",
        ylabel="z (µm)",
        title=f"at {problem.wavelength:.4g} µm\n{media}",
    )
