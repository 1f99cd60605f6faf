"""A 2D frequency-domain problem. Lengths are in µm and angles in degrees."""

from dataclasses import dataclass
from typing import Literal

from neon_hpc.errors import InputError
from neon_hpc.problems.materials import VACUUM, MaterialLike
from neon_hpc.problems.shapes import Shape, Span, check_span
from neon_hpc.problems.sources import PlaneWave, Probe, Source

MAX_ORDER = 16

# What the solver may give. A probe cannot take one of these names.
OUTPUT_NAMES = (
    *("transmittance", "reflectance", "absorptance", "t", "r", "transmitted_orders", "reflected_orders"),
    *("lower_plane", "upper_plane", "scattering_width", "absorption_width", "power_above", "power_below"),
    *("radiated_power", "absorbed_power", "peak_intensity", "error_estimate", "field"),
)


def check_positive(owner: object, *keys: str) -> None:
    for key in keys:
        if (value := getattr(owner, key)) is not None and not 0 < value < float("inf"):
            raise InputError(f"{key} must be above zero; got {float(value):g}.", (key,))


def check_whole(owner: object, key: str, low: int, high: int) -> None:
    if (value := getattr(owner, key)) is not None and not (low <= value <= high and value % 1 == 0):
        raise InputError(f"{key} must be a whole number from {low} to {high}; got {value:g}.", (key,))


@dataclass(frozen=True, kw_only=True)
class Domain:
    """The region that is solved, not counting absorbers. By default, half a wavelength around everything."""

    x: Span | None = None
    y: Span | None = None

    def __post_init__(self) -> None:
        check_span(self.x, "x", may_be_empty=False)
        check_span(self.y, "y", may_be_empty=False)


@dataclass(frozen=True, kw_only=True)
class Absorber:
    """A layer around the domain.

    `reflection` is the amplitude left after a round trip through it at normal incidence.
    """

    kind: Literal["pml", "sponge"] = "pml"
    thickness: float | None = None
    reflection: float | None = None

    def __post_init__(self) -> None:
        check_positive(self, "thickness", "reflection")
        if self.reflection is not None and self.reflection >= 1:
            raise InputError(f"reflection must be below 1; got {self.reflection:g}.", ("reflection",))


@dataclass(frozen=True, kw_only=True)
class IterativeSolver:
    """One of PETSc's Krylov methods. `tolerance` bounds the true relative residual."""

    method: Literal["bicgstab", "gmres", "tfqmr"]
    preconditioner: Literal["ilu", "jacobi", "none"] = "ilu"
    tolerance: float = 1e-10
    max_iterations: int = 10_000

    def __post_init__(self) -> None:
        check_positive(self, "tolerance", "max_iterations")


LinearSolver = Literal["auto", "scipy", "mumps", "bicgstab", "gmres", "tfqmr"] | IterativeSolver


@dataclass(frozen=True, kw_only=True)
class Helmholtz:
    """Periodic along x if it has a `period`, else open on all sides.

    `below` fills y < 0 and `above` the rest, under the shapes. `resolution` counts nodes per wavelength in each
    material. A periodic problem ends in exact ports unless it is given an `absorber`.
    """

    kind: Literal["helmholtz"] = "helmholtz"
    wavelength: float
    polarization: Literal["Ez", "Hz"] = "Ez"
    angle: float = 0.0
    period: float | None = None
    below: MaterialLike = VACUUM
    above: MaterialLike = VACUUM
    shapes: tuple[Shape, ...] = ()
    sources: tuple[Source, ...] = (PlaneWave(),)
    probes: tuple[Probe, ...] = ()
    reference_planes: Span | None = None
    domain: Domain = Domain()
    absorber: Absorber | None = None
    order: int | None = None
    resolution: float | None = None
    tolerance: float | None = None
    solver: LinearSolver = "auto"

    def __post_init__(self) -> None:
        check_positive(self, "wavelength", "period", "resolution", "tolerance")
        check_whole(self, "order", 1, MAX_ORDER)
        check_span(self.reference_planes, "reference_planes")
        if self.polarization not in ("Ez", "Hz"):
            raise InputError(f"polarization must be Ez or Hz; got {self.polarization!r}.", ("polarization",))
        if not abs(self.angle) < 90:
            raise InputError(f"angle must lie between -90 and 90 degrees; got {self.angle:g}.", ("angle",))
        if self.resolution is not None and self.resolution < 4:
            raise InputError(
                f"resolution counts nodes per wavelength, and must be 4 or more; got {self.resolution:g}.",
                ("resolution",),
            )
        if self.period is not None and self.domain.x is not None:
            raise InputError("A periodic problem is one period wide; its domain takes y alone.", ("domain", "x"))
        if not self.sources or (len(self.sources) > 1 and PlaneWave() in self.sources):
            raise InputError("Give one plane wave, or any number of point and line sources.", ("sources",))
        taken = set(OUTPUT_NAMES)
        for index, probe in enumerate(self.probes):
            names = {probe.name, f"{probe.name}_field"}
            if not probe.name.isidentifier() or names & taken:
                cause = "is taken" if names & taken else "must be made of letters, digits and _"
                raise InputError(f"The probe's name '{probe.name}' {cause}.", ("probes", index, "name"))
            taken |= names

    @property
    def has_plane_wave(self) -> bool:
        return isinstance(self.sources[0], PlaneWave)
