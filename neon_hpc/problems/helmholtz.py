"""A 2D frequency-domain problem. Lengths are in µm and angles in degrees."""

from dataclasses import dataclass
from typing import Literal

from neon_hpc.errors import InputError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import check_positive, check_span, check_whole, holds, shown
from neon_hpc.problems.materials import VACUUM, MaterialLike
from neon_hpc.problems.shapes import Pixels, Rectangle, Shape, Span
from neon_hpc.problems.sources import Line, PlaneWave, Probe, Source

MAX_ORDER = 16
MAX_GRATING_ORDERS = 1000

# What the solver may give. A probe cannot take one of these names.
OUTPUT_NAMES = (
    *("transmittance", "reflectance", "absorptance", "t", "r", "transmitted_orders", "reflected_orders"),
    *("lower_plane", "upper_plane", "scattering_width", "absorption_width", "power_above", "power_below"),
    *("radiated_power", "absorbed_power", "peak_intensity", "error_estimate", "field"),
)


@dataclass(frozen=True, kw_only=True)
class Domain:
    """The region that is solved, not counting absorbers. By default, half a wavelength around everything."""

    x: Span | None = None
    y: Span | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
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
        check_arguments(self)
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
        check_arguments(self)
        check_positive(self, "tolerance", "max_iterations")


LinearSolver = Literal["auto", "scipy", "mumps", "bicgstab", "gmres", "tfqmr"] | IterativeSolver


@dataclass(frozen=True, kw_only=True)
class Helmholtz:
    """Periodic along x if it has a `period`, else open on all sides.

    `below` fills y < 0 and `above` the rest, under the shapes. `resolution` counts nodes per wavelength in each
    material. A periodic problem ends in exact ports unless it is given an `absorber`. `orders` is the highest Fourier
    order of rcwa, which has no use for `domain`, `absorber`, `order`, `resolution` and `solver`.

    The answer is refined until its `error_estimate` is within `tolerance`, or within 0.003 if none is given. With
    `order` (or `orders`, for rcwa) and no tolerance, it is solved once, just as asked.
    """

    kind: Literal["helmholtz"] = "helmholtz"
    method: Literal["fem", "rcwa"] = "fem"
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
    orders: int | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        check_positive(self, "wavelength", "period", "resolution", "tolerance")
        check_whole(self, "order", 1, MAX_ORDER)
        check_whole(self, "orders", 1, MAX_GRATING_ORDERS)
        check_span(self.reference_planes, "reference_planes")
        if not holds(abs(self.angle) < 90):
            raise InputError(f"angle must lie between -90 and 90 degrees; got {shown(self.angle)}.", ("angle",))
        if self.resolution is not None and self.resolution < 4:
            raise InputError(
                f"resolution counts nodes per wavelength, and must be 4 or more; got {self.resolution:g}.",
                ("resolution",),
            )
        if self.period is not None and self.domain.x is not None:
            raise InputError("A periodic problem is one period wide; its domain takes y alone.", ("domain", "x"))
        if not self.sources or (
            len(self.sources) > 1 and any(isinstance(source, PlaneWave) for source in self.sources)
        ):
            raise InputError("Give one plane wave, or any number of point and line sources.", ("sources",))
        taken = set(OUTPUT_NAMES)
        for index, probe in enumerate(self.probes):
            names = {probe.name, f"{probe.name}_field"}
            if not probe.name.isidentifier() or names & taken:
                cause = "is taken" if names & taken else "must be made of letters, digits and _"
                raise InputError(f"The probe's name '{probe.name}' {cause}.", ("probes", index, "name"))
            taken |= names
        if self.method == "rcwa":
            self.check_suits_rcwa()

    def check_suits_rcwa(self) -> None:
        if self.period is None:
            raise InputError("The modal method needs a period.", ("method",))
        for index, shape in enumerate(self.shapes):
            if not isinstance(shape, Rectangle | Pixels):
                raise InputError(
                    "The modal method takes rectangles and pixel maps. Use 'method: fem'.", ("shapes", index)
                )
        for key in ("sources", "probes"):
            for index, item in enumerate(getattr(self, key)):
                if isinstance(item, Line) and (item.y is None or isinstance(item.y, tuple | list)):
                    raise InputError("The modal method takes lines along x alone. Use 'method: fem'.", (key, index))

    @property
    def has_plane_wave(self) -> bool:
        return isinstance(self.sources[0], PlaneWave)
