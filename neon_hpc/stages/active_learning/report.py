"""What a report shows of active learning: each strategy's learning curves, and their comparison."""

from collections.abc import Iterator

import xarray

from neon_hpc.reports.drawing import BANDS, draw_band, one_legend, panels, scale_to_means
from neon_hpc.reports.parts import Part, Picture
from neon_hpc.reports.reading import StageResults
from neon_hpc.stages.active_learning.comparison import compare
from neon_hpc.stages.surrogate.comparison import variants
from neon_hpc.stages.surrogate.report import ERROR_TITLES

TITLES = ERROR_TITLES | {"best_objective": "best objective so far"}
BASELINE_COLOURS = {"random": "black", "sobol": "0.55"}


def parts(results: StageResults) -> Iterator[Part]:
    """Show the learning curves of each model, and then the table of strategies."""
    data = results.small()
    names = [name for name in TITLES if data[name].notnull().any()]
    if names:
        for model, chains in variants(data, ["model"]):
            yield _learning_curves(chains, names, model)
    yield compare(data).table()


def _learning_curves(chains: xarray.Dataset, names: list[str], model: str) -> Picture:
    """Draw these outputs against the number of solves, and below them their differences from random picks."""
    figure, axes = panels(2, len(names), (4, 2.5), sharex=True)
    random = chains.sel(strategy="random")
    for (top, bottom), name in zip(axes.T, names, strict=True):
        for strategy, curves in variants(chains, ["strategy"]):
            solves = curves.solves.mean("seed")
            colour = BASELINE_COLOURS.get(strategy)
            draw_band(top, solves, curves[name], strategy, colour)
            draw_band(bottom, solves, curves[name] - random[name], strategy, colour)
        scale_to_means(top, chains[name])
        top.set(ylabel=TITLES[name])
        bottom.set(xlabel="solves", ylabel="minus random's, paired by seed")
    one_legend(figure, axes[0, 0])
    subject = f"Learning curves of model {model}" if model else "Learning curves"
    return Picture.of(f"{subject}. {BANDS}", figure)
