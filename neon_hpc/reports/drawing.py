"""Figures in one style. No pyplot is used, so nothing opens a window or outlives its page."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import xarray
from matplotlib.figure import Figure

from neon_hpc.arrays import Array
from neon_hpc.reports.parts import cell

STYLE: Any = {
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
PHASE = {"cmap": "twilight", "vmin": -180, "vmax": 180}
MAX_LABEL = 60


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|All-NaN|Mean of empty|invalid value")
        yield


def panels(rows: int, columns: int, size: tuple[float, float] = (3.3, 2.6), **options: Any) -> tuple[Figure, Any]:
    figure = Figure((size[0] * columns + 0.6, size[1] * rows + 0.2), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def flowing_panels(count: int, across: int = 3, size: tuple[float, float] = (3.3, 2.6)) -> tuple[Figure, list[Any]]:
    figure, axes = panels(-(-count // across), min(count, across), size)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def logarithmic(axes: Any, which: str = "y") -> None:
    """With plain numbers at the ticks, since mathematical text is off."""
    getattr(axes, f"set_{which}scale")("log")
    axis, (low, high) = getattr(axes, f"{which}axis"), getattr(axes, f"get_{which}lim")()
    axis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(matplotlib.ticker.NullFormatter())


def label(variable: xarray.DataArray, form: str = "{}") -> str:
    name, units = form.format(str(variable.name)[:MAX_LABEL]), variable.attrs.get("units")
    return f"{name} ({units})" if units else name


def described(values: Iterable[xarray.DataArray], separator: str = ", ") -> str:
    """Single values, as in 'width 0.2 µm, polarization Ez'."""
    words = ([str(own.name), cell(own.item(), 7)[-MAX_LABEL:], own.attrs.get("units", "")] for own in values)
    return separator.join(" ".join(own).strip() for own in words)


def is_geometric(values: Array) -> bool:
    """Whether an axis is more evenly spaced in its logarithm, over a wide range."""
    values = np.unique(values)
    if len(values) < 3 or not 0 < 20 * values[0] <= values[-1]:
        return False
    plain, logs = (np.diff(own) for own in (values, np.log(values)))
    return bool(logs.max() / logs.sum() < plain.max() / plain.sum())


def cell_edges(centres: Array) -> Array:
    """Of a rising axis."""
    there, back = (np.log, np.exp) if is_geometric(centres) else (np.asarray, np.asarray)
    padded = np.pad(there(centres * 1.0), 1, "reflect", reflect_type="odd")
    return back((padded[1:] + padded[:-1]) / 2)


def axis_of(axes: Any, which: str, variable: xarray.DataArray, values: Array) -> None:
    axes.set(**{f"{which}label": label(variable)})
    if values.dtype.kind in "if" and is_geometric(values):
        logarithmic(axes, which)


def views(variable: xarray.DataArray) -> list[tuple[str, Any, dict[str, Any]]]:
    """Its label, the function that gives what is drawn, and its colours. A complex one has amplitude and phase."""
    if variable.dtype.kind != "c":
        formula = variable.attrs.get("neon_hpc", {}).get("formula") or ""
        if re.fullmatch(r"phase\(\w+\)", formula):
            return [(f"{variable.name} (radians)", np.asarray, PHASE | {"vmin": -np.pi, "vmax": np.pi})]
        if re.fullmatch(r"degrees\(phase\(\w+\)\)", formula):
            return [(f"{variable.name} (degrees)", np.asarray, PHASE)]
        return [(label(variable), np.asarray, {"cmap": "viridis"})]
    return [
        (label(variable, "|{}|"), np.abs, {"cmap": "viridis"}),
        (f"phase of {variable.name} (degrees)", _degrees, PHASE),
    ]


def one_legend(figure: Figure, axes: Any) -> None:
    handles, names = axes.get_legend_handles_labels()
    if len(names) > 1:
        across = max(int(13 * figure.get_figwidth() / (max(map(len, names)) + 6)), 1)
        figure.legend(handles, names, loc="outside lower center", ncols=across)
        figure.set_figheight(figure.get_figheight() + 0.18 * -(-len(names) // across))


def _degrees(values: Array) -> Array:
    return np.angle(values, deg=True)


def extent(*axes: xarray.DataArray) -> list[float]:
    """The outer edges of evenly spaced pixels, low and high along each axis."""
    halves = [abs(float(axis[1] - axis[0])) / 2 if axis.size > 1 else 0.5 for axis in axes]
    return [
        end
        for axis, half in zip(axes, halves, strict=True)
        for end in (float(axis.min()) - half, float(axis.max()) + half)
    ]
