"""What a campaign file says about a sweep. The campaign layer validates these."""

from dataclasses import dataclass, field
from typing import Any, Literal

from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_span, check_whole
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.base import Input
from neon_hpc.stages.resources import Resources

MAX_CASES = 10_000_000
MAX_VECTOR_SIZE = 10_000
_STEP_SLACK = 1e-6  # the share of a step by which rounding may miss the end of a range


@dataclass(frozen=True, kw_only=True)
class Steps:
    """Evenly spaced values, with both ends included."""

    start: int | float
    stop: int | float
    count: int | None = None
    step: int | float | None = None
    spacing: Literal["linear", "log"] = "linear"

    def __post_init__(self) -> None:
        if (self.count is None) == (self.step is None):
            raise InputError("A range needs exactly one of count and step.")
        if self.step is not None and (self.step == 0 or (self.stop - self.start) / self.step < 0):
            raise InputError(f"A step of {self.step:g} does not lead from {self.start:g} to {self.stop:g}.", ("step",))
        if self.step is not None and 0 < abs(self.stop - self.start) < abs(self.step) * (1 - 1e-9):
            raise InputError(f"The step, {self.step:g}, is longer than the range. Does it lack a unit?", ("step",))
        if self.spacing == "log" and (self.count is None or min(self.start, self.stop) <= 0):
            raise InputError("Logarithmic spacing needs a count, and both ends above zero.", ("spacing",))
        check_positive(self, "count")
        if self.step is not None and self.size <= MAX_CASES:
            last = self.start + (self.size - 1) * self.step
            if abs(self.stop - last) > _STEP_SLACK * abs(self.step):
                raise InputError(
                    f"Steps of {self.step:g} from {self.start:g} miss the stop, {self.stop:g}. Stop at {last:g} or "
                    f"{last + self.step:g}, or give a count in place of the step.",
                    ("step",),
                )

    @property
    def size(self) -> int:
        return self.count or int(min((self.stop - self.start) / (self.step or 1), 1e18) + _STEP_SLACK) + 1

    @property
    def whole_step(self) -> int | None:
        """The step, if it and both ends are integers."""
        if self.spacing == "log" or not all(
            isinstance(end, int) and abs(end) < 2**62 for end in (self.start, self.stop)
        ):
            return None
        step, rest = divmod(self.stop - self.start, max(self.size - 1, 1))
        return None if rest else int(step)


@dataclass(frozen=True, kw_only=True)
class Interval:
    """With `size`, that many parameters: w1, w2, … for the name w."""

    min: float
    max: float
    size: int | None = None
    spacing: Literal["linear", "log"] = "linear"

    def __post_init__(self) -> None:
        check_span((self.min, self.max), "the range")
        check_whole(self, "size", 1, MAX_VECTOR_SIZE)
        if self.spacing == "log":
            check_positive(self, "min")


@dataclass(frozen=True, kw_only=True)
class Sample:
    method: Literal["sobol", "latin_hypercube", "uniform"] = "sobol"
    count: int
    seed: int = 0
    ranges: dict[str, Span | Interval]

    def __post_init__(self) -> None:
        check_positive(self, "count")
        check_whole(self, "seed", 0, 2**63)
        if not self.ranges:
            raise InputError("A sample needs at least one range.", ("ranges",))


@dataclass(frozen=True, kw_only=True)
class CaseTable:
    """`columns` maps parameters to headings that differ from them, and `rows` takes only the first so many.

    The headings under `ignore` are left out on purpose, and the parameters under `text` are read as they are written.
    """

    file: str
    columns: dict[str, str | int] = field(default_factory=dict)
    rows: int | None = None
    ignore: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_positive(self, "rows")


@dataclass(frozen=True, kw_only=True)
class Raster:
    """Where a kept field is sampled. What is left out is chosen to cover every case."""

    x: Span | None = None
    y: Span | None = None
    z: Span | None = None
    step: float | None = None

    def __post_init__(self) -> None:
        check_span(self.x, "x")
        check_span(self.y, "y")
        check_span(self.z, "z")
        check_positive(self, "step")


@dataclass(frozen=True, kw_only=True)
class SweepSettings:
    kind: Literal["sweep"]
    problem: str
    grid: dict[str, Any] = field(default_factory=dict)
    sample: Sample | None = None
    cases: CaseTable | list[dict[str, Any]] | None = None
    keep: list[Literal["field"]] = field(default_factory=list)
    raster: Raster = Raster()
    resources: Resources = Resources()
    inputs: dict[str, str | Input] = field(default_factory=dict)
    verify: int = 0

    def __post_init__(self) -> None:
        check_whole(self, "verify", 0, MAX_CASES)
        if self.sample and self.cases is not None:
            raise InputError(
                "A sweep takes a sample or a table of cases, not both. Either goes with a grid.", ("cases",)
            )
        if self.raster != Raster() and not self.keep:
            raise InputError("A raster is for kept fields. Add 'keep: [field]'.", ("raster",))
