"""Figures in one style. No pyplot is used, so nothing opens a window or outlives its page."""

import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

import matplotlib
import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from neon_hpc.arrays import Array
from neon_hpc.reports.comparison import mean_and_margin
from neon_hpc.reports.parts import cell
from neon_hpc.store.records import RECORD

MAX_LABEL = 60  # characters
PANEL_SIZE = (3.3, 2.6)  # inches
BANDS = "Lines are means over the seeds, and bands 95% intervals."  # the caption for `draw_band`

_PHASE_COLOURS = "twilight"  # which has the same colour at both ends

Sharing = bool | Literal["row", "col"]


@contextmanager
def style() -> Iterator[None]:
    """Draw in the style of all reports, with no warnings about missing glyphs or blank data."""
    settings = matplotlib.rc_context(
        {
            "text.parse_math": False,  # users' names stay text
            "text.usetex": False,
            "axes.formatter.useoffset": False,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 9,
            "figure.constrained_layout.w_pad": 0.09,
            "figure.dpi": 110,
            "font.size": 9,
            "legend.fontsize": 8,
            "legend.frameon": False,
            "lines.markersize": 3,
        }
    )
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|All-NaN|Mean of empty|invalid value")
        yield


def panels(
    rows: int, columns: int, size: tuple[float, float] = PANEL_SIZE, *, sharex: Sharing = False, sharey: Sharing = False
) -> tuple[Figure, Array]:
    """Make a figure with a grid of panels, for `Picture.of`. It opens no window, and need not be closed.

    Args:
        rows: The number of panels from top to bottom.
        columns: The number from left to right.
        size: The width and height of one panel, in inches.
        sharex: Whether the panels have one x axis: True for all, or "row" or "col" for those of each row or column.
        sharey: The same for the y axis.

    Returns:
        The figure, and its matplotlib axes in an array of the shape (rows, columns), even if there is only one.
    """
    width, height = size
    figure = Figure((width * columns + 0.6, height * rows + 0.2), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey)


def flowing_panels(count: int, across: int = 3, size: tuple[float, float] = PANEL_SIZE) -> tuple[Figure, list[Axes]]:
    """Make a figure with so many panels, which run in rows of at most `across` like words in a text."""
    figure, axes = panels(math.ceil(count / across), min(count, across), size)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def one_legend(figure: Figure, panel: Axes) -> None:
    """Put a panel's legend below the whole figure, which grows to hold it. A single curve needs none."""
    handles, names = panel.get_legend_handles_labels()
    if len(names) > 1:
        characters_in_a_row = 13 * figure.get_figwidth()
        characters_in_an_entry = max(map(len, names)) + 6
        across = max(int(characters_in_a_row / characters_in_an_entry), 1)
        figure.legend(handles, names, loc="outside lower center", ncols=across)
        figure.set_figheight(figure.get_figheight() + 0.18 * math.ceil(len(names) / across))


def label(variable: xarray.DataArray, form: str = "{}") -> str:
    """Give a variable's name, set into `form`, and then its unit in brackets."""
    name = form.format(str(variable.name)[:MAX_LABEL])
    units = variable.attrs.get("units")
    return f"{name} ({units})" if units else name


def described(values: Iterable[xarray.DataArray], separator: str = ", ") -> str:
    """Spell out single values, as in 'width 0.2 µm, polarization Ez'."""
    return separator.join(
        f"{value.name} {cell(value.item(), 7)[-MAX_LABEL:]} {value.attrs.get('units', '')}".strip() for value in values
    )


def label_axis(panel: Axes, which: str, variable: xarray.DataArray, values: Array) -> None:
    """Name the axis "x" or "y" after a variable, and make it logarithmic if that suits the values along it."""
    panel.set(**{f"{which}label": label(variable)})
    if values.dtype.kind in "if" and is_geometric(values):
        make_logarithmic(panel, which)


def make_logarithmic(panel: Axes, which: str) -> None:
    """Make the axis "x" or "y" logarithmic, with plain numbers at its ticks, since mathematical text is off."""
    panel.set(**{f"{which}scale": "log"})
    axis = panel.xaxis if which == "x" else panel.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def is_geometric(values: Array) -> bool:
    """Tell whether positive values span a factor of 20 or more, and are more evenly spaced in their logarithms."""
    values = np.unique(values)
    if len(values) < 3 or not 0 < 20 * values[0] <= values[-1]:
        return False
    gaps = np.diff(values)
    log_gaps = np.diff(np.log(values))
    return bool(log_gaps.max() / log_gaps.sum() < gaps.max() / gaps.sum())


def cell_edges(centres: Array) -> Array:
    """Give the edges between the cells of a map along a rising axis, halfway on the scale that the axis is drawn in."""
    if is_geometric(centres):
        return np.exp(_halfway(np.log(centres * 1.0)))
    return _halfway(centres * 1.0)


def _halfway(centres: Array) -> Array:
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def extent(x: xarray.DataArray, y: xarray.DataArray) -> tuple[float, float, float, float]:
    """Give the left, right, lower and upper edges of evenly spaced pixels with these centres."""
    return (*_outer_edges(x), *_outer_edges(y))


def _outer_edges(centres: xarray.DataArray) -> tuple[float, float]:
    half_pixel = abs(float(centres[1] - centres[0])) / 2 if centres.size > 1 else 0.5
    return float(centres.min()) - half_pixel, float(centres.max()) + half_pixel


@dataclass(frozen=True)
class OutputView:
    """One way to draw an output as real numbers.

    Attributes:
        title: The label of its axis or colour bar.
        of: Gives what is drawn from the output's values.
        colours: The name of its colour map.
        low: The value at one end of the colours, or None to follow the data.
        high: The value at the other end.
    """

    title: str
    of: Callable[[Array], Array] = np.asarray
    colours: str = "viridis"
    low: float | None = None
    high: float | None = None


def views(variable: xarray.DataArray) -> list[OutputView]:
    """Give the ways to draw an output. A complex one has an amplitude and a phase, and a real one only itself."""
    if variable.dtype.kind == "c":
        return [
            OutputView(label(variable, "|{}|"), np.abs),
            OutputView(f"phase of {variable.name} (degrees)", partial(np.angle, deg=True), _PHASE_COLOURS, -180, 180),
        ]
    formula = variable.attrs.get(RECORD, {}).get("formula") or ""
    if re.fullmatch(r"phase\(\w+\)", formula):
        return [OutputView(f"{variable.name} (radians)", np.asarray, _PHASE_COLOURS, -np.pi, np.pi)]
    if re.fullmatch(r"degrees\(phase\(\w+\)\)", formula):
        return [OutputView(f"{variable.name} (degrees)", np.asarray, _PHASE_COLOURS, -180, 180)]
    return [OutputView(label(variable))]


def draw_band(panel: Axes, x: xarray.DataArray, values: xarray.DataArray, name: str, colour: str | None = None) -> None:
    """Draw the mean of values over the dimension "seed" against `x`, which lies along their other dimension."""
    order = np.argsort(x.values)
    by_seed = values.transpose(..., "seed").values[order]
    mean, margin = np.array([mean_and_margin(seeds) for seeds in by_seed]).T
    (line,) = panel.plot(x[order], mean, "o-", label=name, color=colour)
    panel.fill_between(x[order], mean - margin, mean + margin, color=line.get_color(), alpha=0.15, linewidth=0)


def scale_to_means(panel: Axes, values: xarray.DataArray) -> None:
    """Make the y axis logarithmic if the means over the seeds span a wide range. Their bands may reach below zero."""
    means = values.mean("seed")
    if 0 < 8 * means.min() < means.max():
        panel.set_ylim(float(means.min()) / 1.6, float(means.max()) * 1.6)
        make_logarithmic(panel, "y")
