"""Spectra, maps and fields of a sweep or a table."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from neon_hpc.reports.drawing import (
    axis_of,
    cell_edges,
    described,
    extent,
    flowing_panels,
    label,
    one_legend,
    panels,
    views,
)
from neon_hpc.reports.parts import Part, Picture, Table, cell
from neon_hpc.reports.reading import StageResults, loaded, thinned
from neon_hpc.reports.summary import excerpt, single_outputs, spread

COLOURS = ("wavelength", "frequency", "wl", "lambda")
UNSHOWN = ("lower_plane", "upper_plane", "transmitted_orders", "reflected_orders")
OUTPUTS, LINES, MAPS, FIELDS, PARAMETERS, KINDS = 4, 8, 4, 3, 12, 30
LINE_POINTS, MAP_SIDE, SCATTERED_POINTS = 200_000, 400, 4000
FLAT = 1e-9  # absorption that varies by less than this is rounding


def sweep_parts(results: StageResults) -> Iterator[Part]:
    variables, data = results.group.variables, results.data
    scalars = single_outputs(results.group)
    sizes = {name: abs(results[name]) if data[name].dtype.kind == "c" else results[name] for name in scalars[:100]}
    ranges = loaded({name: (own.min(), own.mean(), own.max()) for name, own in sizes.items()})[0]
    varying = [
        name
        for name, (low, _, high) in ranges.items()
        if name not in UNSHOWN
        and (high - low > (FLAT if name.startswith("absorp") else 0) or data[name].dtype.kind == "c")
    ][:OUTPUTS]
    axes = [dim for dim in results.dims if dim in data.coords and data[dim].dtype.kind in "if" and data.sizes[dim] > 1]
    axes.sort(key=lambda dim: -data.sizes[dim])
    along = next((dim for dim in axes if dim.lower() in COLOURS and data.sizes[dim] > 4), None)
    has_map = len(axes) > 1 and data.sizes[axes[1]] > 4
    if varying and axes and (along or not has_map) and (data.sizes.get("case", 1) <= LINES or along):
        yield _lines(results, varying, along or axes[0])
    if varying and has_map:
        yield from (_maps(results, name, axes[:2]) for name in varying)
    elif varying and (data.sizes.get("case", 1) > LINES or not axes):
        yield from _scattered(results, varying[:2])
    for name in [name for name, own in variables.items() if own.shape and name not in UNSHOWN][:OUTPUTS]:
        yield _arrays(results, name)
    rows = [
        {"output": views(data[name])[0][0], **dict(zip(("least", "mean", "most"), map(float, own), strict=True))}
        for name, own in ranges.items()
    ]
    yield Table.of("Over all cases that are done", rows)
    yield excerpt(results.group)


def _places(results: StageResults, free: list[str], count: int) -> list[dict[Any, int]]:
    """Along the other dimensions, where there are results."""
    others = [dim for dim in results.dims if dim not in free]
    held = results.is_done.any(free).values
    found = spread(np.flatnonzero(held), count)
    return [dict(zip(others, map(int, np.unravel_index(number, held.shape)), strict=True)) for number in found]


def _lines(results: StageResults, names: list[str], along: str) -> Picture:
    places = _places(results, [along], LINES)
    shown = [(name, *view) for name in names for view in views(results.data[name])][:6]
    curves = loaded(
        {name: [thinned(results[name].isel(place), [along], LINE_POINTS) for place in places] for name in names}
    )[0]
    legends = [results.title(place) for place in places]
    figure, axes = flowing_panels(len(shown))
    for own, (name, title, view, _) in zip(axes, shown, strict=True):
        for curve, legend in zip(curves[name], legends, strict=True):
            order = np.argsort(curve[along].values)
            own.plot(
                curve[along].values[order],
                view(curve.values[order]),
                "o-" if len(order) < 30 else "-",
                label=f" {legend}",
            )
        own.set(ylabel=title)
        axis_of(own, "x", results.data[along], results.data[along].values)
    one_legend(figure, axes[0])
    lines = len(results.status) // results.data.sizes[along]
    return Picture.of(f"Along {along}" + f": {len(places)} of {lines:,} curves" * (lines > len(places)), figure)


def _maps(results: StageResults, name: str, dims: list[str]) -> Picture:
    places, shown = _places(results, dims, MAPS), views(results.data[name])
    maps = loaded([thinned(results[name].isel(place), dims, MAP_SIDE) for place in places])[0]
    figure, axes = panels(len(shown), len(places), (2.6, 2.5), sharex=True, sharey=True)
    for row, (title, view, colours) in zip(axes, shown, strict=True):
        every = np.ma.masked_invalid(view(np.stack([own.values for own in maps])))
        limits = ({"vmin": every.min(), "vmax": every.max()} if every.count() else {}) | colours
        for own, values, place in zip(row, maps, places, strict=True):
            ordered = values.sortby(dims).transpose(*dims[::-1])
            mesh = own.pcolormesh(*(cell_edges(ordered[dim].values) for dim in dims), view(ordered.values), **limits)
            for which, dim in zip("xy", dims, strict=True):
                axis_of(own, which, ordered[dim], ordered[dim].values)
            own.set_title(results.title(place, "\n") if row[0] is axes[0, 0] else "")
            own.label_outer()
        figure.colorbar(mesh, ax=row, label=title)
    is_thinned = max(results.data.sizes[dim] for dim in dims) > MAP_SIDE
    return Picture.of(f"{name} over {dims[0]} and {dims[1]}" + ", at some of their values" * is_thinned, figure)


def _scattered(results: StageResults, names: list[str]) -> Iterator[Picture]:
    """Text and complex values stand side by side."""
    numbers, group = spread(results.done, SCATTERED_POINTS), results.group
    columns = {
        name: own if own.dtype.kind in "if" else np.array([cell(value)[-20:] for value in own.tolist()])
        for name, own in group.cases.take(numbers).items()
        if not name.endswith("_digest") and 1 < len(np.unique(own)) <= (math.inf if own.dtype.kind in "if" else KINDS)
    }
    parameters = sorted(columns, key=lambda name: name.lower() not in COLOURS)[:PARAMETERS]
    shown = [(name, *view) for name in names for view in views(results.data[name])][:2]
    for name, title, view, _ in shown if parameters else ():
        values, (figure, axes) = (
            view(group.arrays[name].read(numbers)),
            flowing_panels(len(parameters), 6, (2 if len(parameters) > 3 else 3, 2)),
        )
        for number, (own, parameter) in enumerate(zip(axes, parameters, strict=True)):
            own.scatter(
                columns[parameter],
                values,
                s=max(4, 25 / len(numbers) ** 0.4),
                alpha=min(1, 25 / len(numbers) ** 0.5),
                linewidths=0,
            )
            axis_of(own, "x", results.data[parameter], columns[parameter])
            own.set(ylabel="" if number % 6 else title)
            own.tick_params("y", labelleft=not number % 6)
            own.tick_params("x", labelrotation=90 * (columns[parameter].dtype.kind == "U"))
        which = (
            "each parameter" if len(parameters) == len(columns) else f"{len(parameters)} of {len(columns)} parameters"
        )
        yield Picture.of(f"{title} against {which}, in {len(numbers):,} of {len(results.done):,} cases", figure)


def _arrays(results: StageResults, name: str) -> Picture:
    """A few cases of an output that is a curve or a map. Of more dimensions, one plane."""
    variable, own_dims = results.data[name], results.group.variables[name].dims
    dims = ["z", "x"] if "z" in own_dims else list(own_dims[-2:])
    plane = {dim: variable.sizes[dim] // 2 if dim == "y" else 0 for dim in own_dims if dim not in dims}
    places, shown = [results.place(number) for number in spread(results.done, FIELDS)], views(variable)
    figure, axes = panels(len(shown), len(places), (3.2, 2.6))
    for column, place in zip(axes.T, places, strict=True):
        (values,) = loaded(thinned(variable.isel(place | plane), dims, 2 * MAP_SIDE if len(dims) > 1 else LINE_POINTS))
        column[0].set_title(results.title(place, "\n"))
        for own, (title, view, colours) in zip(column, shown, strict=True):
            if len(dims) == 1:
                own.plot(values[dims[0]], view(values.values))
                own.set(xlabel=label(values[dims[0]]), ylabel=title)
                continue
            ends = extent(values[dims[1]], values[dims[0]])
            is_true = name == "field" and 0.2 < (ends[1] - ends[0]) / (ends[3] - ends[2]) < 5
            options = colours | {"extent": ends, "origin": "lower", "aspect": "equal" if is_true else "auto"}
            figure.colorbar(
                own.imshow(view(values.transpose(*dims).values), interpolation="nearest", **options), label=title
            )
            own.set(xlabel=label(values[dims[1]]), ylabel=label(values[dims[0]]))
            own.locator_params("x", nbins=2 if is_true and ends[1] - ends[0] < ends[3] - ends[2] else 5)
    where = described(variable[dim][index] for dim, index in plane.items())
    return Picture.of(f"{name}{f' at {where}' * bool(where)}, in {len(places)} of {len(results.done):,} cases", figure)
