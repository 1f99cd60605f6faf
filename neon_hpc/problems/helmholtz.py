"""A 2D frequency-domain problem. Lengths are in µm and angles in degrees."""

from dataclasses import dataclass
from typing import Literal

from neon_hpc.errors import InputError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import check_positive, check_span, check_whole, holds, is_zero, shown
from neon_hpc.problems.materials import VACUUM, MaterialLike
from neon_hpc.problems.shapes import Pixels, Rectangle, Shape, Span
from neon_hpc.problems.sources import Line, PlaneWave, Probe, Source

MAX_ORDER = 16
MAX_GRATING_ORDERS = 1000
_LEAST_RESOLUTION = 4

BY_ORDER = ("transmitted_orders", "reflected_orders")
# Shares of a plane wave's power, and amplitudes whose squares are such shares.
SHARES = ("transmittance", "reflectance", "absorptance", "t", "r", *BY_ORDER)
PLANES = ("lower_plane", "upper_plane")
# Powers over a unit intensity, which in two dimensions are lengths.
POWERS = ("scattering_width", "absorption_width", "power_above", "power_below", "radiated_power", "absorbed_power")
# What the solver may give. A probe cannot take one of these names.
OUTPUT_NAMES = (*SHARES, *PLANES, *POWERS, "peak_intensity", "error_estimate", "field")


def is_block(shape: Shape) -> bool:
    """Tell whether a shape is a pixel map, or a rectangle that is neither turned nor rounded."""
    if isinstance(shape, Rectangle):
        return is_zero(shape.rotation) and is_zero(shape.corner_radius)
    return isinstance(shape, Pixels)


def _check_is_flat(shape: Shape) -> None:
    """Refuse what only the shapes of a unit cell can have."""
    if isinstance(shape, Pixels):
        if shape.y is None:
            raise InputError("In a 2D problem a pixel map needs x and y. Only in a unit cell can it fill the cell.")
        return
    if not is_zero(shape.sidewall_angle):
        raise InputError(
            "Nothing varies along z in a 2D problem. For sloped walls, use a polygon.", ("sidewall_angle",)
        )
    if isinstance(shape, Rectangle) and shape.y is None:
        raise InputError("In a 2D problem a rectangle needs y. Only along x can it be without end.")
    if isinstance(shape, Rectangle) and shape.x is None and not is_zero(shape.rotation):
        raise InputError("In a 2D problem a layer lies along x. To turn a rectangle, give it x.", ("rotation",))


@dataclass(frozen=True, kw_only=True)
class Domain:
    """The region that is solved, not counting absorbers.

    A shape that reaches its edge, if it is no circle or ellipse, goes on for ever, as a waveguide does.

    Attributes:
        x: Its lowest and highest x, in µm. Default: half a wavelength around everything. A periodic problem is one
            period wide, and takes none.
        y: Its lowest and highest y, in µm. Default: half a wavelength around everything.
    """

    x: Span | None = None
    y: Span | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        check_span(self.x, "x", may_be_empty=False)
        check_span(self.y, "y", may_be_empty=False)


@dataclass(frozen=True, kw_only=True)
class Absorber:
    """A layer around the domain that takes up outgoing light.

    If its thickness or reflection is set, the absorber is varied only to meet the problem's `tolerance`.

    Attributes:
        kind: "pml" for a perfectly matched layer, or "sponge" for a loss that rises gradually. Default: "pml".
        thickness: In µm. Default: 0.75 wavelengths for a PML, and 1.5 for a sponge, in the half-space with the lower
            index.
        reflection: The amplitude left after a round trip through it at normal incidence, between 0 and 1.
            Default: 1e-16 for a PML, and 1e-3 for a sponge.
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
    """One of PETSc's Krylov methods, for the linear system of a `Helmholtz` problem.

    Attributes:
        method: "bicgstab", "gmres" or "tfqmr".
        preconditioner: "ilu", "jacobi" or "none". Default: "ilu".
        tolerance: The largest true relative residual, |Ax − b| / |b|. A solve that misses it fails. Default: 1e-10.
        max_iterations: The most iterations that a solve may take. Default: 10,000.
    """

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
    """Light of one wavelength in the x–y plane, with nothing varying along z.

    The field u along z obeys −∇·a∇u − k²bu = ikJ, where k is the vacuum wavenumber and J the sources' current. For Ez,
    a = 1 and b = ε; for Hz, a = 1/ε and b = 1. Time dependence is exp(−iωt). A plane wave comes from below.

    The answer is refined until its `error_estimate` is within `tolerance`, and the solve fails if it does not get
    there. With `order` (or `orders`, for rcwa) and no tolerance, it is solved once, just as asked, and has no estimate.

    Attributes:
        kind: Always "helmholtz", which names this class in a campaign file.
        method: "fem" for finite elements, or "rcwa" for the modal method. That takes periodic problems of rectangles
            and pixel maps, and has no use for `domain`, `absorber`, `order`, `resolution` and `solver`. Default: "fem".
        wavelength: The wavelength in vacuum, in µm.
        polarization: "Ez" or "Hz", the field along z. Default: "Ez".
        angle: The direction of the light in the medium below, in degrees from +y towards +x, between −90 and 90. It
            also sets the phase along x of a line source. Default: 0.
        period: The period along x, in µm. Default: none, so that the problem is open on all sides.
        below: What fills y < 0, under the shapes: a `Material`, or a material's name such as "SiO2". Default: vacuum.
        above: What fills y > 0, likewise. Default: vacuum.
        shapes: Each a `Rectangle`, `Circle`, `Ellipse`, `Polygon`, `LayoutShape` or `Pixels`. A later one covers an
            earlier one, and they wrap around the period. Default: none.
        sources: One `PlaneWave`, or any number of `PointSource` and `LineSource`. Default: a plane wave.
        probes: Each a `PointProbe` or `LineProbe`, which adds an output. Default: none.
        reference_planes: The lower and upper y, in µm, to which the phases of `r` and `t` are referred. Default: the
            structure's faces, which include y = 0 where `below` and `above` differ in permittivity.
        domain: The `Domain` that is solved. Default: half a wavelength around everything.
        absorber: The `Absorber` around the domain. Default: exact ports for a periodic problem, and a PML for an open
            one, but for exact ends where a metal's surface leaves the domain.
        order: The order of the elements, from 1 to 16, where 1 is the five-point scheme. Default: from about 8 for
            rectangles and pixel maps and 6 for other shapes, as the tolerance needs.
        resolution: Nodes per wavelength in each material, 4 or more. It divides pixels only if it is set.
            Default: 16 from order 6 up, and 40 at order 1.
        tolerance: The aim for `error_estimate`. It is absolute for `t`, `r` and shares of the incident power, and
            relative for other outputs. Default: 0.003.
        solver: The linear solver. "auto" takes LAPACK's band solver for small systems, else MUMPS, else SuperLU.
            "scipy" is the same without MUMPS, on one rank, and "mumps" runs on any number of ranks. "bicgstab",
            "gmres", "tfqmr" or an `IterativeSolver` iterates. Default: "auto".
        orders: The highest Fourier order of rcwa, from 1 to 1000. Default: 40 or more, as the tolerance needs.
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
        if self.resolution is not None and self.resolution < _LEAST_RESOLUTION:
            rule = f"resolution counts nodes per wavelength, and must be {_LEAST_RESOLUTION} or more"
            raise InputError(f"{rule}; got {self.resolution:g}.", ("resolution",))
        if self.period is not None and self.domain.x is not None:
            raise InputError("A periodic problem is one period wide; its domain takes y alone.", ("domain", "x"))
        self._check_shapes()
        self._check_sources()
        self._check_probe_names()
        if self.method == "rcwa":
            self.check_suits_rcwa()

    def _check_shapes(self) -> None:
        for index, shape in enumerate(self.shapes):
            try:
                _check_is_flat(shape)
            except InputError as error:
                raise error.under("shapes", index) from None

    def _check_sources(self) -> None:
        is_mixed = len(self.sources) > 1 and any(isinstance(source, PlaneWave) for source in self.sources)
        if is_mixed or not self.sources:
            raise InputError("Give one plane wave, or any number of point and line sources.", ("sources",))

    def _check_probe_names(self) -> None:
        taken = set(OUTPUT_NAMES)
        for index, probe in enumerate(self.probes):
            names = {probe.name, f"{probe.name}_field"}
            if not probe.name.isidentifier() or names & taken:
                cause = "is taken" if names & taken else "must be made of letters, digits and _"
                raise InputError(f"The probe's name '{probe.name}' {cause}.", ("probes", index, "name"))
            taken |= names

    def check_suits_rcwa(self) -> None:
        """Refuse what the modal method cannot solve, whichever `method` is set."""
        if self.period is None:
            raise InputError("The modal method needs a period.", ("method",))
        for index, shape in enumerate(self.shapes):
            if not is_block(shape):
                rule = "The modal method takes rectangles and pixel maps"
                if isinstance(shape, Rectangle):
                    rule = "The modal method takes no turned or rounded rectangle in a 2D problem"
                raise InputError(f"{rule}. Use 'method: fem'.", ("shapes", index))
        for key in ("sources", "probes"):
            for index, item in enumerate(getattr(self, key)):
                if isinstance(item, Line) and (item.y is None or isinstance(item.y, tuple | list)):
                    raise InputError("The modal method takes lines along x alone. Use 'method: fem'.", (key, index))

    @property
    def has_plane_wave(self) -> bool:
        """Whether a plane wave lights the problem, and not point or line sources."""
        return isinstance(self.sources[0], PlaneWave)
