"""A stage's models and baselines side by side, paired by seed."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

import xarray

from neon_hpc.reports.comparison import Comparison, ComparisonRow, mean_and_margin

MODEL_DIMS = ("model", "without")
HEADINGS = {"difference": "minus the first", "coverage": "90% coverage", "spearman": "Spearman"}
UNCALIBRATED = "Where coverage is blank, too few designs were held out to calibrate on, and there is no interval."

_NAMED_WITH_THEIR_DIMENSION = ("without", "designs", "round")  # whose values alone would say nothing

Data = TypeVar("Data", xarray.Dataset, xarray.DataArray)


def variants(data: Data, dims: Iterable[str]) -> Iterator[tuple[str, Data]]:
    """Give the name and the data of each combination along those of `dims` that exist, such as 'C without source'."""
    held = [dim for dim in dims if dim in data.dims]
    for values in itertools.product(*(data[dim].values.tolist() for dim in held)):
        chosen = dict(zip(held, values, strict=True))
        words = [f"{dim} {value}" if dim in _NAMED_WITH_THEIR_DIMENSION else value for dim, value in chosen.items()]
        yield " ".join(words).replace(" without nothing", ""), data.sel(chosen)


def compare(data: xarray.Dataset) -> Comparison:
    """Give every model and baseline, and its difference from the first model, for each subset and training size.

    Errors are mean absolute ones, averaged over the outputs. A baseline that lacks some outputs is judged on the rest.
    """
    data = data.load()
    training_sizes = data.designs.values.tolist() if "designs" in data.dims else [None]
    rows: list[ComparisonRow] = []
    for subset, designs in itertools.product(data.subset.values.tolist(), training_sizes):
        scores = data.sel(subset=subset)
        if designs is not None:
            scores = scores.sel(designs=designs)
        for name, columns in _columns_by_model(scores).items():
            if columns["error"].notnull().any():
                means = {key: mean_and_margin(values.mean("output").values) for key, values in columns.items()}
                rows.append({"subset": subset, "designs": designs and int(designs), "model": name, **means})
    return Comparison(rows, HEADINGS, UNCALIBRATED if any(map(_lacks_coverage, rows)) else "")


def _columns_by_model(scores: xarray.Dataset) -> dict[str, dict[str, xarray.DataArray]]:
    """Give the figures of each model, and then of each baseline, over the seeds and the outputs."""
    models = dict(variants(scores, MODEL_DIMS))
    first = next(iter(models.values()))
    columns = {
        name: {
            "error": model.mae,
            "difference": model.mae - first.mae,
            "coverage": model.coverage,
            "spearman": model.spearman,
        }
        for name, model in models.items()
    }
    for name in scores.baseline.values.tolist():
        errors = first.baseline_mae.sel(baseline=name)
        columns[name] = {"error": errors, "difference": errors - first.mae}
    return columns


def _lacks_coverage(row: ComparisonRow) -> bool:
    coverage = row.get("coverage")
    return isinstance(coverage, tuple) and math.isnan(coverage[0])
