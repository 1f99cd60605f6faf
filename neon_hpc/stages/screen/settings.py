"""What a campaign file says about screening."""

from dataclasses import dataclass, field
from typing import Literal

from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_whole
from neon_hpc.stages.base import Input
from neon_hpc.stages.choosing.settings import ChoosingSettings
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.surrogate.settings import check_listed, listed

Ranking = Literal["plain", "conservative"]

MAX_CANDIDATES = 10**10


@dataclass(frozen=True, kw_only=True)
class ScreenSettings(ChoosingSettings):
    """The keys of a stage that finds designs with surrogates, beside those of `ChoosingSettings`.

    Attributes:
        kind: Always 'screen'.
        surrogate: The stage that has the models. Each makes one search; of a chain, only the last does.
        using: Only some of those models, by their dimensions.
        candidates: The number of random designs that are ranked.
        ranking: Whether the members' mean is taken as it is, or worsened by `caution`. A list is a dimension.
        caution: By how many of the members' standard deviations a conservative ranking worsens the mean.
        refine: The gradient steps for the best candidates.
        top: The number of designs that the solver confirms.
        ranking_resources: What each worker that searches gets.
    """

    kind: Literal["screen"]
    surrogate: str | Input
    using: dict[str, str | int | list[str | int]] = field(default_factory=dict)
    candidates: int = 1_000_000
    ranking: Ranking | list[Ranking] = "plain"
    caution: float = 1.0
    refine: int = 100
    top: int = 8
    ranking_resources: Resources = Resources()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed(self, "ranking")
        try:
            self.ranking_resources.check_one_process("The ranking")
        except InputError as error:
            raise InputError(str(error), ("ranking_resources", *error.path[1:])) from None
        check_positive(self, "caution")
        check_whole(self, "candidates", 1, MAX_CANDIDATES)
        check_whole(self, "refine", 0, 10_000)
        check_whole(self, "top", 1, 10_000)
        if not self.objective:
            raise InputError("Screening needs an objective, such as {maximize: transmittance}.")

    @property
    def rankings(self) -> list[Ranking]:
        """The one ranking, or all that are listed."""
        return listed(self.ranking)
