"""The cross-section of a meta-atom's pillar."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import check_not_negative, check_sidewall_angle, holds, is_zero, shown
from neon_hpc.problems.loops import PLAIN
from neon_hpc.problems.materials import MaterialLike
from neon_hpc.problems.shapes import Circle, Ellipse, Polygon, Rectangle, Shape, Span

SIZES = ("length", "width", "arm", "diameter", "inner_diameter")
_KEYS = {
    "rectangle": ("length", "width", "rotation", "corner_radius"),
    "ellipse": ("length", "width", "rotation"),
    "cross": ("length", "width", "arm", "rotation", "corner_radius"),
    "circle": ("diameter",),
    "ring": ("diameter", "inner_diameter"),
}


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """The cross-section of a pillar at half its height, centred in its cell. It must not overlap its neighbours.

    Attributes:
        kind: "rectangle", "ellipse", "cross", "circle" or "ring". Each refuses the keys that it has no use for.
            Default: "rectangle".
        length: The whole extent along x before any rotation, in µm. For an ellipse this is a diameter. A rectangle, an
            ellipse and a cross need it. Default: none.
        width: Likewise along y. Default: none.
        arm: The thickness of both arms of a cross, in µm. A cross needs it. Default: none.
        diameter: The outer diameter in µm, which a circle and a ring need. Default: none.
        inner_diameter: That of a ring's hole, which is filled with what lies above the pillar. Default: none.
        rotation: In degrees from +x towards +y. Default: 0.
        corner_radius: In µm, of all corners of a rectangle or a cross, as far as it fits. Default: 0.
        sidewall_angle: In degrees from the vertical. A positive one narrows the pillar towards its top. Default: 0.
    """

    kind: Literal["rectangle", "ellipse", "cross", "circle", "ring"] = "rectangle"
    length: float | None = None
    width: float | None = None
    arm: float | None = None
    diameter: float | None = None
    inner_diameter: float | None = None
    rotation: float = 0.0
    corner_radius: float = 0.0
    sidewall_angle: float = 0.0

    def __post_init__(self) -> None:
        check_arguments(self)
        self._check_keys()
        check_not_negative(self, *SIZES, "corner_radius")
        check_sidewall_angle(self.sidewall_angle)
        if (
            self.diameter is not None
            and self.inner_diameter is not None
            and not holds(self.inner_diameter <= self.diameter)
        ):
            sizes = f"{shown(self.inner_diameter)}, is more than the diameter, {shown(self.diameter)}"
            raise GeometryError(f"The inner_diameter, {sizes}.", ("inner_diameter",))
        if self.kind == "cross" and not is_zero(self.corner_radius) and not self._has_four_arms:
            raise GeometryError("A rounded cross needs an arm above zero, and below its length and width.", ("arm",))

    def _check_keys(self) -> None:
        if (self.kind == "cross") != (self.arm is not None):
            raise InputError("A cross needs 'arm', the thickness of its arms, and no other shape takes it.")
        keys = _KEYS[self.kind]
        given = [key for key in SIZES if getattr(self, key) is not None]
        given += [key for key in ("rotation", "corner_radius") if not is_zero(getattr(self, key))]
        for key in given:
            if key not in keys:
                raise InputError(
                    f"The kind '{self.kind}' has no {key}. It takes {', '.join(keys)} and sidewall_angle.", (key,)
                )
        for key in keys:
            if getattr(self, key) is None:
                raise InputError(f"The kind '{self.kind}' needs '{key}'.")

    @property
    def extent(self) -> Span:
        """The length and the width in µm, which for a circle or a ring are its diameter."""
        length, width = (self.length, self.width) if self.diameter is None else (self.diameter, self.diameter)
        assert length is not None
        assert width is not None
        return length, width

    @property
    def upright_kind(self) -> Literal["rectangle", "ellipse", "cross"]:
        """The kind as the solvers of upright pillars know it, for which a circle is an ellipse."""
        assert self.kind != "ring", "A ring is not upright."
        return "ellipse" if self.kind == "circle" else self.kind

    @property
    def _has_four_arms(self) -> bool:
        length, width = self.extent
        return self.arm is not None and all(map(holds, (self.arm > 0, self.arm < length, self.arm < width)))

    def rectangles(self) -> list[Span]:
        """Give the length and width of the rectangles that make it up or, if it is round, enclose it."""
        length, width = self.extent
        return [(length, width)] if self.arm is None else [(length, self.arm), (self.arm, width)]

    def shapes(self, material: MaterialLike, around: MaterialLike) -> tuple[Shape, ...]:
        """Give the shapes that paint the pillar in a layer which is filled with `around`."""
        length, width = self.extent
        slope = self.sidewall_angle
        if self.diameter is not None:
            disc = Circle(radius=self.diameter / 2, sidewall_angle=slope, material=material)
            if self.inner_diameter is None:
                return (disc,)
            return disc, Circle(radius=self.inner_diameter / 2, sidewall_angle=-slope, material=around)
        if self.kind == "ellipse":
            return (
                Ellipse(length=length, width=width, rotation=self.rotation, sidewall_angle=slope, material=material),
            )
        # Two rectangles may pinch to nothing or hide each other, but have no inner corners to round.
        is_polygon = is_zero(slope) or not is_zero(self.corner_radius)
        if self.arm is not None and is_polygon and self._has_four_arms:
            return (self._cross(self.arm / 2, material),)
        if self.arm is not None and not is_zero(self.corner_radius):
            raise GeometryError("Rounded crosses cannot share a batch with crosses that lack an arm.", ("arm",))
        return tuple(self._rectangle(x / 2, y / 2, material) for x, y in self.rectangles())

    def _rectangle(self, x: float, y: float, material: MaterialLike) -> Rectangle:
        return Rectangle(
            x=(-x, x),
            y=(-y, y),
            rotation=self.rotation,
            corner_radius=self.corner_radius,
            sidewall_angle=self.sidewall_angle,
            material=material,
        )

    def _cross(self, arm: float, material: MaterialLike) -> Polygon:
        x, y = (size / 2 for size in self.extent)
        half = ((x, -arm), (x, arm), (arm, arm), (arm, y), (-arm, y), (-arm, arm))
        return Polygon(
            vertices=(*half, *((-across, -up) for across, up in half)),
            rotation=self.rotation,
            corner_radius=self.corner_radius,
            sidewall_angle=self.sidewall_angle,
            material=material,
        )

    def overlaps(self, shifts: Array, growth: Array) -> Array:
        """Say whether the footprint overlaps its copy at each shift x + iy, over [shift, ...], with its walls grown.

        Two convex pieces about the origin overlap if the shift lies within their Minkowski sum.
        """
        shifts = shifts / PLAIN.turn(self.rotation)
        halves = [(PLAIN.real(x) / 2 + growth, PLAIN.real(y) / 2 + growth) for x, y in self.rectangles()]
        if self.kind not in ("rectangle", "cross"):
            x, y = halves[0]
            return np.asarray(np.hypot(shifts.real * y, shifts.imag * x) < 2 * x * y)
        radii = [np.minimum(PLAIN.real(self.corner_radius), np.minimum(x, y)) for x, y in halves]
        is_overlapping = np.zeros((), bool)
        for one, other in {(0, 0), (0, len(halves) - 1), (len(halves) - 1, len(halves) - 1)}:
            radius = radii[one] + radii[other]
            past_x = abs(shifts.real) - (halves[one][0] + halves[other][0] - radius)
            past_y = abs(shifts.imag) - (halves[one][1] + halves[other][1] - radius)
            distance = np.hypot(np.maximum(past_x, 0), np.maximum(past_y, 0))
            is_overlapping = is_overlapping | (distance < radius) | (np.maximum(past_x, past_y) < 0)
        return is_overlapping
