"""Problems that were solved together, of which some may have failed."""

from collections.abc import Sequence

from neon_hpc.arrays import Values
from neon_hpc.errors import NeonError, SolveError

# A problem's outputs, or why it has none.
Outcome = Values | NeonError


class PartlySolvedError(SolveError):
    """Some of the problems of one call have failed. The message is that of the first.

    Attributes:
        outcomes: That of each problem, so that none needs solving again.
    """

    outcomes: Sequence[Outcome] = ()


def all_solved(outcomes: Sequence[Outcome]) -> list[Values]:
    """Give the outputs of all problems, or raise the error of a single one, or a `PartlySolvedError` for several."""
    errors = [outcome for outcome in outcomes if isinstance(outcome, NeonError)]
    if not errors:
        return [outcome for outcome in outcomes if not isinstance(outcome, NeonError)]
    if len(outcomes) == 1:
        raise errors[0]
    error = PartlySolvedError(str(errors[0]))
    error.outcomes = outcomes
    raise error from errors[0]
