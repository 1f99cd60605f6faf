"""A surrogate's errors and intervals on labels that it has not seen, beside the baselines' errors."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import spearmanr

from neon_hpc.arrays import Array
from neon_hpc.surrogates.baselines import BASELINES, baselines
from neon_hpc.surrogates.labels import Labels
from neon_hpc.surrogates.surrogate import Surrogate

SUBSETS = ("test", "outside")
NOMINAL = 0.9
LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, NOMINAL, 0.95])
DIMENSIONS = dict.fromkeys(
    ("mae", "fractional_error", "spread", "spearman", "coverage", "interval_width"), ("subset", "output")
) | {
    "calibration_curve": ("subset", "output", "level"),
    "baseline_mae": ("subset", "output", "baseline"),
}


def evaluate(surrogate: Surrogate, parts: Mapping[str, Labels]) -> dict[str, Array]:
    """Over `DIMENSIONS`. NaN stands where a subset is empty, there is no interval, or a baseline does not apply.

    The baselines learn from the part 'train', and are left out if there is none.
    """
    recipe = surrogate.model.recipe
    sizes = {
        "subset": len(SUBSETS),
        "output": len(recipe.outputs.kinds),
        "level": len(LEVELS),
        "baseline": len(BASELINES),
    }
    found = {name: np.full([sizes[dim] for dim in dims], np.nan) for name, dims in DIMENSIONS.items()}
    others = baselines(recipe, parts["train"]) if "train" in parts else {}
    for subset, labels in [(number, parts[key]) for number, key in enumerate(SUBSETS) if len(parts.get(key, ()))]:
        predicted = surrogate.predict(labels.parameters)
        guesses = {BASELINES.index(key): predict(labels.parameters) for key, predict in others.items()}
        radii = {place: own for place, level in enumerate(LEVELS) if (own := surrogate.radii(predicted, level))}
        for output, name in enumerate(recipe.outputs.kinds):
            at, true = (subset, output), labels.outputs[name]
            errors, spread = abs(predicted.mean[name] - true), predicted.spread[name]
            found["mae"][at], found["spread"][at] = errors.mean(), spread.mean()
            found["fractional_error"][at] = np.linalg.norm(errors) / (np.linalg.norm(true) or np.nan)
            if np.ptp(errors) and np.ptp(spread):
                found["spearman"][at] = spearmanr(spread.ravel(), errors.ravel()).statistic
            for place, own in radii.items():
                found["calibration_curve"][*at, place] = (errors <= own[name]).mean()
                if LEVELS[place] == NOMINAL:
                    found["coverage"][at], found["interval_width"][at] = (
                        (errors <= own[name]).mean(),
                        2 * own[name].mean(),
                    )
            for place, guess in guesses.items():
                found["baseline_mae"][*at, place] = abs(guess[name] - true).mean() if name in guess else np.nan
    return found
