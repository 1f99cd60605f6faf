"""The general view of a stage: spectra, maps and fields. It serves sweeps, tables, and kinds with no view."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import xarray
from matplotlib.axes import Axes

from neon_hpc.arrays import Array
from neon_hpc.reports.drawing import (
    OutputView,
    cell_edges,
    described,
    extent,
    flowing_panels,
    label,
    label_axis,
    one_legend,
    panels,
    views,
)
from neon_hpc.reports.entries import listed_entries
from neon_hpc.reports.parts import Part, Picture, Table, cell
from neon_hpc.reports.reading import StageResults, loaded, thinned
from neon_hpc.reports.summary import excerpt, is_negligible, single_outputs, spread
from neon_hpc.solvers.base import minor_outputs
from neon_hpc.store.cases import CASE, is_digest

SPECTRAL_AXES = ("wavelength", "frequency", "wl", "lambda")  # a parameter of such a name is drawn along x
FLAT_ABSORPTION = 1e-9  # absorption that varies by less than this is rounding

FEW_VALUES = 4  # an axis with no more values than this makes neither a spectrum nor the side of a map

# How much is shown, so that the page stays small and quick for a stage of any size.
MAX_OUTPUTS_IN_TABLE = 100
MAX_ENTRIES_IN_TABLE = 12  # of one output
MAX_OUTPUTS_DRAWN = 4
MAX_LINE_PANELS = 6
MAX_LINES = 8
MAX_LINE_POINTS = 200_000
MAX_MAPS = 4
MAX_MAP_SIDE = 400
MAX_CASES_OF_AN_ARRAY = 3
MAX_SCATTERED_VIEWS = 2
MAX_SCATTERED_PARAMETERS = 12
MAX_SCATTERED_POINTS = 4000
MAX_CATEGORIES = 30  # of a parameter that is no real number
SCATTERED_ACROSS = 6


class _Statistics(NamedTuple):
    least: float
    mean: float
    most: float


def sweep_parts(results: StageResults) -> Iterator[Part]:
    """Show the single outputs against the parameters, a few cases of each array, and two tables."""
    minor = minor_outputs(results.group.attributes.get("problem", {}))
    minor -= {name for name, variable in results.group.variables.items() if variable.formula}
    statistics = _statistics(results)
    varying = [name for name in statistics if name not in minor and _varies(results.data[name], statistics[name])]
    if varying:
        yield from _against_parameters(results, varying[:MAX_OUTPUTS_DRAWN])
    yield from _entries(results)
    minor |= listed_entries(results.group).keys()
    arrays = [name for name, variable in results.group.variables.items() if variable.shape and name not in minor]
    for name in arrays[:MAX_OUTPUTS_DRAWN]:
        yield _arrays(results, name)
    rows = [{"output": views(results.data[name])[0].title, **statistics[name]._asdict()} for name in statistics]
    yield Table.of("Over all cases that are done", rows)
    yield excerpt(results.group)


def _statistics(results: StageResults) -> dict[str, _Statistics]:
    """Sum up each single output over the done cases. For a complex one, its amplitude is taken."""
    lazy = {}
    for name in single_outputs(results.group)[:MAX_OUTPUTS_IN_TABLE]:
        values = abs(results[name]) if results.data[name].dtype.kind == "c" else results[name]
        lazy[name] = (values.min(), values.mean(), values.max())
    by_name = {name: _Statistics(*map(float, figures)) for name, figures in loaded(lazy).items()}
    return {name: figures for name, figures in by_name.items() if not is_negligible(results.group, name, figures.most)}


def _entries(results: StageResults) -> Iterator[Part]:
    """Show the shares of power by diffraction order or by layer, for each output in which several entries have some."""
    rows = []
    drawn = {}
    for name, entries in listed_entries(results.group).items():
        variable = results.group.variables[name]
        if variable.dtype != "float64":
            continue
        values = results[name].stack(entry=variable.dims, create_index=False)
        lazy = [values.min(results.dims), values.mean(results.dims), values.max(results.dims)]
        least, mean, most = (figure.values for figure in loaded(lazy))
        strongest_first = [place for place in np.argsort(-most).tolist() if most[place] > FLAT_ABSORPTION]
        if len(strongest_first) > 1:
            for place in sorted(strongest_first[:MAX_ENTRIES_IN_TABLE]):
                rows.append({"output": entries[place], "least": least[place], "mean": mean[place], "most": most[place]})
            drawn[name] = {entries[place]: values.isel(entry=place) for place in sorted(strongest_first[:MAX_LINES])}
    if drawn and (axes := _numeric_axes(results)):
        yield _entry_lines(results, drawn, max(axes, key=lambda dim: dim.lower() in SPECTRAL_AXES))
    if rows:
        yield Table.of("The largest shares of the power by order or layer, over all cases that are done", rows)


def _entry_lines(results: StageResults, drawn: dict[str, dict[str, xarray.DataArray]], along: str) -> Picture:
    """Draw a panel for each output, with a curve for each of its entries, at one place along the other axes."""
    places = _places(results, [along], 3)
    place = places[len(places) // 2]
    figure, axes = flowing_panels(len(drawn))
    for panel, (name, entries) in zip(axes, drawn.items(), strict=True):
        for entry, values in entries.items():
            curve = loaded(thinned(values.isel(place), [along], MAX_LINE_POINTS)).sortby(along)
            panel.plot(
                curve[along].values, curve.values, "o-" if len(curve) < 30 else "-", label=entry.removeprefix(name)
            )
        panel.set(ylabel=name)
        panel.legend(fontsize="x-small", ncols=2)
        label_axis(panel, "x", results.data[along], results.data[along].values)
    where = results.title(place)
    return Picture.of(f"Shares of the power along {along}" + (f", at {where}" if where else ""), figure)


def _varies(output: xarray.DataArray, statistics: _Statistics) -> bool:
    if output.dtype.kind == "c":  # its phase may, whatever its amplitude does
        return True
    rounding = FLAT_ABSORPTION if str(output.name).startswith("absorp") else 0
    return statistics.most - statistics.least > rounding


def _against_parameters(results: StageResults, names: list[str]) -> Iterator[Picture]:
    """Choose curves, maps or scattered points, whichever suit the way in which the cases are laid out."""
    sizes = results.data.sizes
    axes = _numeric_axes(results)
    spectral = [dim for dim in axes if dim.lower() in SPECTRAL_AXES and sizes[dim] > FEW_VALUES]
    has_map = len(axes) > 1 and sizes[axes[1]] > FEW_VALUES
    is_scattered = not axes or sizes.get(CASE, 1) > MAX_LINES
    if spectral:
        yield _lines(results, names, spectral[0])
    elif not has_map and not is_scattered:
        yield _lines(results, names, axes[0])
    if has_map:
        for name in names:
            yield _maps(results, name, axes[:2])
    elif is_scattered:
        yield from _scattered(results, names)


def _numeric_axes(results: StageResults) -> list[str]:
    """Name the axes of the grid along which a real number varies, the longest first."""
    data = results.data
    axes = [dim for dim in results.dims if dim in data.coords and _is_real(data[dim]) and data.sizes[dim] > 1]
    return sorted(axes, key=lambda dim: -data.sizes[dim])


def _is_real(values: Array | xarray.DataArray) -> bool:
    return values.dtype.kind in "if"


def _places(results: StageResults, free: Collection[str], count: int) -> list[dict[str, int]]:
    """Pick at most so many places along the dimensions that are not `free`, among those that have results."""
    others = [dim for dim in results.dims if dim not in free]
    has_results = results.is_done.any(free).values
    numbers = spread(np.flatnonzero(has_results), count)
    return [dict(zip(others, map(int, np.unravel_index(number, has_results.shape)), strict=True)) for number in numbers]


def _views_of(results: StageResults, names: list[str]) -> list[tuple[str, OutputView]]:
    return [(name, view) for name in names for view in views(results.data[name])]


def _lines(results: StageResults, names: list[str], along: str) -> Picture:
    """Draw outputs along one axis, with a curve for each of a few places along the others."""
    places = _places(results, [along], MAX_LINES)
    shown = _views_of(results, names)[:MAX_LINE_PANELS]
    curves = loaded(
        {name: [thinned(results[name].isel(place), [along], MAX_LINE_POINTS) for place in places] for name in names}
    )
    legends = [f" {results.title(place)}" for place in places]  # matplotlib would hide one that is blank
    figure, axes = flowing_panels(len(shown))
    for panel, (name, view) in zip(axes, shown, strict=True):
        for curve, legend in zip(curves[name], legends, strict=True):
            order = np.argsort(curve[along].values)
            look = "o-" if len(order) < 30 else "-"
            panel.plot(curve[along].values[order], view.of(curve.values[order]), look, label=legend)
        panel.set(ylabel=view.title)
        label_axis(panel, "x", results.data[along], results.data[along].values)
    one_legend(figure, axes[0])
    caption = f"Along {along}"
    curve_count = len(results.status) // results.data.sizes[along]
    if curve_count > len(places):
        caption += f": {len(places)} of {curve_count:,} curves"
    return Picture.of(caption, figure)


def _maps(results: StageResults, name: str, dims: list[str]) -> Picture:
    """Draw an output over two axes, with a column for each of a few places along the others."""
    places = _places(results, dims, MAX_MAPS)
    shown = views(results.data[name])
    maps = loaded([thinned(results[name].isel(place), dims, MAX_MAP_SIDE) for place in places])
    figure, axes = panels(len(shown), len(places), (2.6, 2.5), sharex=True, sharey=True)
    for panel, place in zip(axes[0], places, strict=True):
        panel.set_title(results.title(place, "\n"))
    for row, view in zip(axes, shown, strict=True):
        low, high = _colour_limits(view, maps)
        for panel, values in zip(row, maps, strict=True):
            ordered = values.sortby(dims).transpose(*reversed(dims))
            edges = [cell_edges(ordered[dim].values) for dim in dims]
            mesh = panel.pcolormesh(*edges, view.of(ordered.values), cmap=view.colours, vmin=low, vmax=high)
            for which, dim in zip("xy", dims, strict=True):
                label_axis(panel, which, ordered[dim], ordered[dim].values)
            panel.label_outer()
        figure.colorbar(mesh, ax=row, label=view.title)
    caption = f"{name} over {dims[0]} and {dims[1]}"
    if max(results.data.sizes[dim] for dim in dims) > MAX_MAP_SIDE:
        caption += ", at some of their values"
    return Picture.of(caption, figure)


def _colour_limits(view: OutputView, maps: list[xarray.DataArray]) -> tuple[float | None, float | None]:
    """Give the ends of one scale of colours for several maps."""
    drawn = np.ma.masked_invalid(view.of(np.stack([values.values for values in maps])))
    if view.low is not None or not drawn.count():
        return view.low, view.high
    return drawn.min(), drawn.max()


def _scattered(results: StageResults, names: list[str]) -> Iterator[Picture]:
    """Draw outputs against each parameter in turn, with a point for each case."""
    numbers = spread(results.done, MAX_SCATTERED_POINTS)
    columns = _varying_parameters(results, numbers)
    if not columns:
        return
    parameters = sorted(columns, key=lambda name: name.lower() not in SPECTRAL_AXES)[:MAX_SCATTERED_PARAMETERS]
    which = "each parameter" if len(parameters) == len(columns) else f"{len(parameters)} of {len(columns)} parameters"
    for name, view in _views_of(results, names)[:MAX_SCATTERED_VIEWS]:
        values = view.of(results.group.arrays[name].read(numbers))
        figure, axes = flowing_panels(len(parameters), SCATTERED_ACROSS, (2 if len(parameters) > 3 else 3, 2))
        for index, (panel, parameter) in enumerate(zip(axes, parameters, strict=True)):
            _scatter(panel, results.data[parameter], columns[parameter], values)
            starts_row = index % SCATTERED_ACROSS == 0
            panel.set(ylabel=view.title if starts_row else "")
            panel.tick_params("y", labelleft=starts_row)
        yield Picture.of(f"{view.title} against {which}, in {len(numbers):,} of {len(results.done):,} cases", figure)


def _varying_parameters(results: StageResults, numbers: Array) -> dict[str, Array]:
    """Give the parameters that differ among these cases. Text and complex values become categories on the axis."""
    columns = {}
    for name, values in results.group.cases.take(numbers).items():
        most = math.inf if _is_real(values) else MAX_CATEGORIES
        if not is_digest(name) and 1 < len(np.unique(values)) <= most:
            columns[name] = values if _is_real(values) else np.array([cell(value)[-20:] for value in values.tolist()])
    return columns


def _scatter(panel: Axes, parameter: xarray.DataArray, positions: Array, values: Array) -> None:
    """Draw points that get smaller and fainter as they get more."""
    count = len(values)
    panel.scatter(positions, values, s=max(4, 25 / count**0.4), alpha=min(1, 25 / count**0.5), linewidths=0)
    label_axis(panel, "x", parameter, positions)
    panel.tick_params("x", labelrotation=0 if _is_real(positions) else 90)


def _arrays(results: StageResults, name: str) -> Picture:
    """Draw a few cases of an output that is a curve or a map. Of more dimensions, one plane is shown."""
    output = results.data[name]
    variable = results.group.variables[name]
    dims = ["z", "x"] if "z" in variable.dims else list(variable.dims[-2:])
    plane = {dim: output.sizes[dim] // 2 if dim == "y" else 0 for dim in variable.dims if dim not in dims}
    places = [results.place(number) for number in spread(results.done, MAX_CASES_OF_AN_ARRAY)]
    shown = views(output)
    most_points = MAX_LINE_POINTS if len(dims) == 1 else 2 * MAX_MAP_SIDE
    figure, axes = panels(len(shown), len(places), (3.2, 2.6))
    for column, place in zip(axes.T, places, strict=True):
        values = loaded(thinned(output.isel(place | plane), dims, most_points)).transpose(*dims)
        column[0].set_title(results.title(place, "\n"))
        for panel, view in zip(column, shown, strict=True):
            _draw_array(panel, values, view, is_in_space=variable.sampling is not None)
    where = described(output[dim][index] for dim, index in plane.items())
    subject = f"{name} at {where}" if where else name
    return Picture.of(f"{subject}, in {len(places)} of {len(results.done):,} cases", figure)


def _draw_array(panel: Axes, values: xarray.DataArray, view: OutputView, *, is_in_space: bool) -> None:
    """Draw a curve or an image. One that is sampled in space is drawn to scale, unless it is very long."""
    x = values[values.dims[-1]]
    if values.ndim == 1:
        panel.plot(x, view.of(values.values))
        panel.set(xlabel=label(x), ylabel=view.title)
        return
    y = values[values.dims[0]]
    left, right, bottom, top = extent(x, y)
    width_to_height = (right - left) / (top - bottom)
    is_to_scale = is_in_space and 0.2 < width_to_height < 5
    image = panel.imshow(
        view.of(values.values),
        cmap=view.colours,
        vmin=view.low,
        vmax=view.high,
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="equal" if is_to_scale else "auto",
        interpolation="nearest",
    )
    panel.figure.colorbar(image, label=view.title)
    panel.set(xlabel=label(x), ylabel=label(y))
    panel.locator_params("x", nbins=2 if is_to_scale and width_to_height < 1 else 5)
