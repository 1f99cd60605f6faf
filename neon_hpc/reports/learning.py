"""Surrogates, active learning and screening: learning curves, calibration, and confirmed designs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray

from neon_hpc.reports.comparison import comparison_table, mean_and_margin, variants
from neon_hpc.reports.drawing import flowing_panels, label, logarithmic, one_legend, panels
from neon_hpc.reports.parts import Part, Picture, Table, cell
from neon_hpc.reports.reading import StageResults, loaded
from neon_hpc.reports.summary import spread

ERRORS = {"test_error": "test error", "ood_error": "error out of distribution"}
BANDS = "Lines are means over the seeds, and bands 95% intervals."
SHOWN_DESIGNS = 12


def _band(axes: Any, x: xarray.DataArray, values: xarray.DataArray, name: str) -> None:
    """`values` lie over seeds and one more dimension."""
    mean, margin = np.array([mean_and_margin(own) for own in values.transpose(..., "seed").values]).T
    order = np.argsort(x.values)
    x, mean, margin = x[order], mean[order], margin[order]
    look = {"random": {"color": "black"}, "sobol": {"color": "0.55"}}.get(name, {})
    (line,) = axes.plot(x, mean, "o-", label=name, **look)
    axes.fill_between(x, mean - margin, mean + margin, color=line.get_color(), alpha=0.15, linewidth=0)


def _errors_on(axes: Any, values: xarray.DataArray) -> None:
    """Bands may reach below zero, so the means set the scale."""
    means = values.mean("seed")
    if 0 < 8 * means.min() < means.max():
        axes.set_ylim(float(means.min()) / 1.6, float(means.max()) * 1.6)
        logarithmic(axes)


def surrogate_parts(results: StageResults) -> Iterator[Part]:
    data = results.small()
    yield comparison_table(data)
    if data.sizes.get("designs", 1) > 1:
        errors = {name: title for name, title in ERRORS.items() if data[name].notnull().any()}
        figure, axes = flowing_panels(len(errors), size=(4, 2.8))
        for own, (name, title) in zip(axes, errors.items(), strict=True):
            for variant, one in variants(data, ("model", "without")):
                _band(own, data.designs, one[name], variant)
            _errors_on(own, data[name])
            own.set(xlabel="designs trained on", ylabel=title)
        one_legend(figure, axes[0])
        yield Picture.of(f"Learning curves. {BANDS}", figure)
    curves = (
        data.calibration_curve.sel(designs=data.designs.max()) if "designs" in data.dims else data.calibration_curve
    )
    if subsets := [name for name in data.subset.values if curves.sel(subset=name).notnull().any()]:
        figure, axes = flowing_panels(len(subsets), size=(4, 2.8))
        for own, subset in zip(axes, subsets, strict=True):
            own.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
            for variant, one in variants(curves.sel(subset=subset).mean("output"), ("model", "without")):
                _band(own, data.level, one, variant)
            own.set(title=subset, xlabel="nominal coverage", ylabel="true values within the interval")
        one_legend(figure, axes[0])
        yield Picture.of(f"Calibration. {BANDS}", figure)


def active_parts(results: StageResults) -> Iterator[Part]:
    data = results.small()
    titles = ERRORS | {"best_objective": "best objective so far"}
    titles = {name: title for name, title in titles.items() if data[name].notnull().any()}
    for model, own in variants(data, ("model",)) if titles else ():
        figure, axes = panels(2, len(titles), (4, 2.5), sharex=True)
        for (top, bottom), (name, title) in zip(axes.T, titles.items(), strict=True):
            for strategy, one in variants(own, ("strategy",)):
                _band(top, one.solves.mean("seed"), one[name], strategy)
                _band(bottom, one.solves.mean("seed"), one[name] - own[name].sel(strategy="random"), strategy)
            _errors_on(top, own[name])
            top.set(ylabel=title)
            bottom.set(xlabel="solves", ylabel="minus random's, paired by seed")
        one_legend(figure, axes[0, 0])
        yield Picture.of(f"Learning curves{f' of model {model}' * bool(model)}. {BANDS}", figure)
    yield comparison_table(data)


def screen_parts(results: StageResults) -> Iterator[Part]:
    data = results.small()
    yield comparison_table(data)
    costs = (data.attrs["sign"] * data.objective).where(data.feasible > 0).transpose(*results.dims, "rank").values
    first = costs.reshape(len(results.status), -1)[:, 0]
    best = [number for number in np.argsort(first)[:SHOWN_DESIGNS].tolist() if np.isfinite(first[number])]
    names = [*data.attrs["design_parameters"], "objective", "predicted_objective"]
    (designs,) = loaded(results.data[names].isel(rank=0))
    rows = [
        {label(one[name]): cell(one[name].item()) for name in (*results.dims, *names)}
        for one in (designs.isel(results.place(number)) for number in best)
    ]
    yield Table.of("The best confirmed design of each search, best first. The objective is the solver's.", rows)
    outputs = [name for name in results.group.variables if f"predicted_{name}" in results.data and name != "objective"]
    along = [dim for dim in results.group.variables[outputs[0]].dims[1:] if data[dim].dtype.kind in "if"][-1:]
    figure, axes = flowing_panels(1 + len(outputs[:2]) * bool(along and best), size=(3.6, 2.8))
    some = spread(np.arange(data.objective.size), 5000)
    axes[0].scatter(data.predicted_objective.values.ravel()[some], data.objective.values.ravel()[some], s=8)
    axes[0].axline(
        (float(data.objective.fillna(data.predicted_objective).mean()),) * 2, slope=1, color="0.6", linewidth=0.8
    )
    axes[0].set(xlabel="predicted objective", ylabel="solver's objective", title="all confirmed designs")
    for own, name in zip(axes[1:], outputs, strict=False):
        (one,) = loaded(
            results.data[[name, f"predicted_{name}"]].isel(results.place(best[0]) | {"rank": 0}).sortby(along)
        )
        one, is_complex = one.isel({dim: 0 for dim in one.dims if dim not in along}), one[name].dtype.kind == "c"
        for key, look, legend in ((name, "o-", "solver"), (f"predicted_{name}", "x--", "surrogate")):
            own.plot(one[along[0]], abs(one[key]) if is_complex else one[key], look, label=legend, markersize=5)
        own.set(
            xlabel=label(one[along[0]]),
            ylabel=label(one[name], "|{}|" if is_complex else "{}"),
            title="the best design",
        )
        own.legend()
    yield Picture.of("The surrogate beside the solver", figure)
