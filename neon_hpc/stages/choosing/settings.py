"""The keys that active learning and screening share."""

from dataclasses import dataclass, field, fields
from typing import Any

from neon_hpc.arrays import Values
from neon_hpc.errors import InputError
from neon_hpc.problems.ranges import Interval
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.sweep.settings import CaseTable
from neon_hpc.surrogates.objective import Goal


@dataclass(frozen=True, kw_only=True)
class ChoosingSettings:
    """Where designs come from, and what makes one good.

    Attributes:
        problem: The name of its entry under `problems`.
        ranges: For each continuous parameter of a design, [low, high] or an `Interval`.
        choices: For each of its other parameters, the values, written as an axis of a grid is.
        pool: In place of those two, a table or a list of whole designs.
        grid: The conditions, such as wavelengths. Each design is solved at every point of it.
        objective: What is sought.
        constraints: Comparisons that must hold at every condition.
        resources: What each worker that solves gets.
    """

    problem: str
    ranges: dict[str, Span | Interval] = field(default_factory=dict)
    choices: dict[str, Any] = field(default_factory=dict)
    pool: CaseTable | list[Values] | None = None
    grid: dict[str, Any] = field(default_factory=dict)
    objective: Goal | None = None
    constraints: list[str] = field(default_factory=list)
    resources: Resources = Resources()

    def __post_init__(self) -> None:
        if bool(self.ranges or self.choices) == (self.pool is not None):
            raise InputError("Designs come from ranges and choices, or else from a pool.")
        if self.constraints and not self.objective:
            raise InputError("Constraints need an objective.", ("constraints",))


# In an identity these count as the stage's designs and solves, and not as they were written.
SHARED_KEYS = tuple(key.name for key in fields(ChoosingSettings))
