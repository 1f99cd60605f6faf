"""Time for a solve of campaigns/grating.yaml to a given error, on one core, against Ceviche and NGSolve.

Each solver gets, for each polarisation, the fastest of its settings that meets the error in all 15 cases.
NGSolve's meshes are made outside its time; ours are not.

python -m benchmarks.grating
"""

import itertools
import time
import warnings
from functools import partial

from benchmarks.grating_peers import ceviche_transmittance, ngsolve_transmittance
from benchmarks.measuring import on_one_thread, seconds_each
from neon_hpc import solve
from tests.physics.references import GRATING, WAVELENGTHS, WIDTHS, grating

CASES = list(itertools.product(WIDTHS, WAVELENGTHS))


def neon_transmittance(polarization, width, wavelength, order, resolution):
    return solve(grating(polarization, width, wavelength, order=order, resolution=resolution))["transmittance"]


def fastest(function, settings, exact, target):
    """Seconds for a solve, and the setting. The one that came out fastest in a quick trial is timed again."""
    passed = []
    for setting in settings:
        if all(abs(function(*case, *setting) - exact[case]) <= target for case in CASES):
            passed.append((seconds_each(function, [(*case, *setting) for case in CASES[::2]], 1), setting))
    return min(
        (seconds_each(function, [(*case, *setting) for case in CASES]), setting) for _, setting in sorted(passed)[:3]
    )


def ceviche_ladder(polarization, exact, target):
    """Its first setting that meets the error, or else its finest, which makes its time a lower bound."""
    for setting in [(cells, 6 * cells) for cells in (10, 20, 28, 36)]:
        started, errors = time.perf_counter(), []
        for case in CASES:
            errors.append(abs(ceviche_transmittance(polarization, *case, *setting) - exact[case]))
            if errors[-1] > target:
                break
        if max(errors) <= target:
            break
    return (time.perf_counter() - started) / len(errors), setting, max(errors)


def main():
    totals = {}
    for polarization in ("Ez", "Hz"):
        exact = {case: solve(grating(polarization, *case, tolerance=3e-7))["transmittance"] for case in CASES}
        apart = max(
            abs(exact[case] - value) for case, value in zip(CASES, itertools.chain(*GRATING[polarization]), strict=True)
        )
        print(f"{polarization}: the refined solution, taken as exact, is within {apart:.0e} of the modal reference")
        ours = list(itertools.product(range(4, 13), (None, 8)))
        theirs = list(
            itertools.product(range(5, 10), (0.4, 0.6, 1.0), (0, 1) if polarization == "Ez" else (1, 2, 3), (2, 3, 4))
        )
        results = {
            "neon 1e-3": fastest(partial(neon_transmittance, polarization), ours, exact, 1e-3),
            "Ceviche 1e-3": ceviche_ladder(polarization, exact, 1e-3),
            "neon 1e-5": fastest(partial(neon_transmittance, polarization), ours, exact, 1e-5),
            "NGSolve 1e-5": fastest(partial(ngsolve_transmittance, polarization), theirs, exact, 1e-5),
        }
        for name, (seconds, setting, *error) in results.items():
            totals[name] = totals.get(name, 0) + seconds / 2
            print(
                f"  {name:13} {seconds * 1e3:8.2f} ms at {setting}",
                *(f"with an error of at least {e:.1e}" for e in error),
            )
    for peer, own in (("Ceviche 1e-3", "neon 1e-3"), ("NGSolve 1e-5", "neon 1e-5")):
        print(
            f"whole sweep, {peer}: {totals[peer] * 1e3:.1f} ms against {totals[own] * 1e3:.2f} ms, "
            f"{totals[peer] / totals[own]:.1f}×"
        )


if __name__ == "__main__":
    on_one_thread()
    warnings.simplefilter("ignore")
    main()
