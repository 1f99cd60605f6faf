"""Pictures, a designer's training, and designs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray

from neon_hpc.reports.drawing import extent, flowing_panels, label, panels
from neon_hpc.reports.parts import Part, Picture, Table, cell
from neon_hpc.reports.reading import StageResults, loaded, thinned
from neon_hpc.reports.summary import spread

DESIGNS, PICTURES, SIDE, TILE_SIDE, TILES = 2, 6, 640, 200, 32
FOCUS_MARGIN = 10  # pixels
CHANNEL_SCORES = ("psnr", "glass_psnr", "ms_ssim", "pcc", "efficiency", "strehl", "focusing_efficiency", "spot_width")
CAUSES = ("noise", "bias", "defocus")


def pictures_parts(results: StageResults) -> Iterator[Part]:
    numbers = spread(results.done, PICTURES)
    figure, axes = flowing_panels(len(numbers), PICTURES, (1.8, 1.6))
    for own, number in zip(axes, numbers.tolist(), strict=True):
        (picture,) = loaded(thinned(results.data.picture[number], ["y", "x"], TILE_SIDE))
        own.imshow(
            picture.transpose("y", "x", "colour"), extent=(0, results.data.sizes["x"], 0, results.data.sizes["y"])
        )
        own.set_title(str(picture["name"].item())[-24:])
        own.set_axis_off()
    yield Picture.of(f"{len(numbers)} of {len(results.done):,} pictures", figure)


def designer_parts(results: StageResults) -> Iterator[Part]:
    data = results.small()
    names = [name for name in results.group.variables if data[name].notnull().any()]
    figure, axes = flowing_panels(len(names), 4, (2.6, 2.3))
    for own, name in zip(axes, names, strict=True):
        own.plot(data.step, data[name], "o-")
        own.set(xlabel="step", ylabel=label(data[name], "training {}" if name == "loss" else "validation {}"))
    yield Picture.of("Training", figure)


def design_parts(results: StageResults) -> Iterator[Part]:
    data = results.small()
    for number in spread(results.done[::-1], DESIGNS)[::-1].tolist():
        yield _beside_target(results, results.place(number))
    yield _sizes_and_crosstalk(results, data, results.place(int(results.done[-1])))
    if "psnr_by_noise" in data:
        score = "signal" if "strehl" in data else "psnr"
        figure, axes = panels(2, len(CAUSES), (3.2, 2), sharex="col", sharey="row")
        for row, name in zip(axes, (score, "pcc"), strict=True):
            for own, cause in zip(row, CAUSES, strict=True):
                values = data[f"{name}_by_{cause}"]
                own.plot(data[cause], values.mean(results.dims).transpose(cause, ...), color="0.8", linewidth=0.7)
                own.plot(data[cause], values.mean([*results.dims, "channel"]), "o-")
                own.set(xlabel=label(data[cause]), ylabel=label(values.rename(name)))
                own.label_outer()
        yield Picture.of("Tolerance: each channel in grey, and their mean", figure)
    if "channels_used" in data.dims:
        names = [name for name in results.group.variables if name.startswith("mean_")]
        figure, axes = flowing_panels(len(names))
        for own, name in zip(axes, names, strict=True):
            means = data[name].mean("design").sortby("channels_used")
            own.plot(means.channels_used, means, "o-")
            own.set(xlabel="channels used", ylabel=label(data[name]))
        yield Picture.of("By the number of channels", figure)
        data = data.sel(channels_used=data.channels_used.max())
    shown = [
        data[name] for name in ("wavelength", "depth", "input", "output", *CHANNEL_SCORES) if name in data.variables
    ]
    yield _table("By channel, as means over the designs", shown, "channel")
    if "region" in data.dims:
        yield _table("By region", [own for own in data.values() if "region" in own.dims], "region")


def _table(caption: str, columns: list[xarray.DataArray], dim: str) -> Table:
    means = {label(own): own.mean(set(own.dims) - {dim}) if own.ndim > 1 else own for own in columns}
    rows = [
        {dim: row} | {key: cell(own.values.tolist()[row], 3) for key, own in means.items()}
        for row in range(columns[0].sizes[dim])
    ]
    return Table.of(caption, rows)


def _reduced(picture: xarray.DataArray, side: int) -> xarray.DataArray:
    """By averaging, which speckle needs."""
    step = min(-(-max(picture.sizes["x"], picture.sizes["y"]) // side), picture.sizes["x"], picture.sizes["y"])
    return loaded(picture.coarsen(x=step, y=step, boundary="trim").mean())[0]  # type: ignore[attr-defined]


def _around_foci(data: xarray.Dataset) -> xarray.Dataset:
    (brightest,) = loaded(data.target.max("channel"))
    lit = dict(zip(brightest.dims, np.nonzero(brightest.values > 0.05 * brightest.values.max()), strict=True))
    return data.isel(
        {dim: slice(max(own.min() - FOCUS_MARGIN, 0), own.max() + FOCUS_MARGIN + 1) for dim, own in lit.items()}
    )


def _beside_target(results: StageResults, place: dict[Any, int]) -> Picture:
    data = results.data.isel(place)
    data = _around_foci(data) if "strehl" in data else data
    data = data.isel(channel=slice(min(int(data.channels_used) if "channels_used" in data.coords else TILES, TILES)))
    count, views = data.sizes["channel"], {len(set(data[key].values.tolist())) for key in ("depth", "input", "output")}
    is_colour = count == 3 and views == {1} and "strehl" not in data
    across = math.ceil(math.sqrt(count)) if count > 3 else count
    figure, axes = panels(1, 2, (5.2, 4.2 if is_colour or count not in (2, 3) else 2.2))
    for own, name in zip(axes.flat, ("target", "reconstruction"), strict=True):
        picture = _reduced(data[name], SIDE if is_colour or count == 1 else max(SIDE // across, TILE_SIDE))
        values = picture.values / (picture.values.max((1, 2), keepdims=True) if "strehl" in data else 1)
        own.set(title=name, xlabel="x (µm)", ylabel="y (µm)")
        if is_colour or count == 1:
            shown = np.dstack(values[np.argsort(-data.wavelength.values)]).squeeze()
            own.imshow(shown.clip(0, 1), cmap="gray", vmin=0, vmax=1, extent=extent(picture.x, picture.y))
            continue
        tiles = np.pad(values, [(0, -count % across), (1, 1), (1, 1)], constant_values=np.nan)
        own.imshow(
            np.block([list(row) for row in tiles.reshape(-1, across, *tiles.shape[1:])]), cmap="gray", vmin=0, vmax=1
        )
        own.set_axis_off()
    title = results.title(place) or "The design"
    return Picture.of(
        f"{title}, as fabricated" + (". Channels run along the rows" * (count > 1 and not is_colour)), figure
    )


def _sizes_and_crosstalk(results: StageResults, small: xarray.Dataset, place: dict[Any, int]) -> Picture:
    has_crosstalk = small.sizes["channel"] > 1
    figure, axes = flowing_panels(2 + has_crosstalk, size=(3.6, 2.8))
    for own, name in zip(axes, ("length", "width"), strict=False):
        (sizes,) = loaded(results.data[name].isel(place).isel(y=slice(-TILE_SIDE, None), x=slice(TILE_SIDE)))
        figure.colorbar(
            own.imshow(sizes, extent=extent(sizes.x, sizes.y), interpolation="nearest"), label=label(sizes, "pillar {}")
        )
        own.set(xlabel="x (µm)", ylabel="y (µm)")
    if has_crosstalk:
        (crosstalk,) = loaded(results.data.crosstalk.isel(place))
        figure.colorbar(axes[2].imshow(crosstalk, cmap="RdBu_r", vmin=-1, vmax=1), label="PCC")
        axes[2].set(xlabel="target of channel", ylabel="reconstruction of channel", title="crosstalk")
        axes[2].locator_params(integer=True)
    return Picture.of(f"Pillars at the lower left corner{', and crosstalk' * has_crosstalk}", figure)
