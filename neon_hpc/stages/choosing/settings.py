"""What a campaign file says about active learning and screening."""

from dataclasses import dataclass, field
from typing import Any, Literal

from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_whole
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.base import Input
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.surrogate.stage import check_listed
from neon_hpc.stages.sweep.settings import MAX_CASES, CaseTable, Interval
from neon_hpc.surrogates.model import Learning, ModelName
from neon_hpc.surrogates.objective import Goal

Strategy = Literal["random", "sobol", "spread", "diverse", "guided", "objective"]
Ranking = Literal["plain", "conservative"]
BASELINES: tuple[Strategy, ...] = ("random", "sobol")
TEST_DESIGNS = 128
MAX_CANDIDATES = 10**10


@dataclass(frozen=True, kw_only=True)
class ChoosingSettings:
    """Where designs come from, and what makes one good. `resources` are for the solves."""

    problem: str
    ranges: dict[str, Span | Interval] = field(default_factory=dict)
    choices: dict[str, Any] = field(default_factory=dict)
    pool: CaseTable | list[dict[str, Any]] | None = None
    grid: dict[str, Any] = field(default_factory=dict)
    objective: Goal | None = None
    constraints: list[str] = field(default_factory=list)
    resources: Resources = Resources()

    def __post_init__(self) -> None:
        if bool(self.ranges or self.choices) == (self.pool is not None):
            raise InputError("Designs come from ranges and choices, or else from a pool.")
        if self.constraints and not self.objective:
            raise InputError("Constraints need an objective.", ("constraints",))


@dataclass(frozen=True, kw_only=True)
class Learner(Learning):
    model: ModelName | list[ModelName] = "A"
    warm_start: bool = False
    resources: Resources = Resources()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed(self, "model")
        self.resources.check_one_process("A round's training")


@dataclass(frozen=True, kw_only=True)
class Stop:
    error: float | None = None
    solves: int | None = None

    def __post_init__(self) -> None:
        check_positive(self, "error", "solves")


@dataclass(frozen=True, kw_only=True)
class ActiveSettings(ChoosingSettings):
    """`initial`, `batch`, and numbers given for `test` and `validation` count designs."""

    kind: Literal["active_learning"]
    outputs: list[str]
    surrogate: Learner = Learner()
    initial: int
    batch: int
    rounds: int
    seeds: int = 1
    strategies: list[Strategy] | None = None
    test: int | str | Input = TEST_DESIGNS
    validation: int | str | Input | None = None
    out_of_distribution: dict[str, Span | Interval] | str | Input | None = None
    stop: Stop = Stop()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed(self, "outputs", *("strategies",) * bool(self.strategies))
        for key in ("initial", "batch", "seeds", "test", "validation"):
            if isinstance(getattr(self, key), int):
                check_whole(self, key, 1, MAX_CASES)
        check_whole(self, "rounds", 0, 10_000)
        if "objective" in self.all_strategies and not self.objective:
            raise InputError("The strategy 'objective' needs an objective.", ("strategies",))
        if self.surrogate.members == 1 and {"spread", "objective"} & {*self.all_strategies}:
            raise InputError("These strategies need two members or more.", ("surrogate", "members"))

    @property
    def all_strategies(self) -> list[Strategy]:
        usual: Strategy = "objective" if self.objective else "diverse"
        return list(dict.fromkeys([*([usual] if self.strategies is None else self.strategies), *BASELINES]))


@dataclass(frozen=True, kw_only=True)
class ScreenSettings(ChoosingSettings):
    """`using` picks among the surrogate stage's models, by their dimensions."""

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
