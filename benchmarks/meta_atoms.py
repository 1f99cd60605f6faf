"""Time for one meta-atom, both polarisations, with every reference pillar within 0.01, on one core.

python -m benchmarks.meta_atoms [NGSOLVE_SCRIPT]

Each solver climbs a ladder of settings until one passes. Ours are also timed at their defaults.
"""

import os
import sys
import tempfile
import time
import warnings

import neon_hpc
from benchmarks.measuring import NEON, measure, on_one_thread
from benchmarks.meta_atom_peers import by_fmmax, by_meent, by_ngsolve_script
from tests.helpers import ROOT
from tests.physics.references import PILLARS, pillar, pillar_error

TARGET = 0.01
HARDEST_FIRST = [PILLARS[1], PILLARS[0], *PILLARS[2:]]


def by_neon(length, width, wavelength, settings):
    solution = neon_hpc.solve(pillar(length, width, wavelength, **settings))
    return solution["jxx"], solution["jyy"]


def first_to_pass(name, function, ladder, too_slow=float("inf")):
    """Seconds for an atom at the first setting that passes, or at the last tried, which makes them a lower bound."""
    for setting in ladder:
        times, worst = [], 0.0
        for row in HARDEST_FIRST:
            started = time.perf_counter()
            worst = max(worst, float(pillar_error(row, *function(*row[:3], *setting))))
            times.append(time.perf_counter() - started)
            if worst > TARGET and times[1:]:
                break
        seconds = sum(times[1:]) / (len(times) - 1)  # the first call may compile
        if worst <= TARGET or seconds > too_slow:
            break
    print(
        f"{name:8} {seconds * 1e3:8.1f} ms at {setting}, error {worst:.4f}" + " (not there yet)" * (worst > TARGET),
        flush=True,
    )
    return seconds


def main(script=None):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # JAX has threads of its own
    ours = {}
    for method, key, ladder in (("rcwa", "orders", range(4, 10)), ("fem", "order", range(2, 5))):
        ours[method] = first_to_pass(method, by_neon, [({"method": method, key: size},) for size in ladder])
        first_to_pass(method, by_neon, [({"method": method},)])
    peers = [
        first_to_pass("fmmax", by_fmmax, [(terms, form) for terms in range(200, 700, 75)], 2)
        for form in ("JONES_DIRECT_FOURIER", "NORMAL_FOURIER")
    ]
    peer = min(*peers, first_to_pass("meent", by_meent, [(highest,) for highest in range(6, 12)], 2 * min(peers)))
    print(f"one atom by modes: {ours['rcwa'] * 1e3:.1f} ms, {peer / ours['rcwa']:.0f}× the fastest peer")
    if script:
        ladder = [
            (1, 1),
            (2, 0, 3, 2),
            (2, 0, 4, 2),
            (2, 0),
            (2, 0, 5, 3),
            (3, 0, 2, 2),
            (3, 0, 3, 2),
            (2, 1, 4, 2),
            (2, 1),
            (3, 0),
            (3, 1),
        ]
        theirs = first_to_pass("script", by_ngsolve_script(script), ladder)
        print(f"one atom by elements: {ours['fem'] * 1e3:.0f} ms, {theirs / ours['fem']:.1f}× the script")
    os.sched_setaffinity(0, cores)
    with tempfile.TemporaryDirectory() as folder:
        whole = measure(
            *NEON, "run", ROOT / "campaigns/pillars.yaml", "--set", "verify=0", "--store", f"{folder}/store"
        ).seconds
        count = neon_hpc.status(f"{folder}/store")["stages"]["library"]["done"]
    each = whole * len(cores) / count
    print(
        f"pillars.yaml: {count:,} cases in {whole:.0f} s, {each * 1e3:.1f} ms for a case and core, "
        f"{peer / each:.0f}× the fastest peer"
    )


if __name__ == "__main__":
    on_one_thread()
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
