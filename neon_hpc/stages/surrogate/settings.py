"""What a campaign file says about a surrogate stage, and the parts of that which active learning shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Literal, TypeVar

from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.checks import check_span, check_whole
from neon_hpc.stages.base import Input
from neon_hpc.stages.resources import TrainingResources
from neon_hpc.store.layout import Variable
from neon_hpc.surrogates.model import Learning, ModelName
from neon_hpc.surrogates.training import MODELS
from neon_hpc.text.formulas import Formula

Item = TypeVar("Item")

NOTHING = "nothing"  # for `without`: the whole model
TERMS = {term for model in MODELS.values() for term in model.terms}
MAX_SEEDS = 100_000


@dataclass(frozen=True, kw_only=True)
class SurrogateSettings(Learning):
    """The keys of a stage that trains surrogates, beside those of `Learning`.

    `model`, `without` and `designs` may be lists, and then are dimensions beside `seed`.

    Attributes:
        kind: Always 'surrogate'.
        data: The stages whose results are the labels.
        outputs: Those of their outputs that are learned, or single elements such as 'transmitted_orders[1]'.
        model: Which model. By default it is 'corrected' where that applies, and else 'A'.
        without: A term of the model to leave out, or several as in 'source and boundary'.
        designs: How many designs to train on, if not all.
        seeds: How many seeds. Each decides a split and the first weights.
        test: The share of the designs that is tested on, or a stage of its own.
        calibration: The same, for the designs that calibrate the intervals.
        out_of_distribution: Ranges by parameter. A row with any parameter in its range is only tested on.
        conditions: The parameters in which the rows of one design differ. By default, those of the wavelength.
        ranges: Where the model 'field' holds its residual, if not just where it has labels.
        resources: What each training gets.
    """

    kind: Literal["surrogate"]
    data: str | Input | list[str | Input]
    outputs: list[str]
    model: ModelName | list[ModelName] | None = None
    without: str | list[str] = NOTHING
    designs: int | list[int] | None = None
    seeds: int = 1
    test: float | str | Input = 0.15
    calibration: float | str | Input = 0.15
    out_of_distribution: dict[str, tuple[float, float]] = field(default_factory=dict)
    conditions: list[str] | None = None
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    resources: TrainingResources = TrainingResources()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole(self, "seeds", 1, MAX_SEEDS)
        self.resources.check_one_process("Each worker of a surrogate's training")
        check_listed(self, "data", "outputs", "model", "without", "designs")
        shares = self.shares.values()
        if min(shares, default=0) < 0 or sum(shares) >= 1:
            raise InputError(
                "test and calibration are shares of the designs, or stages, and must leave some to train on."
            )
        if self.designs is not None and min(listed(self.designs)) < 1:
            raise InputError("Training needs one design or more.", ("designs",))
        if unknown := self.terms_left_out - TERMS:
            term = min(unknown)
            raise InputError(f"There is no loss term '{term}'.{suggestion(term, sorted(TERMS))}", ("without",))
        _check_spans(self.out_of_distribution, "out_of_distribution")
        _check_spans(self.ranges, "ranges")

    @property
    def shares(self) -> dict[str, float]:
        """Those of 'test' and 'calibration' that are shares of the designs, and not stages."""
        held_out = {"test": self.test, "calibration": self.calibration}
        return {key: share for key, share in held_out.items() if isinstance(share, int | float)}

    @property
    def terms_left_out(self) -> set[str]:
        """The terms that any case leaves out."""
        return {term for without in listed(self.without) for term in terms_in(without)} - {NOTHING}


def terms_in(without: str) -> tuple[str, ...]:
    """Give the terms that one value of `without` names."""
    return () if without == NOTHING else tuple(without.split(" and "))


def listed(setting: Item | list[Item]) -> list[Item]:
    """Give the values of a setting that may be one value or a list."""
    return setting if isinstance(setting, list) else [setting]


def check_listed(settings: object, *keys: str) -> None:
    """Refuse an empty list, or one that has a value twice, under any of these keys."""
    for key in keys:
        values = listed(getattr(settings, key))
        if not values or len(set(values)) < len(values):
            raise InputError("List one or more, and none twice.", (key,))


def learning_of(settings: Learning, outputs: list[str], variables: Mapping[str, Variable]) -> Learning:
    """Give just those settings that training needs, and tell the coarse solver how the problem's own outputs follow.

    Args:
        settings: A stage's settings.
        outputs: The outputs that are learned.
        variables: The labels' variables. Those that the problem defines as arithmetic have their formula.
    """
    if unknown := settings.coarse.outputs.keys() - outputs:
        name = min(unknown)
        raise InputError(f"'{name}' is not one of the outputs.{suggestion(name, outputs)}", ("coarse", "outputs"))
    derived = {name: variable.formula for name, variable in variables.items() if variable.formula}
    # One that builds on another is left to the network.
    formulas = {
        name: derived[name]
        for name in outputs
        if name in derived and not Formula(derived[name]).sources & derived.keys()
    }
    learning = Learning(**{key.name: getattr(settings, key.name) for key in fields(Learning)})
    return replace(learning, coarse=replace(learning.coarse, outputs=formulas | learning.coarse.outputs))


def _check_spans(spans: Mapping[str, tuple[float, float]], key: str) -> None:
    try:
        for name, span in spans.items():
            check_span(span, name)
    except InputError as error:
        raise error.under(key) from None
