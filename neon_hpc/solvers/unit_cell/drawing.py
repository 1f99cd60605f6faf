"""A periodic cell's layers from above, and a section through them, drawn before any solve.

A point or a vector in the plane is the complex number x + iy.
"""

import cmath
import math
from dataclasses import fields
from typing import NamedTuple

import numpy as np
import shapely
from matplotlib import patches
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from neon_hpc.arrays import Array
from neon_hpc.problems.checks import is_zero
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.painting import cell_geometry
from neon_hpc.problems.shapes import Pixels, Span
from neon_hpc.problems.unit_cell import Layer, UnitCell
from neon_hpc.solvers.drawing import MAX_TRUE_ASPECT, MESH_COLOUR, MESH_LINE_WIDTH, SOURCE_COLOUR, draw_incident_wave
from neon_hpc.solvers.unit_cell.contents import AnyCell, as_unit_cell, checked_cell
from neon_hpc.solvers.unit_cell.palette import Palette
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.sampling import SectionLine, line_through_shapes, permittivity_at

MAX_PLANS = 48
MAX_PLANS_WITH_AXES = 6
PLAN_PIXELS = 600  # across a lone plan; several share as many
SECTION_PIXELS = 800
SLOPE_STEPS = 100  # over the structure's whole height
NEIGHBOURS = 0.4  # how far a plan reaches beyond the cell, as a share of its shorter side
HALF_SPACES = 0.4  # how far the section reaches into them, as a share of its height
TALLEST_SECTION = 2.5  # its height over its width, beyond which it is stretched
LINE_COLOUR = "0.15"
PLANE_COLOUR = "#1a8f4c"
BEHIND_TEXT = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.5}


class _PlanView(NamedTuple):
    """A layer to draw from above, and the numbers of all layers that look like it."""

    layer: Layer
    numbers: list[int]


def draw(problem: AnyCell, figure: SubFigure) -> None:
    """Draw each layer from above among its neighbours, and beside or under them a section along z."""
    checked_cell(problem)  # which names the place of any mistake
    cell = as_unit_cell(problem)
    palette = Palette(cell)
    all_plans = _plans(cell)
    plans = _as_many_as_fit(all_plans)
    line = line_through_shapes([plan.layer for plan in plans], cell)
    window = _window(cell)
    panels, section = _panels(figure, len(plans), window)

    for axes, plan in zip(panels, plans, strict=True):
        _draw_plan(axes, cell, plan.layer, palette, window, PLAN_PIXELS // math.isqrt(len(plans)))
        _name_plan(axes, plan, len(plans))
        _mark_section_line(axes, line, window)
    _mark_lattice_and_light(panels[0], cell, has_names=len(plans) <= MAX_PLANS_WITH_AXES)
    _draw_section(section, cell, line, palette)
    if isinstance(problem, MetaAtom) and problem.method == "fem" and problem.is_upright:
        _draw_quarter_mesh(panels[0], section, problem)

    handles = [*palette.legend, *section.get_legend_handles_labels()[0]]
    title = f"From above: {len(plans)} of {len(all_plans)} different layers" if len(plans) < len(all_plans) else None
    legend = figure.legend(handles=handles, loc="outside lower center", ncols=5, title=title)
    for text in legend.get_texts():
        text.set_parse_math(False)
    if palette.scale:
        figure.colorbar(palette.scale, ax=section, location="bottom", label="real part of ε")


def _plans(cell: UnitCell) -> list[_PlanView]:
    """Give each layer that looks different from above. A bare interface has only what lies over it."""
    plans: dict[object, _PlanView] = {}
    for number, layer in enumerate(cell.layers, 1):
        plans.setdefault(_look_of(layer), _PlanView(layer, [])).numbers.append(number)
    return list(plans.values()) or [_PlanView(Layer(thickness=0, fill=cell.above), [])]


def _look_of(layer: Layer) -> object:
    """Give what a layer's view at half its height depends on, as a key. An array of pixels is told by its identity."""
    shapes = [
        tuple(id(shape.values) if key.name == "values" else getattr(shape, key.name) for key in fields(shape))
        if isinstance(shape, Pixels)
        else shape
        for shape in layer.shapes
    ]
    return layer.fill, *shapes


def _as_many_as_fit(plans: list[_PlanView]) -> list[_PlanView]:
    """Of too many plans, leave out first those with no shapes, which the section shows, and then some of the rest."""
    if len(plans) > MAX_PLANS:
        plans = [plan for plan in plans if plan.layer.shapes] or plans[:1]
    return [plans[place] for place in np.linspace(0, len(plans) - 1, min(len(plans), MAX_PLANS)).round().astype(int)]


def _window(cell: UnitCell) -> complex:
    """Give the upper right corner of what a plan shows around the origin. A thin cell shows more of its neighbours."""
    _, _, *corner = cell_geometry(cell.lattice_vectors()).bounds
    halves = np.array(corner) + 2 * NEIGHBOURS * min(corner)
    return complex(*np.clip(halves.max() / MAX_TRUE_ASPECT, halves, 8 * halves))


def _panels(figure: SubFigure, count: int, window: complex) -> tuple[list[Axes], Axes]:
    """Lay out the plans as large as they can be, on the left of the section or, for a wide cell, over it."""
    aspect = window.real / window.imag
    is_wide = aspect > 2.5
    ratios = [1.2 if count == 1 else 2.2, 1]
    room = (9, 1.7) if is_wide else (9 * ratios[0] / sum(ratios), 3.6)  # in inches
    columns = max(range(1, count + 1), key=lambda each: min(room[0] / each / aspect, room[1] / math.ceil(count / each)))
    halves = figure.add_gridspec(2, 1) if is_wide else figure.add_gridspec(1, 2, width_ratios=ratios)
    for_plans, for_section = (figure.add_subfigure(halves[number]) for number in (0, 1))
    grid = for_plans.add_gridspec(math.ceil(count / columns), columns)
    panels = [for_plans.add_subplot(grid[number]) for number in range(count)]
    for number, axes in enumerate(panels):
        is_lowest = number >= count - columns
        is_leftmost = number % columns == 0
        axes.set(xlabel="x (µm)" if is_lowest else "", ylabel="y (µm)" if is_leftmost else "")
        axes.locator_params(steps=[1, 2, 5, 10])
        axes.tick_params(labelbottom=is_lowest, labelleft=is_leftmost)
        if count > MAX_PLANS_WITH_AXES:
            axes.set_axis_off()
    return panels, for_section.add_subplot()


def _draw_plan(axes: Axes, cell: UnitCell, layer: Layer, palette: Palette, window: complex, pixels: int) -> None:
    """Draw a layer at half its height, with one cell outlined and its neighbours paler."""
    counts = (pixels * np.sqrt([window.real / window.imag, window.imag / window.real]).clip(1 / 3, 3)).astype(int)
    x, y = (half * _middles(count) for half, count in zip((window.real, window.imag), counts, strict=True))
    colours = palette.colours(permittivity_at(layer, cell, x + 1j * y[:, None]))
    outline = cell_geometry(cell.lattice_vectors())
    colours = np.where(shapely.contains_xy(outline, x, y[:, None])[..., None], colours, 0.45 + 0.55 * colours)
    extent = (-window.real, window.real, -window.imag, window.imag)
    is_compact = max(window.real / window.imag, window.imag / window.real) < 2 * MAX_TRUE_ASPECT
    axes.imshow(colours, extent=extent, origin="lower", aspect="equal" if is_compact else "auto")
    axes.add_patch(patches.Polygon(shapely.get_coordinates(outline), fill=False, color=LINE_COLOUR, linewidth=0.8))
    axes.set(xlim=extent[:2], ylim=extent[2:])


def _middles(count: int) -> Array:
    """Give the middles of so many equal parts of the span from −1 to 1."""
    return (2 * np.arange(count) + 1) / count - 1


def _name_plan(axes: Axes, plan: _PlanView, count: int) -> None:
    numbers = [str(number) for number in plan.numbers]
    if len(numbers) > 4:
        numbers[2:-1] = ["…"]
    listed = ", ".join(numbers)
    if count > MAX_PLANS_WITH_AXES:
        axes.text(0, 1, listed, transform=axes.transAxes, fontsize=7, va="top", bbox=BEHIND_TEXT, in_layout=False)
        return
    name = {0: "no layers", 1: f"layer {listed}"}.get(len(numbers), f"layers {listed}")
    axes.set_title(f"{name}, at half height" if _has_slopes(plan.layer) else name)


def _has_slopes(layer: Layer) -> bool:
    return not all(isinstance(shape, Pixels) or is_zero(shape.sidewall_angle) for shape in layer.shapes)


def _mark_section_line(axes: Axes, line: SectionLine, window: complex) -> None:
    ends = line.at(2 * abs(window) * np.array([-1, 1]))
    axes.plot(ends.real, ends.imag, color=LINE_COLOUR, linewidth=0.7, dashes=(6, 2, 1, 2))


def _mark_lattice_and_light(axes: Axes, cell: UnitCell, *, has_names: bool) -> None:
    """Draw the lattice vectors along two sides of the cell, and the way in which oblique light runs across it."""
    first, second = (complex(*vector) for vector in cell.lattice_vectors())
    corner = -(first + second) / 2
    arrow = {"color": LINE_COLOUR, "arrowstyle": "-|>", "linewidth": 1.3, "shrinkA": 0, "shrinkB": 0}
    for name, vector, other in (("a₁", first, second), ("a₂", second, first)):
        axes.annotate("", _pair(corner + vector), _pair(corner), arrowprops=arrow)
        outwards = -1j * cmath.rect(9, cmath.phase(vector)) * np.sign((other / vector).imag)
        if has_names:
            place = _pair(corner + 0.7 * vector)
            axes.annotate(name, place, _pair(outwards), textcoords="offset points", ha="center", va="center")
    if cell.angle:
        along = cmath.rect(math.copysign(0.45, cell.angle) * min(abs(first), abs(second)), math.radians(cell.azimuth))
        draw_incident_wave(axes, _pair(-corner - along / 2), _pair(-corner + along / 2))


def _pair(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _draw_section(axes: Axes, cell: UnitCell, line: SectionLine, palette: Palette) -> None:
    """Draw one period along a line and a little more, with the half-spaces, the reference planes and the light."""
    faces = np.cumsum([0, *(layer.thickness for layer in cell.layers)])
    planes = cell.reference_planes or (0, faces[-1])
    period = abs(line.vector)
    low = min(0, planes[0])
    high = max(faces[-1], planes[1])
    margin = HALF_SPACES * (high - low or period)
    across = (-0.7 * period, 0.7 * period)
    limits = (low - margin, high + margin / 2)

    heights, epsilon = _rows(cell, line.at(across[1] * _middles(SECTION_PIXELS)), faces, limits)
    columns = np.linspace(*across, SECTION_PIXELS + 1)
    axes.pcolormesh(columns, heights, palette.colours(epsilon), rasterized=True)
    axes.vlines([-period / 2, period / 2], *limits, color=LINE_COLOUR, linewidth=0.5, linestyle=":")
    axes.hlines(planes, *across, color=PLANE_COLOUR, linewidth=1, linestyle="--", label="reference planes")
    axes.plot([], [], color=LINE_COLOUR, linewidth=0.7, dashes=(6, 2, 1, 2), label="line of the section")
    _mark_light(axes, cell, line, (limits[0], low))
    _number_layers(axes, faces)

    is_compact = 1 / TALLEST_SECTION < (across[1] - across[0]) / (limits[1] - limits[0]) < MAX_TRUE_ASPECT
    axes.set(xlim=across, ylim=limits, aspect="equal" if is_compact else "auto", ylabel="z (µm)")
    axes.set_xlabel(_name_of_line(line, cell))
    axes.set_title(f"section at {cell.wavelength:.4g} µm" + ("" if is_compact else ", stretched"))


def _rows(cell: UnitCell, points: Array, faces: Array, limits: Span) -> tuple[Array, Array]:
    """Give the heights between the section's rows, and the permittivity over [row, point]."""
    below, above = (np.full(len(points), permittivity(medium, cell.wavelength)) for medium in (cell.below, cell.above))
    heights = [limits[0], 0.0]
    rows = [below]
    for layer, bottom in zip(cell.layers, faces, strict=False):
        count = math.ceil(SLOPE_STEPS * layer.thickness / faces[-1]) if layer.thickness and _has_slopes(layer) else 1
        heights += (bottom + layer.thickness * np.arange(1, count + 1) / count).tolist()
        rows += [permittivity_at(layer, cell, points, share) for share in (_middles(count) + 1) / 2]
    return np.array([*heights, limits[1]]), np.array([*rows, above])


def _name_of_line(line: SectionLine, cell: UnitCell) -> str:
    x, y = np.round(_pair(line.middle), 9) + 0.0
    if line.direction == 1:
        return f"x (µm), at y = {y:.3g}"
    if line.direction == 1j:
        return f"y (µm), at x = {x:.3g}"
    name = "a₁" if _pair(line.vector) == cell.lattice_vectors()[0] else "a₂"
    return f"µm along {name} from ({x:.3g}, {y:.3g})"


def _mark_light(axes: Axes, cell: UnitCell, line: SectionLine, gap: Span) -> None:
    """Draw the incident light as the section's plane sees it, in the gap under the structure."""
    angle = math.radians(cell.angle)
    along = math.sin(angle) * (cmath.rect(1, math.radians(cell.azimuth)) / line.direction).real
    arrow = complex(along, math.cos(angle))
    arrow /= max(arrow.imag / (0.8 * (gap[1] - gap[0])), abs(arrow.real) / abs(line.vector))
    middle = 1j * (gap[0] + gap[1]) / 2
    draw_incident_wave(axes, _pair(middle - arrow / 2), _pair(middle + arrow / 2))
    label = f"light at {cell.angle:g}°, azimuth {cell.azimuth:g}°"
    axes.plot([], [], color=SOURCE_COLOUR, linewidth=2, label=label)


def _number_layers(axes: Axes, faces: Array) -> None:
    """Number on the right as many layers as there is room for."""
    if len(faces) < 3:
        return
    middles = (faces[:-1] + faces[1:]) / 2
    numbers = [0]
    for number, middle in enumerate(middles):
        if middle - middles[numbers[-1]] > faces[-1] / 10:
            numbers.append(number)
    side = axes.secondary_yaxis("right")
    side.set_yticks(middles[numbers], [str(number + 1) for number in numbers])
    side.set_ylabel("layer")


def _draw_quarter_mesh(plan: Axes, section: Axes, problem: MetaAtom) -> None:
    cell = Cell.of(problem)
    half = problem.side / 2
    heights = cell.heights()
    section.hlines(heights, 0, half, color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH, label="mesh of a quarter cell")
    if problem.shape.kind in ("rectangle", "cross"):  # others get triangles, which only a solve makes
        section.vlines(cell.lateral_lines(0), heights[0], heights[-1], color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH)
        plan.vlines(cell.lateral_lines(0), 0, half, color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH)
        plan.hlines(cell.lateral_lines(1), 0, half, color=MESH_COLOUR, linewidth=MESH_LINE_WIDTH)
