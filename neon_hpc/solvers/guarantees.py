"""What physics guarantees of any answer, however coarse. A solve that breaks it has gone wrong, and fails."""

from typing import Any

from neon_hpc.errors import SolveError
from neon_hpc.problems.checks import holds

# A share of the supplied power. The methods conserve power but for rounding.
ROUNDING = 1e-4


def check_power(supplied: Any, *parts: Any, allowed: Any = ROUNDING) -> None:
    """Check that the parts which leave or are absorbed add up to the supplied power, and that none is negative.

    Each is a number, or a batch of them. They may miss by the power `allowed`.
    """
    advice = "Leave the settings for accuracy and the absorber at their defaults, or try the other method."
    if not all(holds(part >= -allowed) for part in parts):
        raise SolveError(f"The solve went wrong: in its answer, passive matter gives out power. {advice}")
    if not holds(abs(sum(parts) - supplied) <= allowed):
        raise SolveError(f"The solve went wrong: in its answer, power is not conserved. {advice}")
