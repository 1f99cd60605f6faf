"""What a chain asks of its workers. An actor unpickles these on their way, so this must not import torch."""

from dataclasses import dataclass

from neon_hpc.surrogates.labels import Columns, Labels
from neon_hpc.surrogates.objective import Merit


@dataclass(frozen=True)
class SolvedSoFar:
    """What a chain has picked and solved.

    Attributes:
        designs: All its picks, in order.
        labels: The results of those solves that did not fail.
        merit: The solver's word on each design, if there is an objective.
    """

    designs: Columns
    labels: Labels
    merit: Merit | None


@dataclass(frozen=True)
class Pick:
    """A request for `count` new designs. In round 0 nothing has been `solved`. A request to train is just `Labels`."""

    count: int
    solved: SolvedSoFar | None
