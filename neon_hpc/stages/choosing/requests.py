"""What chains ask of their workers. An actor unpickles these on their way, so this must not import torch."""

from dataclasses import dataclass
from pathlib import Path

from neon_hpc.arrays import Array
from neon_hpc.surrogates.labels import Columns, Labels


@dataclass(frozen=True)
class Pick:
    """`designs` were picked before, and have these `scores` if there is an objective. `labels` are their results."""

    count: int
    designs: Columns | None = None
    labels: Labels | None = None
    scores: tuple[Array, Array] | None = None


@dataclass(frozen=True)
class Screening:
    """`best_solved` is confirmed whatever the surrogate thinks of it, so that no search ends worse than it began."""

    model: Path
    more_candidates: Columns | None
    best_solved: Columns | None
