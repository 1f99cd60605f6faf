"""What a campaign file says about active learning."""

from dataclasses import dataclass
from typing import Literal

from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_whole
from neon_hpc.problems.ranges import Interval
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.base import Input
from neon_hpc.stages.choosing.settings import ChoosingSettings
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.surrogate.settings import check_listed, listed
from neon_hpc.stages.sweep.settings import MAX_CASES
from neon_hpc.surrogates.model import Learning, ModelName

Strategy = Literal["random", "sobol", "spread", "diverse", "guided", "objective"]

BASELINES: tuple[Strategy, ...] = ("random", "sobol")
TEST_DESIGNS = 128
MAX_ROUNDS_OF_CHAIN = 10_000


@dataclass(frozen=True, kw_only=True)
class Learner(Learning):
    """The keys under `surrogate`, beside those of `Learning`.

    Attributes:
        model: Which model. A list is a dimension.
        warm_start: Whether a round starts from the last round's weights.
        resources: What each worker that trains and picks gets.
    """

    model: ModelName | list[ModelName] = "A"
    warm_start: bool = False
    resources: Resources = Resources()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_listed(self, "model")
        self.resources.check_one_process("A round's training")

    @property
    def models(self) -> list[ModelName]:
        """The one model, or all that are listed."""
        return listed(self.model)


@dataclass(frozen=True, kw_only=True)
class Stop:
    """A chain ends early once its validation error is no more than `error`, or it has had so many `solves`."""

    error: float | None = None
    solves: int | None = None

    def __post_init__(self) -> None:
        check_positive(self, "error", "solves")


@dataclass(frozen=True, kw_only=True)
class ActiveSettings(ChoosingSettings):
    """The keys of a stage that chooses what to solve, beside those of `ChoosingSettings`.

    Attributes:
        kind: Always 'active_learning'.
        outputs: What the surrogate learns.
        surrogate: Which surrogate that is.
        initial: The number of random designs in round 0.
        batch: The number of designs that each later round adds.
        rounds: The number of those rounds.
        seeds: How many seeds. Each decides the initial designs, the candidates and the weights.
        strategies: How designs are picked, beside the `BASELINES`. By default 'objective' if there is one, and else
            'diverse'.
        test: A number of random designs to test on, or a stage.
        validation: The same, for the designs that calibrate the intervals and decide a stop.
        out_of_distribution: Other ranges for some parameters, from which more designs are drawn to test on, or a stage.
        stop: When a chain ends early.
    """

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
        check_listed(self, "outputs")
        if self.strategies:
            check_listed(self, "strategies")
        for key in ("initial", "batch", "seeds", "test", "validation"):
            if isinstance(getattr(self, key), int):
                check_whole(self, key, 1, MAX_CASES)
        check_whole(self, "rounds", 0, MAX_ROUNDS_OF_CHAIN)
        if "objective" in self.all_strategies and not self.objective:
            raise InputError("The strategy 'objective' needs an objective.", ("strategies",))
        if self.surrogate.members == 1 and {"spread", "objective"} & {*self.all_strategies}:
            raise InputError("These strategies need two members or more.", ("surrogate", "members"))

    @property
    def all_strategies(self) -> list[Strategy]:
        """The strategies that run: those that were asked for, and then the baselines."""
        usual: Strategy = "objective" if self.objective else "diverse"
        asked_for = [usual] if self.strategies is None else self.strategies
        return list(dict.fromkeys([*asked_for, *BASELINES]))
