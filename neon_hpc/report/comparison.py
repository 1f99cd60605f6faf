"""A surrogate stage's models side by side, paired by seed."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError

if TYPE_CHECKING:
    import xarray

CONFIDENCE = 0.95


def mean_and_margin(values: Array) -> tuple[float, float]:
    """Over the seeds that have a value, with half the width of Student's interval."""
    from scipy.stats import t

    values = values[np.isfinite(values)]
    if len(values) < 2:
        return float(values[0]) if len(values) else np.nan, np.nan
    return float(values.mean()), float(
        t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5
    )


def compare(data: "xarray.Dataset") -> list[dict[str, Any]]:
    """For each subset and training size: every model and baseline, and its difference from the first model.

    Errors are mean absolute ones, averaged over the outputs; a baseline that lacks some outputs is judged on the rest.
    """
    if "baseline_mae" not in data:
        raise InputError("Only a stage of the kind surrogate can be compared.")
    data, rows = data.load(), []
    variants = [dim for dim in ("model", "without") if dim in data.dims]
    for subset, designs in itertools.product(
        data.subset.values, data.designs.values if "designs" in data.dims else [None]
    ):
        own = data.sel(subset=subset, **({} if designs is None else {"designs": designs}))
        first, entries = own.isel(dict.fromkeys(variants, 0)), dict[str, Any]()
        for names in itertools.product(*(own[dim].values.tolist() for dim in variants)):
            one = own.sel(dict(zip(variants, names, strict=True)))
            entries[" without ".join(names).removesuffix(" without nothing")] = one.mae, one
        entries |= {str(name): (first.baseline_mae.sel(baseline=name), None) for name in own.baseline.values}
        for name, (errors, one) in entries.items():
            if errors.notnull().any():
                columns = {"error": errors, "difference": errors - first.mae}
                columns |= {} if one is None else {key: one[key] for key in ("coverage", "spearman")}
                found = {key: mean_and_margin(values.mean("output").values) for key, values in columns.items()}
                rows.append({"subset": str(subset), "designs": designs and int(designs), "model": name, **found})
    return rows
