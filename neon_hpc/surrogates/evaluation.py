"""A surrogate's errors and intervals on labels that it has not seen, beside the baselines' errors."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy.stats import spearmanr

from neon_hpc.arrays import Array
from neon_hpc.surrogates.baselines import BASELINES, baselines
from neon_hpc.surrogates.labels import Labels
from neon_hpc.surrogates.surrogate import Surrogate

SUBSETS = ("test", "outside")
NOMINAL = 0.9  # the level of the intervals whose coverage and width are given
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, NOMINAL, 0.95])
# The figures that `evaluate` gives, and their dimensions.
DIMENSIONS: dict[str, tuple[str, ...]] = {
    "mae": ("subset", "output"),  # the mean absolute error
    "fractional_error": ("subset", "output"),  # ‖error‖ / ‖label‖
    "spread": ("subset", "output"),  # the members' mean spread
    "spearman": ("subset", "output"),  # the rank correlation of spread and error
    "coverage": ("subset", "output"),  # the share of labels within the nominal intervals
    "interval_width": ("subset", "output"),  # their mean width
    "calibration_curve": ("subset", "output", "level"),  # the coverage at each level
    "baseline_mae": ("subset", "output", "baseline"),
}


def coordinates(outputs: Iterable[str]) -> dict[str, Array]:
    """Give the values along each dimension of the figures, for a surrogate with these outputs."""
    return {
        "subset": np.array(SUBSETS),
        "output": np.array(list(outputs)),
        "level": LEVELS,
        "baseline": np.array(BASELINES),
    }


def evaluate(surrogate: Surrogate, parts: Mapping[str, Labels]) -> dict[str, Array]:
    """Give each figure of `DIMENSIONS`, with NaN for an empty subset, a missing interval or an unfit baseline.

    Args:
        surrogate: What is judged.
        parts: The labels of any of `SUBSETS`. The baselines learn from the part 'train', and are left out without it.
    """
    recipe = surrogate.model.recipe
    axes = coordinates(recipe.outputs.kinds)
    figures = {name: np.full([len(axes[dim]) for dim in dims], np.nan) for name, dims in DIMENSIONS.items()}
    rivals = baselines(recipe, parts["train"]) if "train" in parts else {}
    for subset, part in enumerate(SUBSETS):
        if not parts.get(part):
            continue
        labels = parts[part]
        guesses = {name: predict(labels.parameters) for name, predict in rivals.items()}
        for output, (name, of_output) in enumerate(_figures_by_output(surrogate, labels).items()):
            for figure, value in of_output.items():
                figures[figure][subset, output] = value
            for baseline, guess in guesses.items():
                if name in guess:
                    error = abs(guess[name] - labels.outputs[name]).mean()
                    figures["baseline_mae"][subset, output, BASELINES.index(baseline)] = error
    return figures


def mean_errors(figures: Mapping[str, Array]) -> dict[str, float]:
    """Give the 'test_error' and the 'ood_error' of what `evaluate` gave: each subset's mean over all outputs."""
    test, outside = figures["mae"].mean(1).tolist()
    return {"test_error": test, "ood_error": outside}


def _figures_by_output(surrogate: Surrogate, labels: Labels) -> dict[str, dict[str, float | list[float]]]:
    predicted = surrogate.predict(labels.parameters)
    radii = {level: surrogate.radii(predicted, level) for level in LEVELS}
    by_output = {}
    for name, spread in predicted.spread.items():
        true = labels.outputs[name]
        errors = abs(predicted.mean[name] - true)
        figures = by_output[name] = {
            "mae": errors.mean(),
            "spread": spread.mean(),
            "fractional_error": np.linalg.norm(errors) / (np.linalg.norm(true) or np.nan),
            "calibration_curve": [(errors <= radius[name]).mean() if radius else np.nan for radius in radii.values()],
        }
        if np.ptp(errors) and np.ptp(spread):
            figures["spearman"] = spearmanr(spread.ravel(), errors.ravel()).statistic
        if nominal := radii[NOMINAL]:
            figures["coverage"] = (errors <= nominal[name]).mean()
            figures["interval_width"] = 2 * nominal[name].mean()
    return by_output
