"""What lights a 2D problem, and where its field is read."""

from dataclasses import dataclass
from typing import Literal

from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import holds
from neon_hpc.problems.shapes import Point, Span

MAX_SAMPLES = 100_000


@dataclass(frozen=True, kw_only=True)
class Line:
    """`x` and `y` are each one number or a [start, end] pair. One that is left out crosses the whole domain."""

    x: float | Span | None = None
    y: float | Span | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        fixed = [value is not None and not isinstance(value, tuple | list) for value in (self.x, self.y)]
        if all(fixed) or (not any(fixed) and (self.x is None or self.y is None)):
            raise InputError("A line needs x or y alone, or both with at least one as [start, end].")
        start, end = self.ends((0, 1), (0, 1))
        if holds(start[0] == end[0]) and holds(start[1] == end[1]):
            raise GeometryError("The line has no length.")

    def ends(self, whole_x: Span, whole_y: Span) -> tuple[Point, Point]:
        (x0, x1), (y0, y1) = (
            whole if value is None else value if isinstance(value, tuple | list) else (value, value)
            for value, whole in ((self.x, whole_x), (self.y, whole_y))
        )
        return (x0, y0), (x1, y1)


@dataclass(frozen=True, kw_only=True)
class PlaneWave:
    """From below at the problem's angle, with amplitude 1 and phase 0 at the origin."""

    kind: Literal["plane_wave"] = "plane_wave"

    def __post_init__(self) -> None:
        check_arguments(self)


@dataclass(frozen=True, kw_only=True)
class PointSource:
    """A current along z: electric for Ez, magnetic for Hz."""

    kind: Literal["point"] = "point"
    position: Point
    amplitude: complex = 1

    def __post_init__(self) -> None:
        check_arguments(self)


@dataclass(frozen=True, kw_only=True)
class LineSource(Line):
    """A sheet of current along z, with `amplitude` per unit length. Its phase along x follows the problem's angle."""

    kind: Literal["line"] = "line"
    amplitude: complex = 1


@dataclass(frozen=True, kw_only=True)
class PointProbe:
    """Gives the output `name`: the field at a point."""

    kind: Literal["point"] = "point"
    name: str
    position: Point

    def __post_init__(self) -> None:
        check_arguments(self)


@dataclass(frozen=True, kw_only=True)
class LineProbe(Line):
    """Gives the output `name`, the mean field along a line, and with `samples` also its profile, `name_field`."""

    kind: Literal["line"] = "line"
    name: str
    samples: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples is not None and not 2 <= self.samples <= MAX_SAMPLES:
            raise InputError(f"samples must be from 2 to {MAX_SAMPLES:,}; got {self.samples}.", ("samples",))


Source = PlaneWave | PointSource | LineSource
Probe = PointProbe | LineProbe
