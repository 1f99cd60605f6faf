"""What physics guarantees of any answer, however coarse. A solve that breaks it has gone wrong, and fails."""

from typing import TYPE_CHECKING

from neon_hpc.errors import SolveError
from neon_hpc.problems.checks import holds

if TYPE_CHECKING:
    from torch import Tensor

# A share of the supplied power. The methods conserve power but for rounding.
ROUNDING = 1e-4


def check_power(supplied: "float | Tensor", *parts: "float | Tensor", allowed: "float | Tensor" = ROUNDING) -> None:
    """Check the balance of power of one answer, or of a batch of them.

    Args:
        supplied: The power that the sources give.
        *parts: The powers that leave or are absorbed.
        allowed: The power by which they may miss.

    Raises:
        SolveError: A part is negative, or the parts do not add up to what is supplied.
    """
    advice = "Leave the settings for accuracy and the absorber at their defaults, or try the other method."
    if not all(holds(part >= -allowed) for part in parts):
        raise SolveError(f"The solve went wrong: in its answer, passive matter gives out power. {advice}")
    excess = sum(parts) - supplied
    if not (holds(excess <= allowed) and holds(excess >= -allowed)):
        raise SolveError(f"The solve went wrong: in its answer, power is not conserved. {advice}")
