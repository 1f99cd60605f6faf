"""A 2D problem's materials, sources, probes and mesh, drawn before any solve."""

import math

import numpy as np
from matplotlib import colormaps, patches
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import SubFigure
from matplotlib.image import AxesImage

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.sources import Line, PlaneWave, Probe, Source
from neon_hpc.solvers.drawing import (
    MAX_TRUE_ASPECT,
    MESH_COLOUR,
    MESH_LINE_WIDTH,
    METAL_COLOUR,
    SOURCE_COLOUR,
    draw_incident_wave,
)
from neon_hpc.solvers.helmholtz.meshing import Mesher
from neon_hpc.solvers.helmholtz.scene import Scene
from neon_hpc.solvers.linear import Ranks

PIXELS = 700
MAX_MESH_NODES = 1_000_000
LOSSY = 1e-3  # the share of ε that is imaginary, from which a material is hatched
PROBE_COLOUR = "#1a8f4c"
MATERIAL_COLOURS = colormaps["Blues"].with_extremes(under=METAL_COLOUR)


def draw(problem: Helmholtz, figure: SubFigure) -> None:
    """Draw the materials with the sources and probes on the left, and with the mesh on the right."""
    scene = Scene(problem)
    structure, meshed = figure.subplots(1, 2, sharex=True, sharey=True)
    left, right = scene.extent(0)
    bottom, top = scene.extent(1)
    shares = (np.arange(PIXELS) + 0.5) / PIXELS
    epsilon = scene.paint(left + (right - left) * shares, (bottom + (top - bottom) * shares)[:, None])

    image = _draw_materials(structure, scene, epsilon, opacity=1)
    _draw_materials(meshed, scene, epsilon, opacity=0.45)
    figure.colorbar(image, ax=[structure, meshed], label="real part of ε")
    title = f"{problem.polarization} at {problem.wavelength:.4g} µm"
    structure.set(ylabel="y (µm)", title=f"{title}, one period" if problem.period else title)
    _mark_metal_and_loss(structure, scene, epsilon)
    for number, source in enumerate(problem.sources):
        _mark(structure, scene, source, SOURCE_COLOUR, None if number else "source")
    for number, probe in enumerate(problem.probes):
        _mark(structure, scene, probe, PROBE_COLOUR, None if number else "probe")
    figure.legend(*structure.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    meshed.set_title(_draw_layers(meshed, scene) if problem.method == "rcwa" else _draw_mesh(meshed, scene))


def _draw_materials(axes: Axes, scene: Scene, epsilon: Array, opacity: float) -> AxesImage:
    left, right = scene.extent(0)
    bottom, top = scene.extent(1)
    lowest = epsilon.real[epsilon.real > 0].min(initial=1)  # metals fall below the scale, and get their own colour
    highest = epsilon.real.max(initial=1.01)
    is_compact = 1 / MAX_TRUE_ASPECT < (right - left) / (top - bottom) < MAX_TRUE_ASPECT
    image = axes.imshow(
        epsilon.real,
        MATERIAL_COLOURS,
        alpha=opacity,
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="equal" if is_compact else "auto",
        vmin=lowest,
        vmax=highest + 0.3 * (highest - lowest),  # so that marks show on the densest material
    )
    axes.set(xlabel="x (µm)", xlim=(left, right), ylim=(bottom, top))
    axes.locator_params("x", nbins=5)
    return image


def _mark_metal_and_loss(axes: Axes, scene: Scene, epsilon: Array) -> None:
    if (epsilon.real <= 0).any():
        axes.fill([], [], color=METAL_COLOUR, label="metal")
    is_lossy = (epsilon.real > 0) & (epsilon.imag > LOSSY * epsilon.real)
    if is_lossy.any():
        extent = (*scene.extent(0), *scene.extent(1))
        axes.contourf(is_lossy, [0.5, 1.5], extent=extent, origin="lower", colors="none", hatches=["//"])
        axes.fill([], [], fill=False, hatch="//", label="absorbs")
    if scene.absorber:
        left, right = scene.x
        bottom, top = scene.y
        domain = patches.Rectangle((left, bottom), right - left, top - bottom, fill=False, linestyle=":")
        domain.set_label("absorber outside")
        axes.add_patch(domain)


def _mark(axes: Axes, scene: Scene, item: Source | Probe, colour: str, label: str | None) -> None:
    if isinstance(item, PlaneWave):
        _mark_plane_wave(axes, scene)
    elif isinstance(item, Line):
        axes.plot(*np.transpose(item.ends(scene.x, scene.y)), color=colour, linewidth=2, label=label)
    else:
        x, y = item.position
        if scene.period:
            x = (x - scene.x[0]) % scene.period + scene.x[0]
        axes.plot(x, y, "o", color=colour, markersize=6, label=label)


def _mark_plane_wave(axes: Axes, scene: Scene) -> None:
    """Draw an arrow that fits into the gap below the structure."""
    angle = math.radians(scene.problem.angle)
    gap = scene.faces[0] - scene.y[0]
    arrow = np.array([math.sin(angle), math.cos(angle)]) * 0.7 * gap
    widest = 0.8 * (scene.x[1] - scene.x[0])
    if abs(arrow[0]) > widest:
        arrow *= widest / abs(arrow[0])
    x = float(np.mean(scene.x)) - arrow[0] / 2
    y = scene.y[0] + 0.1 * gap
    draw_incident_wave(axes, (x, y), (x + arrow[0], y + arrow[1]))
    axes.plot([], [], color=SOURCE_COLOUR, linewidth=2, label=f"plane wave at {scene.problem.angle:g}°")


def _draw_layers(axes: Axes, scene: Scene) -> str:
    """Draw the faces between which the modal method expands the field, and give a title."""
    for region in scene.regions:
        axes.hlines(region.straight_faces(1), scene.x[0], scene.x[1], color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH)
    return "the modal method's layers"


def _draw_mesh(axes: Axes, scene: Scene) -> str:
    """Draw the first mesh that would be solved on, and give a title."""
    mesher = Mesher(scene)
    accuracy = mesher.first_accuracy()
    nodes = mesher.cost(accuracy).nodes
    if nodes > MAX_MESH_NODES:
        return f"about {nodes:,.0f} nodes: too fine to draw"
    mesh = mesher.mesh(accuracy, Ranks())
    shifts = [0.0]
    if scene.period:  # a periodic mesh may begin anywhere along x, so two copies cover the period that is shown
        first = math.floor((scene.x[0] - mesh.lines[0][0]) / scene.period)
        shifts = [first * scene.period, (first + 1) * scene.period]
    for shift in shifts:
        edges = list(mesh.edges() + np.array([shift, 0]))
        axes.add_collection(LineCollection(edges, color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH), autolim=False)
    title = f"mesh of order {mesh.order}, {mesh.node_count:,} nodes"
    return f"{title}, before refining" if scene.problem.tolerance else title
