"""What a report shows of holograms and lenses: their light beside the targets, their pillars, and their scores."""

import math
from collections.abc import Iterator

import numpy as np
import xarray
from matplotlib.axes import Axes

from neon_hpc.arrays import Array
from neon_hpc.holography.scoring_terms import LIBRARY, LIBRARY_ALONE
from neon_hpc.reports.drawing import extent, flowing_panels, label, panels
from neon_hpc.reports.parts import Part, Picture, Table, cell
from neon_hpc.reports.reading import StageResults, loaded
from neon_hpc.reports.summary import spread

MAX_DESIGNS = 2
MAX_TILES = 32  # one for each channel
PICTURE_SIDE = 640  # pixels
TILE_SIDE = 200  # pixels, or pillars
FOCUS_MARGIN = 10  # pixels around a lens's foci
LIT_SHARE = 0.05  # of the brightest pixel, above which a pixel belongs to a focus

CHANNEL_SETTINGS = ("wavelength", "depth", "input", "output")
CHANNEL_SCORES = ("psnr", "ms_ssim", "pcc", "efficiency", "strehl", "focusing_efficiency", "spot_width")
FOR_COMPARISON = (f"{LIBRARY}psnr", f"{LIBRARY}strehl", "glass_psnr")
IMPERFECTIONS = ("noise", "bias", "defocus")


def parts(results: StageResults) -> Iterator[Part]:
    """Show the first and the last design, and the scores of all."""
    data = results.small()
    prefix = "" if "psnr" in data else LIBRARY
    # Spreading from the end picks the last design if there is room for only one.
    for number in reversed(spread(results.done[::-1], MAX_DESIGNS).tolist()):
        yield side_by_side(results, results.place(number), {"target": "target", "reconstruction": "reconstruction"})
    yield _sizes_and_crosstalk(results, results.place(int(results.done[-1])), prefix)
    if f"{prefix}psnr_by_noise" in data:
        yield _tolerance(data, results.dims, prefix)
    if "channels_used" in data.dims:
        yield _by_channels_used(data, [name for name in results.group.variables if name.startswith(f"{prefix}mean_")])
        data = data.sel(channels_used=data.channels_used.max())
    names = dict.fromkeys([*CHANNEL_SETTINGS, *(prefix + score for score in CHANNEL_SCORES), *FOR_COMPARISON])
    scored_by = results.group.attributes.get("scored_by", LIBRARY_ALONE)
    caption = f"By channel, as means over the designs. The scores are by {scored_by}"
    yield table_of_means(caption, [data[name] for name in names if name in data.variables], "channel")
    if "region" in data.dims:
        yield table_of_means("By region", [scores for scores in data.values() if "region" in scores.dims], "region")


def _is_lens(data: xarray.Dataset) -> bool:
    return "focus" in data.dims


def side_by_side(results: StageResults, place: dict[str, int], titles: dict[str, str]) -> Picture:
    """Draw a design's pictures that have `titles`: each whole if it is grey or in colour, and else as tiles."""
    data = _part_to_show(results.data.isel(place))
    count = data.sizes["channel"]
    is_tiled = count > 1 and not _is_in_colour(data)
    across = math.ceil(math.sqrt(count)) if count > 3 else count
    is_one_row_of_tiles = is_tiled and across == count
    figure, axes = panels(1, len(titles), (10.4 / len(titles), (4.4 if is_one_row_of_tiles else 8.4) / len(titles)))
    for panel, name in zip(axes.flat, titles, strict=True):
        picture = _reduced(data[name], max(PICTURE_SIDE // across, TILE_SIDE) if is_tiled else PICTURE_SIDE)
        values = picture.values
        if _is_lens(data):
            values = values / values.max((1, 2), keepdims=True)
        panel.set(title=titles[name], xlabel="x (µm)", ylabel="y (µm)")
        if is_tiled:
            _draw_tiles(panel, values, across)
        else:
            red_first = np.dstack(values[np.argsort(-data.wavelength.values)]).squeeze()
            panel.imshow(red_first.clip(0, 1), cmap="gray", vmin=0, vmax=1, extent=extent(picture.x, picture.y))
    caption = f"{results.title(place) or 'The design'}, as fabricated"
    return Picture.of(f"{caption}. Channels run along the rows" if is_tiled else caption, figure)


def _part_to_show(design: xarray.Dataset) -> xarray.Dataset:
    """Keep the channels that a design uses, as far as there is room, and of a lens only the area around its foci."""
    if _is_lens(design):
        brightest = loaded(design.target.max("channel"))
        lit = np.nonzero(brightest.values > LIT_SHARE * brightest.values.max())
        window = {
            dim: slice(max(pixels.min() - FOCUS_MARGIN, 0), pixels.max() + FOCUS_MARGIN + 1)
            for dim, pixels in zip(brightest.dims, lit, strict=True)
        }
        design = design.isel(window)
    used = int(design.channels_used) if "channels_used" in design.coords else MAX_TILES
    return design.isel(channel=slice(min(used, MAX_TILES)))


def _is_in_colour(design: xarray.Dataset) -> bool:
    """Tell whether a hologram has three channels that differ only in their wavelengths."""
    is_one_view = all(len(set(design[name].values.tolist())) == 1 for name in ("depth", "input", "output"))
    return design.sizes["channel"] == 3 and is_one_view and not _is_lens(design)


def _reduced(picture: xarray.DataArray, side: int) -> xarray.DataArray:
    """Shrink a picture to at most so many pixels on a side. Speckle needs them averaged, and not picked."""
    sides = (picture.sizes["x"], picture.sizes["y"])
    step = min(math.ceil(max(sides) / side), *sides)
    return loaded(picture.coarsen(x=step, y=step, boundary="trim").mean())  # type: ignore[attr-defined]


def _draw_tiles(panel: Axes, channels: Array, across: int) -> None:
    """Draw pictures of the shape (channel, y, x) in rows, with a blank border around each."""
    missing_in_last_row = -len(channels) % across
    tiles = np.pad(channels, [(0, missing_in_last_row), (1, 1), (1, 1)], constant_values=np.nan)
    rows = tiles.reshape(-1, across, *tiles.shape[1:])
    panel.imshow(np.block([list(row) for row in rows]), cmap="gray", vmin=0, vmax=1)
    panel.set_axis_off()


def _sizes_and_crosstalk(results: StageResults, place: dict[str, int], prefix: str) -> Picture:
    design = results.data.isel(place)
    has_crosstalk = design.sizes["channel"] > 1
    figure, axes = flowing_panels(3 if has_crosstalk else 2, size=(3.6, 2.8))
    for panel, name in zip(axes, ("length", "width"), strict=False):
        sizes = loaded(design[name].isel(y=slice(-TILE_SIDE, None), x=slice(TILE_SIDE)))
        image = panel.imshow(sizes, extent=extent(sizes.x, sizes.y), interpolation="nearest")
        figure.colorbar(image, label=label(sizes, "pillar {}"))
        panel.set(xlabel="x (µm)", ylabel="y (µm)")
    caption = "Pillars at the lower left corner"
    if has_crosstalk:
        panel = axes[2]
        figure.colorbar(panel.imshow(loaded(design[f"{prefix}crosstalk"]), cmap="RdBu_r", vmin=-1, vmax=1), label="PCC")
        panel.set(xlabel="target of channel", ylabel="reconstruction of channel", title="crosstalk")
        panel.locator_params(integer=True)
        caption += ", and crosstalk"
    return Picture.of(caption, figure)


def _tolerance(data: xarray.Dataset, case_dims: list[str], prefix: str) -> Picture:
    """Draw how two scores fall with each imperfection, as means over the designs."""
    scores = ("signal" if _is_lens(data) else "psnr", "pcc")
    figure, axes = panels(len(scores), len(IMPERFECTIONS), (3.2, 2), sharex="col", sharey="row")
    for row, score in zip(axes, scores, strict=True):
        for panel, imperfection in zip(row, IMPERFECTIONS, strict=True):
            amounts = data[imperfection]
            values = data[f"{prefix}{score}_by_{imperfection}"]
            panel.plot(amounts, values.mean(case_dims).transpose(imperfection, ...), color="0.8", linewidth=0.7)
            panel.plot(amounts, values.mean([*case_dims, "channel"]), "o-")
            panel.set(xlabel=label(amounts), ylabel=label(values.rename(score)))
            panel.label_outer()
    return Picture.of("Tolerance: each channel in grey, and their mean", figure)


def _by_channels_used(data: xarray.Dataset, scores: list[str]) -> Picture:
    figure, axes = flowing_panels(len(scores))
    for panel, score in zip(axes, scores, strict=True):
        means = data[score].mean("design").sortby("channels_used")
        panel.plot(means.channels_used, means, "o-")
        panel.set(xlabel="channels used", ylabel=label(data[score]))
    return Picture.of("By the number of channels", figure)


def table_of_means(caption: str, columns: list[xarray.DataArray], dim: str) -> Table:
    """Make a table with a row for each index along `dim`, of the means over all other dimensions."""
    rows: list[dict[str, object]] = [{dim: index} for index in range(columns[0].sizes[dim])]
    for column in columns:
        means = column.mean(set(column.dims) - {dim}) if column.ndim > 1 else column
        for row, mean in zip(rows, means.values.tolist(), strict=True):
            row[label(column)] = cell(mean, 3)
    return Table.of(caption, rows)
