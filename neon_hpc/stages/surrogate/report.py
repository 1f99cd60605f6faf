"""What a report shows of surrogates: their errors side by side, their learning curves, and their calibration."""

from collections.abc import Iterator

import xarray

from neon_hpc.reports.drawing import BANDS, draw_band, flowing_panels, one_legend, scale_to_means
from neon_hpc.reports.parts import Part, Picture
from neon_hpc.reports.reading import StageResults
from neon_hpc.stages.surrogate.comparison import MODEL_DIMS, compare, variants

ERROR_TITLES = {"test_error": "test error", "ood_error": "error out of distribution"}
PANEL_SIZE = (4, 2.8)  # inches


def parts(results: StageResults) -> Iterator[Part]:
    """Show the comparison, the errors against the training size if that varies, and the calibration at the largest."""
    data = results.small()
    yield compare(data).table()
    if data.sizes.get("designs", 1) > 1:
        yield _learning_curves(data)
    curves = data.calibration_curve
    if "designs" in data.dims:
        curves = curves.sel(designs=data.designs.max())
    subsets = [subset for subset in data.subset.values if curves.sel(subset=subset).notnull().any()]
    if subsets:
        yield _calibration(curves, subsets)


def _learning_curves(data: xarray.Dataset) -> Picture:
    names = [name for name in ERROR_TITLES if data[name].notnull().any()]
    figure, axes = flowing_panels(len(names), size=PANEL_SIZE)
    for panel, name in zip(axes, names, strict=True):
        for model, errors in variants(data[name], MODEL_DIMS):
            draw_band(panel, data.designs, errors, model)
        scale_to_means(panel, data[name])
        panel.set(xlabel="designs trained on", ylabel=ERROR_TITLES[name])
    one_legend(figure, axes[0])
    return Picture.of(f"Learning curves. {BANDS}", figure)


def _calibration(curves: xarray.DataArray, subsets: list[str]) -> Picture:
    """Draw the share of true values that intervals hold against the share that they are meant to."""
    figure, axes = flowing_panels(len(subsets), size=PANEL_SIZE)
    for panel, subset in zip(axes, subsets, strict=True):
        panel.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
        for model, coverage in variants(curves.sel(subset=subset).mean("output"), MODEL_DIMS):
            draw_band(panel, curves.level, coverage, model)
        panel.set(title=subset, xlabel="nominal coverage", ylabel="true values within the interval")
    one_legend(figure, axes[0])
    return Picture.of(f"Calibration. {BANDS}", figure)
