"""One problem's default answer beside its reference."""

import time
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.audit import closed_forms
from benchmarks.audit.problems import problem
from neon_hpc import solve
from neon_hpc.errors import SolveError
from neon_hpc.problems import MetaAtom, Rectangle
from neon_hpc.problems.materials import permittivity

AIMS = {"meta_atom": 0.01, "helmholtz": 0.003}
# The reference is asked for the first of these shares of the aim that it can reach.
REFERENCE_SHARES = (0.2, 0.5, 1.0)
COMPARED = ("jxx", "jyy", "transmittance_x", "transmittance_y", "reflectance_x", "reflectance_y")
COMPARED += ("t", "r", "transmittance", "reflectance", "absorptance")


@dataclass
class Verdict:
    """Errors are in units of the aim. They are NaN where the solve failed, or where no reference settled."""

    family: str
    number: int
    method: str
    seconds: float
    failed: bool
    error: float = np.nan
    estimate: float = np.nan


def closed_form(case):
    layers = [shape for shape in case.shapes if isinstance(shape, Rectangle)]
    stack = [(permittivity(layer.material, case.wavelength), layer.y[1] - layer.y[0]) for layer in layers]
    above = permittivity(case.above, case.wavelength)
    if not case.has_plane_wave:
        return closed_forms.emitter(case.wavelength, stack, above, -case.sources[0].position[1])
    wire = case.shapes[-1]
    epsilon = permittivity(wire.material, case.wavelength)
    return closed_forms.wire(case.wavelength, stack, above, -wire.center[1], wire.radius, epsilon, case.angle)


def by_other_method(case):
    for share in REFERENCE_SHARES:
        try:
            method = "fem" if case.method == "rcwa" else "rcwa"
            return solve(replace(case, method=method, tolerance=share * AIMS[case.kind]))
        except SolveError:
            continue
    return None


def error_of(case, answer):
    if case.period is None:
        right = closed_form(case)
        least = 0.01 * max(right.values())
        return max(abs(answer[name] - value) / max(value, least) for name, value in right.items())
    if (right := by_other_method(case)) is None:
        return np.nan
    return max(abs(answer[name] - right[name]) for name in COMPARED if name in right)


def judge(family, seed, number):
    """Where there are two methods, two problems in three go to the one that is the default for their kind."""
    case = problem(family, seed, number)
    if case.period and number % 3 == 2:
        case = replace(case, method="fem" if isinstance(case, MetaAtom) else "rcwa")
    started = time.process_time()
    try:
        answer = solve(case)
    except SolveError:
        return Verdict(family, number, case.method, time.process_time() - started, failed=True)
    seconds, aim = time.process_time() - started, AIMS[case.kind]
    return Verdict(
        family, number, case.method, seconds, False, error_of(case, answer) / aim, answer["error_estimate"] / aim
    )
