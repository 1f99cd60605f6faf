"""What a campaign file says about a sweep. The campaign layer validates these."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_span, check_whole
from neon_hpc.problems.shapes import Span
from neon_hpc.runtime.resources import Request, parse_bytes, parse_seconds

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
class Resources:
    ranks: int = 1
    cpus: int = 1
    gpus: float = 0
    memory: str | float | None = None
    timeout: str | float | None = None
    max_concurrent: int | None = None
    pool: str | None = None

    def __post_init__(self) -> None:
        check_positive(self, "ranks", "cpus", "max_concurrent")
        if self.gpus < 0 or (self.gpus > 1 and self.gpus % 1):
            raise InputError(f"gpus must be a share of one, or a whole number; got {self.gpus:g}.", ("gpus",))
        self.request()

    def refuse(self, why: str, *unused: str) -> None:
        """Refuse those of the resources `unused` that are asked for, since they would be held and do nothing."""
        for key in unused:
            if getattr(self, key) != getattr(Resources, key):
                raise InputError(f"{why}, so '{key}' would not be used. Remove it.", ("resources", key))

    def check_one_process(self, what: str) -> None:
        """Refuse more than one process, with one GPU, can use."""
        self.refuse(f"{what} runs in one process, on as many cores as 'cpus' says", "ranks")
        if self.gpus > 1:
            raise InputError(f"{what} uses one GPU at most; got {self.gpus:g}.", ("resources", "gpus"))

    def request(self, expected_memory: float = 0) -> Request:
        limits: dict[str, Any] = {}
        for key, parse in (("memory", parse_bytes), ("timeout", parse_seconds)):
            try:
                limits[key] = None if getattr(self, key) is None else parse(getattr(self, key))
            except InputError as error:
                raise error.under(key) from None
        return Request(ranks=self.ranks, cpus=self.cpus, gpus=self.gpus, expected_memory=expected_memory, **limits)

    def limits(self, stage: str) -> dict[str, int]:
        return {f"stage {stage}": self.max_concurrent} if self.max_concurrent else {}


@dataclass(frozen=True, kw_only=True)
class TeamResources(Resources):
    """For training. Several `workers` share each batch, and the rest is for each of them."""

    workers: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, "workers")

    def request(self, expected_memory: float = 0) -> Request:
        return replace(super().request(expected_memory), workers=self.workers)

    def limits(self, stage: str) -> dict[str, int]:
        """One team at a time."""
        return {f"stage {stage}": 1} if self.workers > 1 else super().limits(stage)


@dataclass(frozen=True, kw_only=True)
class Input:
    """A stage of this campaign or, with `store`, of another. `digest` refuses any other content."""

    stage: str
    store: str | None = None
    digest: str | None = None
    allow_failed: bool = False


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
