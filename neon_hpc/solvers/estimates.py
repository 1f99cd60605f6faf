"""The error that truncation leaves in an answer, estimated from how much a refinement changed it.

Every solver solves a problem at least twice. `largest_change` measures how far the answers differ, `remaining_error`
turns that into the error of the finer one, and the solver refines until that is within `aim_of` the problem.

Outputs may be plain numbers, or tensors whose first axis is a batch.
"""

import math
from collections.abc import Mapping
from typing import Any

from neon_hpc.errors import SolveError
from neon_hpc.problems.cell_outputs import AMPLITUDES, BY_LAYER, BY_ORDER, OUTPUTS
from neon_hpc.problems.helmholtz import POWERS, SHARES, Helmholtz
from neon_hpc.problems.meta_atom import MetaAtom
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.faces import Real
from neon_hpc.text.extremes import most

Refinable = Helmholtz | MetaAtom | UnitCell

ESTIMATE = "error_estimate"
DEFAULT_AIMS = {"helmholtz": 0.003, "meta_atom": 0.01, "unit_cell": 0.01}

_LEAST_POWER_SHARE = 0.01  # of the largest power
_ROUNDING_POWER_SHARE = 1e-7  # of the sources' squared amplitudes
_LEAST_GAIN = 1.01
# These keep a relative change finite where its output is zero.
_LEAST_SCALE = 1e-12
_LEAST_INTENSITY = 1e-300


def aim_of(problem: Refinable) -> float | None:
    """Give the error within which a problem must settle, or None if the user has fixed how finely it is solved."""
    if problem.tolerance:
        return problem.tolerance
    fixed = problem.orders if problem.method == "rcwa" else problem.order
    return DEFAULT_AIMS[problem.kind] if fixed is None else None


def remaining_error(change: Real, gain: float) -> Real:
    """Estimate the error of the finer of two answers, if the step between them divides the error by `gain`.

    This is Richardson's argument. With errors of gain × e and e, the `change` is (gain − 1) × e.
    """
    return change / (max(gain, _LEAST_GAIN) - 1)


def largest_change(problem: Refinable, coarse: Mapping[str, Any], fine: Mapping[str, Any]) -> Any:
    """Measure how far two answers to a problem differ, as its `tolerance` does.

    The measure is absolute for shares of the incident power and for amplitudes. It is relative for other powers, down
    to a hundredth of the largest, and for fields it is relative to the brightest probe.

    Returns:
        The largest change of any output: a number, or a tensor with one for each member.
    """
    if not isinstance(problem, Helmholtz):
        scales = {name: 1.0 for name in OUTPUTS if name not in AMPLITUDES}  # those are among the orders'
    else:
        scales = {name: 1.0 for name in SHARES if name in fine}
        scales |= _power_scales(problem, fine) | _field_scales(problem, fine)
    return most(*(_size(fine[name] - coarse[name], name) / scale for name, scale in scales.items()))


def _power_scales(problem: Helmholtz, outputs: Mapping[str, Real]) -> dict[str, Real]:
    """Give what the change of each power is measured against."""
    powers = {name: abs(outputs[name]) for name in POWERS if name in outputs}
    # A source between mirrors may give out nothing at all, and rounding is then all that changes.
    rounding = _ROUNDING_POWER_SHARE * sum(abs(getattr(source, "amplitude", 0)) ** 2 for source in problem.sources)
    least_power = most(_LEAST_SCALE, rounding, *(_LEAST_POWER_SHARE * power for power in powers.values()))
    return {name: most(power, least_power) for name, power in powers.items()}


def _field_scales(problem: Helmholtz, outputs: Mapping[str, Real]) -> dict[str, Real]:
    """Give what the change of each probe's outputs, and of the peak intensity, is measured against."""
    aim = aim_of(problem) or math.inf
    means = [probe.name for probe in problem.probes]
    profiles = [f"{name}_field" for name in means if f"{name}_field" in outputs]
    # Where every probe lies in the dark, no method can give its field to a relative error.
    dark = aim * most(_LEAST_SCALE, *(abs(getattr(source, "amplitude", 1)) for source in problem.sources))
    brightest = most(dark, *(abs(outputs[name]) for name in means))
    scales = dict.fromkeys(means, brightest)

    # Profiles and peaks may lie on a corner, where no tighter tolerance than the default could be met.
    strictness = min(aim / DEFAULT_AIMS[problem.kind], 1)
    for name in profiles:
        scales[name] = most(brightest, _size(outputs[name], name)) / strictness
    if "peak_intensity" in outputs:  # an intensity changes by twice the share that its field does
        scales["peak_intensity"] = most(2 * outputs["peak_intensity"], _LEAST_INTENSITY) / strictness
    return scales


def _size(values: Any, name: str) -> Any:
    """Give the size of an output that is one number, or the largest along an array's own axes."""
    if name in BY_ORDER:
        own_axes: tuple[int, ...] = (-2, -1)
    elif name in BY_LAYER or (name.endswith(("_orders", "_field")) and getattr(values, "ndim", 0) > 0):
        own_axes = (-1,)
    else:
        return abs(values)
    if not values.shape[-1]:  # a cell may have no layers
        return abs(values).sum(-1)
    return abs(values).amax(own_axes) if hasattr(values, "amax") else abs(values).max()


def unsettled(problem: Refinable, estimate: float, advice: str = "") -> SolveError:
    """Make the error for a problem whose finest affordable solve still misses its aim."""
    if problem.tolerance:
        cause = f"The tolerance {problem.tolerance:g} was not met: the finest solve is uncertain by {estimate:.1e}."
    else:
        cause = (
            f"The answer does not settle: the finest solve is uncertain by {estimate:.1e}, "
            f"and the aim is {aim_of(problem):g}."
        )
    return SolveError(f"{cause} {advice or 'Try the other method, or set a tolerance that you can accept.'}")
