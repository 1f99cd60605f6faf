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

OUTPUTS: dict[str, type] = {"jxx": complex, "jyy": complex} | {
    f"{power}_{axis}": float for power in ("transmittance", "reflectance", "absorptance") for axis in "xy"
}
# What each output is called for the same pillar turned by a right angle.
TURNED = {name: name[:-2] + name[-2:].translate(str.maketrans("xy", "yx")) for name in OUTPUTS}


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """Centred in its cell. `length` lies along x and `width` along y; a cross's two arms are `arm` thick."""

    kind: Literal["rectangle", "ellipse", "cross"] = "rectangle"
    length: float
    width: float
    arm: float | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        if (self.kind == "cross") != (self.arm is not None):
            raise InputError("A cross needs 'arm', the thickness of its arms, and no other shape takes it.")
        for key in ("length", "width", "arm"):
            if (size := getattr(self, key)) is not None and not holds(size >= 0):
                raise GeometryError(f"{key} must not be negative; got {shown(size)}.", (key,))

    def rectangles(self) -> list[Span]:
        """The length and width of those that make it up or, for an ellipse, enclose it."""
        return [(self.length, self.width)] if self.arm is None else [(self.length, self.arm), (self.arm, self.width)]


@dataclass(frozen=True, kw_only=True)
class MetaAtom:
    """`above` also fills the space between the pillars.

    For rcwa, `orders` counts the functions from the cell's centre to its wall. For fem, `order` is that of the
    elements, and `edge_layers` counts the layers of small elements along the pillar's edges.

    The answer is refined until its `error_estimate` is within `tolerance`, or within 0.01 if none is given. With
    `orders` (or `order`, for fem) and no tolerance, it is solved once, just as asked.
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
        for key in ("length", "width", "arm"):
            if (size := getattr(self.shape, key)) is not None and not holds(size <= self.period * (1 + 1e-9)):
                raise GeometryError(
                    f"The {key}, {shown(size)}, is more than the period, {shown(self.period)}.", ("shape", key)
                )

    def turned(self) -> Self:
        """By a right angle, so that its response to x is this one's to y."""
        return replace(self, shape=replace(self.shape, length=self.shape.width, width=self.shape.length))
