"""What a campaign file says about a table of results."""

from dataclasses import dataclass, field
from typing import Literal

from neon_hpc.errors import InputError
from neon_hpc.problems.shapes import Span
from neon_hpc.text.units import LENGTH_UNITS


@dataclass(frozen=True, kw_only=True)
class Cartesian:
    """The headings, or the numbers, of the columns that hold a complex output's two parts."""

    real: str | int
    imag: str | int


@dataclass(frozen=True, kw_only=True)
class Polar:
    """The columns that hold a complex output's magnitude and phase. The phase's heading must say (deg) or (rad)."""

    magnitude: str | int
    phase: str | int


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    """Results that were made elsewhere, in a CSV file or a COMSOL table export.

    Attributes:
        file: The table.
        parameters: The heading, or the number, of each parameter's column.
        outputs: The same for each output.
        units: The unit of length of each parameter whose heading has none.
        convention: The time dependence of the file's complex values.
        problem: The problem that the rows are results of.
        ports: The heights in µm, with the pillar standing on 0, to which the file's phases are referred.
        rows: The first so many rows, or the first and the last that are read, counted from 1.
    """

    kind: Literal["table"]
    file: str
    parameters: dict[str, str | int]
    outputs: dict[str, str | int | Cartesian | Polar]
    units: dict[str, str] = field(default_factory=dict)
    convention: Literal["exp(-iwt)", "exp(+iwt)"] | None = None
    problem: str | None = None
    ports: Span | None = None
    rows: int | tuple[int, int] | None = None

    def __post_init__(self) -> None:
        for key in ("parameters", "outputs"):
            if not getattr(self, key):
                raise InputError(f"A table needs {key}.", (key,))
        for name, unit in self.units.items():
            if name not in self.parameters or unit not in LENGTH_UNITS:
                raise InputError("units maps parameters to nm, um, mm, cm or m.", ("units", name))
        if self.ports and not self.problem:
            raise InputError("To move phases from the ports, name the 'problem' that the rows belong to.", ("ports",))
