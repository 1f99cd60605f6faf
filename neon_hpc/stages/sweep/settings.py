"""What a campaign file says about a sweep."""

from dataclasses import dataclass, field
from typing import Any, Literal

from neon_hpc.arrays import Values
from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_span, check_whole
from neon_hpc.problems.ranges import Interval, SamplingMethod
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.base import Input
from neon_hpc.stages.resources import Resources

MAX_CASES = 10_000_000
_STEP_SLACK = 1e-6  # the share of a step by which rounding may miss the end of a range
_LENGTH_SLACK = 1e-9  # the share by which rounding may make a step longer than its range
_MOST_STEPS = 1e18  # keeps the count of an absurd range a number, so that it can be refused
_LARGEST_END = 2**62  # of a range of integers, whose length must fit 64 bits too


@dataclass(frozen=True, kw_only=True)
class Steps:
    """Evenly spaced values along an axis of a grid, with both ends included.

    Attributes:
        start: The first value.
        stop: The last value.
        count: The number of values.
        step: In place of `count`, the distance between two values. It must lead from `start` to `stop`.
        spacing: Whether the values or their logarithms are evenly spaced.
    """

    start: int | float
    stop: int | float
    count: int | None = None
    step: int | float | None = None
    spacing: Literal["linear", "log"] = "linear"

    def __post_init__(self) -> None:
        if (self.count is None) == (self.step is None):
            raise InputError("A range needs exactly one of count and step.")
        if self.step is not None:
            self._check_step_fits(self.step)
        if self.spacing == "log" and (self.count is None or min(self.start, self.stop) <= 0):
            raise InputError("Logarithmic spacing needs a count, and both ends above zero.", ("spacing",))
        check_positive(self, "count")
        if self.step is not None and self.size <= MAX_CASES:
            self._check_step_meets_stop(self.step)

    @property
    def size(self) -> int:
        """The number of values."""
        if self.count:
            return self.count
        steps = (self.stop - self.start) / (self.step or 1)
        return int(min(steps, _MOST_STEPS) + _STEP_SLACK) + 1

    @property
    def whole_step(self) -> int | None:
        """The step, if it and both ends are integers."""
        has_whole_ends = all(isinstance(end, int) and abs(end) < _LARGEST_END for end in (self.start, self.stop))
        if self.spacing == "log" or not has_whole_ends:
            return None
        step, rest = divmod(self.stop - self.start, max(self.size - 1, 1))
        return None if rest else int(step)

    def _check_step_fits(self, step: float) -> None:
        length = self.stop - self.start
        if step == 0 or length / step < 0:
            raise InputError(f"A step of {step:g} does not lead from {self.start:g} to {self.stop:g}.", ("step",))
        if 0 < abs(length) < abs(step) * (1 - _LENGTH_SLACK):
            raise InputError(f"The step, {step:g}, is longer than the range. Does it lack a unit?", ("step",))

    def _check_step_meets_stop(self, step: float) -> None:
        last = self.start + (self.size - 1) * step
        if abs(self.stop - last) > _STEP_SLACK * abs(step):
            raise InputError(
                f"Steps of {step:g} from {self.start:g} miss the stop, {self.stop:g}. Stop at {last:g} or "
                f"{last + step:g}, or give a count in place of the step.",
                ("step",),
            )


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Cases that are drawn from ranges.

    Attributes:
        method: How the points are spread.
        count: The number of cases.
        seed: The seed of the draw.
        ranges: For each parameter, [low, high] or an `Interval`.
    """

    method: SamplingMethod = "sobol"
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
    """Cases that are the rows of a table.

    Attributes:
        file: The table's file.
        columns: The heading or the number of each parameter's column, where the heading is not its name.
        rows: If given, only the first so many rows are taken.
        ignore: The headings that are left out on purpose.
        text: The parameters that are read just as they are written.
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
    """Where a kept field is sampled: its extent along each axis and its `step`, in µm.

    What is left out is chosen to cover every case.
    """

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
    """The keys of a stage that solves one problem for many cases.

    Attributes:
        kind: Always 'sweep'.
        problem: The name of its entry under `problems`.
        grid: For each parameter with an axis of its own, one value, a list, or the keys of `Steps`.
        sample: Cases to draw. Each is solved at every point of the grid.
        cases: In place of a sample, a table or a list of cases.
        keep: The large outputs that are stored too.
        raster: Where a kept field is sampled.
        resources: What each worker gets.
        inputs: The stages whose results a Python function is given, by the names of its arguments.
        verify: How many of the cases are solved again in another way, as a check.
    """

    kind: Literal["sweep"]
    problem: str
    grid: dict[str, Any] = field(default_factory=dict)
    sample: Sample | None = None
    cases: CaseTable | list[Values] | None = None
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
