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
    """A straight line in the x–y plane.

    Attributes:
        x: One x, or the x of the start and of the end, in µm. Default: across the whole domain, at one `y`.
        y: One y, or the y of the start and of the end, in µm. Default: across the whole domain, at one `x`.
    """

    x: float | Span | None = None
    y: float | Span | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        is_fixed = [value is not None and not isinstance(value, tuple | list) for value in (self.x, self.y)]
        is_point = all(is_fixed)
        has_no_place = not any(is_fixed) and (self.x is None or self.y is None)
        if is_point or has_no_place:
            raise InputError("A line needs x or y alone, or both with at least one as [start, end].")
        start, end = self.ends((0, 1), (0, 1))
        if holds(start[0] == end[0]) and holds(start[1] == end[1]):
            raise GeometryError("The line has no length.")

    def ends(self, whole_x: Span, whole_y: Span) -> tuple[Point, Point]:
        """Give the start and the end, in a domain that spans `whole_x` and `whole_y`."""
        start_x, end_x = _start_and_end(self.x, whole_x)
        start_y, end_y = _start_and_end(self.y, whole_y)
        return (start_x, start_y), (end_x, end_y)


def _start_and_end(coordinate: float | Span | None, whole: Span) -> Span:
    if coordinate is None:
        return whole
    if isinstance(coordinate, tuple | list):
        return coordinate
    return coordinate, coordinate


@dataclass(frozen=True, kw_only=True)
class PlaneWave:
    """A plane wave from below at the problem's `angle`, with amplitude 1 and phase 0 at the origin.

    Attributes:
        kind: Always "plane_wave", which names this class in a campaign file.
    """

    kind: Literal["plane_wave"] = "plane_wave"

    def __post_init__(self) -> None:
        check_arguments(self)


@dataclass(frozen=True, kw_only=True)
class PointSource:
    """A current along z through one point: electric for Ez, and magnetic for Hz.

    Powers are in units of a plane wave of amplitude 1 in vacuum crossing 1 µm.

    Attributes:
        kind: Always "point", which names this class in a campaign file.
        position: Its x and y, in µm.
        amplitude: The complex current, in units of the field times µm. Default: 1.
    """

    kind: Literal["point"] = "point"
    position: Point
    amplitude: complex = 1

    def __post_init__(self) -> None:
        check_arguments(self)


@dataclass(frozen=True, kw_only=True)
class LineSource(Line):
    """A sheet of current along z through a straight line: electric for Ez, and magnetic for Hz.

    Its phase along x follows the problem's `angle`. The modal method takes lines along x alone.

    Attributes:
        x: One x, or the x of the start and of the end, in µm. Default: across the whole domain, at one `y`.
        y: One y, or the y of the start and of the end, in µm. Default: across the whole domain, at one `x`.
        kind: Always "line", which names this class in a campaign file.
        amplitude: The complex current J per unit length, in units of the field. In vacuum, an endless sheet in phase
            radiates Ez = −J/2. Default: 1.
    """

    kind: Literal["line"] = "line"
    amplitude: complex = 1


@dataclass(frozen=True, kw_only=True)
class PointProbe:
    """An output that is the complex field along z at one point.

    Attributes:
        kind: Always "point", which names this class in a campaign file.
        name: The name of the output. It is made of letters, digits and _, and no other output may have it.
        position: Its x and y, in µm.
    """

    kind: Literal["point"] = "point"
    name: str
    position: Point

    def __post_init__(self) -> None:
        check_arguments(self)


@dataclass(frozen=True, kw_only=True)
class LineProbe(Line):
    """An output that is the mean of the complex field along z over a straight line.

    The modal method takes lines along x alone.

    Attributes:
        x: One x, or the x of the start and of the end, in µm. Default: across the whole domain, at one `y`.
        y: One y, or the y of the start and of the end, in µm. Default: across the whole domain, at one `x`.
        kind: Always "line", which names this class in a campaign file.
        name: The name of the output. It is made of letters, digits and _, and no other output may have it.
        samples: A number of evenly spaced points, from 2 to 100,000, with one at each end of the line. The field at
            them is a further output, NAME_field. Default: none.
    """

    kind: Literal["line"] = "line"
    name: str
    samples: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples is not None and not 2 <= self.samples <= MAX_SAMPLES:
            raise InputError(f"samples must be from 2 to {MAX_SAMPLES:,}; got {self.samples}.", ("samples",))


Source = PlaneWave | PointSource | LineSource
Probe = PointProbe | LineProbe
