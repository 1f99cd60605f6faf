"""One pillar in a square lattice, lit at normal incidence from below.

It stands on z = 0, and light travels along +z.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import check_positive, check_span, check_whole, holds, shown
from neon_hpc.problems.materials import VACUUM, MaterialLike
from neon_hpc.problems.shapes import Span

MAX_ORDERS = 40
MAX_ELEMENT_ORDER = 8
MAX_EDGE_LAYERS = 4
_SIZES = ("length", "width", "arm")
_ROUNDING = 1e-9  # the share by which a pillar that fills its cell may pass the period

OUTPUTS: dict[str, type] = {"jxx": complex, "jyy": complex} | {
    f"{power}_{axis}": float for power in ("transmittance", "reflectance", "absorptance") for axis in "xy"
}
# What each output is called for the same pillar turned by a right angle.
TURNED = {name: name[:-2] + name[-2:].translate(str.maketrans("xy", "yx")) for name in OUTPUTS}


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """The cross-section of a pillar, centred in its cell. No size may be negative, or more than the period.

    Attributes:
        kind: "rectangle", "ellipse" or "cross". Default: "rectangle".
        length: The whole extent along x, in µm. For an ellipse this is a diameter.
        width: The whole extent along y, in µm.
        arm: The thickness of both arms of a cross, in µm. A cross needs it, and no other kind takes it. Default: none.
    """

    kind: Literal["rectangle", "ellipse", "cross"] = "rectangle"
    length: float
    width: float
    arm: float | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        if (self.kind == "cross") != (self.arm is not None):
            raise InputError("A cross needs 'arm', the thickness of its arms, and no other shape takes it.")
        for key in _SIZES:
            size = getattr(self, key)
            if size is not None and not holds(size >= 0):
                raise GeometryError(f"{key} must not be negative; got {shown(size)}.", (key,))

    def rectangles(self) -> list[Span]:
        """Give the length and width of the rectangles that make it up or, for an ellipse, enclose it."""
        if self.arm is None:
            return [(self.length, self.width)]
        return [(self.length, self.arm), (self.arm, self.width)]


@dataclass(frozen=True, kw_only=True)
class MetaAtom:
    """One pillar in a square lattice, standing on z = 0 and lit at normal incidence from below.

    A solve gives the diagonal of the Jones matrix, `jxx` and `jyy`, for a time dependence exp(−iωt). |jxx|² is the
    share of the power that goes straight through. It also gives `transmittance_x`, `reflectance_x`, `absorptance_x` and
    the same for y, which are totals over all orders.

    The answer is refined until its `error_estimate` is within `tolerance`, and the solve fails if it does not get
    there. With `orders` (or `order`, for fem) and no tolerance, it is solved once, just as asked, and has no estimate.

    Attributes:
        kind: Always "meta_atom", which names this class in a campaign file.
        method: "rcwa" for the modal method, or "fem" for finite elements. Default: "rcwa".
        wavelength: The wavelength in vacuum, in µm.
        period: The period along both x and y, in µm.
        height: The pillar's height, in µm.
        shape: The pillar's `Footprint`.
        material: What the pillar is made of: a `Material`, or a material's name such as "TiO2".
        below: What fills z < 0, likewise. Light comes through it, so it cannot be a metal. Default: vacuum.
        above: What fills the space between the pillars and over them, likewise. Default: vacuum.
        reference_planes: The lower and upper z, in µm, to which phases are referred. Default: 0 and `height`.
        orders: For rcwa, the number of functions from the cell's centre to its wall, from 1 to 40. Default: as the
            tolerance needs.
        order: For fem, the order of the elements, from 1 to 8. Default: 3 or more, as the tolerance needs.
        edge_layers: For fem, the layers of small elements along the pillar's edges, from 0 to 4. Default: 1 or more,
            and 2 or more for metals. With `order` and no tolerance it is 0, or 1 for ε above 8, or 2 for metals.
        tolerance: The aim for `error_estimate`, the largest absolute error of the outputs. Default: 0.01.
        solver: For fem, the linear solver: "auto", "scipy" or "mumps". Default: "auto".
    """

    kind: Literal["meta_atom"] = "meta_atom"
    method: Literal["rcwa", "fem"] = "rcwa"
    wavelength: float
    period: float
    height: float
    shape: Footprint
    material: MaterialLike
    below: MaterialLike = VACUUM
    above: MaterialLike = VACUUM
    reference_planes: Span | None = None
    orders: int | None = None
    order: int | None = None
    edge_layers: int | None = None
    tolerance: float | None = None
    solver: Literal["auto", "scipy", "mumps"] = "auto"

    def __post_init__(self) -> None:
        check_arguments(self)
        check_positive(self, "wavelength", "period", "height", "tolerance")
        check_whole(self, "orders", 1, MAX_ORDERS)
        check_whole(self, "order", 1, MAX_ELEMENT_ORDER)
        check_whole(self, "edge_layers", 0, MAX_EDGE_LAYERS)
        check_span(self.reference_planes, "reference_planes")
        for key in _SIZES:
            size = getattr(self.shape, key)
            if size is not None and not holds(size <= self.period * (1 + _ROUNDING)):
                raise GeometryError(
                    f"The {key}, {shown(size)}, is more than the period, {shown(self.period)}.", ("shape", key)
                )

    def turned(self) -> Self:
        """Give the pillar turned by a right angle, so that its response to x is this one's to y."""
        return replace(self, shape=replace(self.shape, length=self.shape.width, width=self.shape.length))
