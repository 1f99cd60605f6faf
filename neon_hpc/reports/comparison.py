"""A stage's models, strategies or searches side by side, paired by seed."""

import itertools
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.reports.parts import Table

if TYPE_CHECKING:
    import xarray

CONFIDENCE = 0.95
HEADINGS = {
    "coverage": "90% coverage",
    "spearman": "Spearman",
    "ood_error": "out of distribution",
    "ood_difference": "minus random's",
    "solves_to_match": "solves to reach random's error",
    "best_objective": "best objective",
    "predicted_objective": "as predicted",
    "median_objective": "median",
}


def mean_and_margin(values: Array) -> tuple[float, float]:
    """Over the seeds that have a value, with half the width of Student's interval."""
    from scipy.special import stdtrit

    values = values[np.isfinite(values)]
    if len(values) < 2:
        return float(values[0]) if len(values) else np.nan, np.nan
    return float(values.mean()), float(
        stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * values.std(ddof=1) / len(values) ** 0.5
    )


def variants(data: Any, dims: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Each combination along those of `dims` that it has: its name, and its data."""
    held = [dim for dim in dims if dim in data.dims]
    for values in itertools.product(*(data[dim].values.tolist() for dim in held)):
        chosen = dict(zip(held, values, strict=True))
        words = [f"{dim} {own}" if dim in ("without", "designs", "round") else own for dim, own in chosen.items()]
        yield " ".join(words).replace(" without nothing", ""), data.sel(chosen)


def compare(data: "xarray.Dataset") -> list[dict[str, Any]]:
    """Pairs are a mean over the seeds and its margin."""
    if "baseline_mae" not in data and "failed_solves" not in data:
        raise InputError("Only a stage of the kind surrogate, active_learning or screen can be compared.")
    return (
        _models(data.load())
        if "baseline_mae" in data
        else _searches(data)
        if "rank" in data.dims
        else _strategies(data)
    )


def comparison_table(data: "xarray.Dataset") -> Table:
    rows, against = compare(data), "random's" if "validation_error" in data else "the first"
    caption = "± is a 95% interval over the seeds. Differences are paired by seed."
    if any(np.isnan(row["coverage"][0]) for row in rows if "coverage" in row):
        caption += " Where coverage is blank, too few designs were held out to calibrate on, and there is no interval."
    return Table.of(caption, rows, HEADINGS | {"difference": f"minus {against}"})


def _models(data: "xarray.Dataset") -> list[dict[str, Any]]:
    """For each subset and training size: every model and baseline, and its difference from the first model.

    Errors are mean absolute ones, averaged over the outputs; a baseline that lacks some outputs is judged on the rest.
    """
    rows = []
    for subset, designs in itertools.product(
        data.subset.values, data.designs.values if "designs" in data.dims else [None]
    ):
        own = data.sel(subset=subset, **({} if designs is None else {"designs": designs}))
        entries = {name: (one.mae, one) for name, one in variants(own, ("model", "without"))}
        first = next(iter(entries.values()))[1]
        entries |= {str(name): (first.baseline_mae.sel(baseline=name), None) for name in own.baseline.values}
        for name, (errors, one) in entries.items():
            if errors.notnull().any():
                columns = {"error": errors, "difference": errors - first.mae}
                columns |= {} if one is None else {key: one[key] for key in ("coverage", "spearman")}
                found = {key: mean_and_margin(values.mean("output").values) for key, values in columns.items()}
                rows.append({"subset": str(subset), "designs": designs and int(designs), "model": name, **found})
    return rows


def _strategies(data: "xarray.Dataset") -> list[dict[str, Any]]:
    """At each chain's last round that is done."""
    data, rows = data[["test_error", "ood_error", "best_objective", "solves"]].load(), []
    for model, own in variants(data, ("model",)):
        last = own.isel(round=own.solves.fillna(-1).argmax("round"))
        random = last.sel(strategy="random")
        for strategy, one in variants(last, ("strategy",)):
            columns = {
                "error": one.test_error,
                "difference": one.test_error - random.test_error,
                "ood_error": one.ood_error,
                "ood_difference": one.ood_error - random.ood_error,
                "best_objective": one.best_objective,
            }
            curve = own.sel(strategy=strategy).mean("seed")
            rows.append(
                {"model": model, "strategy": strategy, "solves": float(one.solves.mean())}
                | {key: mean_and_margin(values.values) for key, values in columns.items()}
                | {
                    "solves_to_match": _crossing(
                        curve.solves.values, curve.test_error.values, float(random.test_error.mean())
                    )
                }
            )
    return rows


def _crossing(solves: Array, errors: Array, level: float) -> float:
    """Where the mean learning curve, drawn with straight lines, first comes down to a level."""
    if not len(below := np.flatnonzero(errors <= level * (1 + 1e-12))):
        return np.nan
    around = [below[0], max(below[0] - 1, 0)]
    return float(np.interp(level, errors[around], solves[around]).round())


def _searches(data: "xarray.Dataset") -> list[dict[str, Any]]:
    data = data[["best_objective", "predicted_objective", "solves"]].isel(rank=0).load()
    entries = dict(variants(data, [str(dim) for dim in data.solves.dims if dim != "seed"]))
    first = next(iter(entries.values()))
    return [
        {
            "search": name,
            "best_objective": mean_and_margin(one.best_objective.values),
            "median_objective": float(one.best_objective.median()),
            "difference": mean_and_margin((one.best_objective - first.best_objective).values),
            "predicted_objective": mean_and_margin(one.predicted_objective.values),
        }
        for name, one in entries.items()
    ]
