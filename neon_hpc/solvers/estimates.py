"""The error that truncation leaves in an answer, estimated from how much a refinement changed it.

Outputs may be plain numbers, or tensors whose first axis is a batch.
"""

import math
from collections.abc import Mapping
from typing import Any

from neon_hpc.errors import SolveError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.meta_atom import OUTPUTS, MetaAtom
from neon_hpc.text.extremes import most

ESTIMATE = "error_estimate"
DEFAULT_AIMS = {"helmholtz": 0.003, "meta_atom": 0.01}

_SHARES = ("transmittance", "reflectance", "absorptance", "t", "r", "transmitted_orders", "reflected_orders")
_POWERS = ("scattering_width", "absorption_width", "power_above", "power_below", "radiated_power", "absorbed_power")
_LEAST_POWER_SHARE = 0.01
_LEAST_GAIN = 1.01


def aim_of(problem: Helmholtz | MetaAtom) -> float | None:
    """The error within which a problem must settle, or None if the user has fixed how finely it is solved."""
    fixed = problem.orders if problem.method == "rcwa" else problem.order
    return problem.tolerance or (DEFAULT_AIMS[problem.kind] if fixed is None else None)


def remaining_error(change: Any, gain: float) -> Any:
    """The error of the finer of two answers, if the step between them divides the error by `gain`.

    With errors of gain × e and e, the change is (gain − 1) × e.
    """
    return change / (max(gain, _LEAST_GAIN) - 1)


def largest_change(problem: Helmholtz | MetaAtom, coarse: Mapping[str, Any], fine: Mapping[str, Any]) -> Any:
    """How far two answers to a problem differ, in the measure of `tolerance`.

    That is absolute for shares of the incident power and for amplitudes. It is relative for other powers, down to a
    hundredth of the largest, and for fields it is relative to the brightest probe.
    """

    def change(name: str) -> Any:
        return _largest_entry(fine[name] - coarse[name], name)

    if isinstance(problem, MetaAtom):
        return most(*map(change, OUTPUTS))
    changes = [change(name) for name in _SHARES if name in fine]

    powers = [name for name in _POWERS if name in fine]
    # A source between mirrors may give out nothing at all, and rounding is then all that changes.
    nothing = 1e-7 * sum(abs(getattr(source, "amplitude", 0)) ** 2 for source in problem.sources)
    least_power = most(1e-12, nothing, *(_LEAST_POWER_SHARE * abs(fine[name]) for name in powers))
    changes += [change(name) / most(abs(fine[name]), least_power) for name in powers]

    aim = aim_of(problem) or math.inf
    means = [probe.name for probe in problem.probes]
    profiles = [f"{name}_field" for name in means if f"{name}_field" in fine]
    # Where every probe lies in the dark, no method can give its field to a relative error.
    dark = aim * most(1e-12, *(abs(getattr(source, "amplitude", 1)) for source in problem.sources))
    brightest = most(dark, *(abs(fine[name]) for name in means))
    changes += [change(name) / brightest for name in means]

    # Profiles and peaks may lie on a corner, where no tighter tolerance than the default could be met.
    leniency = min(aim / DEFAULT_AIMS[problem.kind], 1)
    changes += [leniency * change(name) / most(brightest, _largest_entry(fine[name], name)) for name in profiles]
    if "peak_intensity" in fine:
        changes.append(leniency * change("peak_intensity") / max(2 * fine["peak_intensity"], 1e-300))
    return most(*changes)


def _largest_entry(values: Any, name: str) -> Any:
    """The size of a single-valued output, or the largest along an array's own axis."""
    if not name.endswith(("_orders", "_field")) or not getattr(values, "ndim", 0):
        return abs(values)
    return abs(values).amax(-1) if hasattr(values, "amax") else abs(values).max()


def unsettled(problem: Helmholtz | MetaAtom, estimate: float, advice: str = "") -> SolveError:
    """The failure of a problem whose finest affordable solve still misses its aim."""
    if problem.tolerance:
        cause = f"The tolerance {problem.tolerance:g} was not met: the finest solve is uncertain by {estimate:.1e}."
    else:
        cause = (
            f"The answer does not settle: the finest solve is uncertain by {estimate:.1e}, "
            f"and the aim is {aim_of(problem):g}."
        )
    return SolveError(f"{cause} {advice or 'Try the other method, or set a tolerance that you can accept.'}")
