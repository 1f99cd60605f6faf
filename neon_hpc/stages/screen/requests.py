"""What a screen asks of its workers. An actor unpickles this on its way, so it must not import torch."""

from dataclasses import dataclass
from pathlib import Path

from neon_hpc.surrogates.labels import Columns


@dataclass(frozen=True)
class Screening:
    """A request for one model's best designs.

    Attributes:
        model: The model's file.
        more_candidates: The designs that the model's chain of active learning has solved.
        best_solved: The best of those. It is confirmed whatever the surrogate thinks of it, so that no search ends
            worse than it began.
    """

    model: Path
    more_candidates: Columns | None = None
    best_solved: Columns | None = None
