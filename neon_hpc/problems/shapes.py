"""Shapes in the x–y plane. In a list of shapes, a later one covers an earlier one."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import check_not_negative, check_sidewall_angle, check_span, holds, is_zero, shown
from neon_hpc.problems.materials import MaterialLike, check_passive
from neon_hpc.text.files import once_per_version
from neon_hpc.text.pictures import MAX_PIXELS, read_grey

if TYPE_CHECKING:
    from torch import Tensor

_Map = TypeVar("_Map", Array, "Tensor")

Span = tuple[float, float]  # from low to high along one axis
Point = tuple[float, float]  # x and y

WHOLE_AXIS = (-math.inf, math.inf)


@dataclass(frozen=True, kw_only=True)
class Rectangle:
    """A rectangle, or a stripe without end. In a unit cell, a stripe needs a lattice vector along it.

    Attributes:
        kind: Always "rectangle", which names this class in a campaign file.
        x: Its lowest and highest x, in µm. Default: none, which makes a layer or a stripe along x.
        y: Its lowest and highest y, in µm. Default: none, which in a unit cell makes a stripe along y.
        material: A `Material`, or a material's name such as "TiO2".
        rotation: About its centre, in degrees from +x towards +y. Default: 0.
        corner_radius: Of every corner, in µm, as far as it fits. Default: 0.
        sidewall_angle: In a unit cell, the walls' angle from the vertical in degrees. A positive one narrows the shape
            towards its top, and the sizes hold at half its height. Default: 0.
    """

    kind: Literal["rectangle"] = "rectangle"
    x: Span | None = None
    y: Span | None = None
    material: MaterialLike
    rotation: float = 0.0
    corner_radius: float = 0.0
    sidewall_angle: float = 0.0

    def __post_init__(self) -> None:
        check_arguments(self)
        check_span(self.x, "x")
        check_span(self.y, "y")
        check_not_negative(self, "corner_radius")
        check_sidewall_angle(self.sidewall_angle)
        if self.x is None and self.y is None:
            raise InputError("A rectangle needs x, y or both.")
        if (self.x is None or self.y is None) and not is_zero(self.corner_radius):
            raise InputError("A rectangle without x or y has no corners to round.", ("corner_radius",))

    def bounds(self) -> tuple[Span, Span]:
        """Give the spans in x and in y that enclose the shape, in µm."""
        if is_zero(self.rotation):
            return self.x or WHOLE_AXIS, self.y or WHOLE_AXIS
        return _outline_bounds(self) if self.x and self.y else (WHOLE_AXIS, WHOLE_AXIS)


@dataclass(frozen=True, kw_only=True)
class Circle:
    """A disc, which is the cross-section of a rod along z.

    Attributes:
        kind: Always "circle", which names this class in a campaign file.
        center: The x and y of its centre, in µm. Default: the origin.
        radius: In µm, zero or more.
        material: A `Material`, or a material's name such as "TiO2".
        sidewall_angle: In a unit cell, the walls' angle from the vertical in degrees. A positive one narrows the shape
            towards its top, and the sizes hold at half its height. Default: 0.
    """

    kind: Literal["circle"] = "circle"
    center: Point = (0.0, 0.0)
    radius: float
    material: MaterialLike
    sidewall_angle: float = 0.0

    def __post_init__(self) -> None:
        check_arguments(self)
        check_sidewall_angle(self.sidewall_angle)
        if not holds(self.radius >= 0):
            raise GeometryError(f"The radius must not be negative; got {shown(self.radius)}.", ("radius",))

    def bounds(self) -> tuple[Span, Span]:
        """Give the spans in x and in y that enclose the shape, in µm."""
        x, y = self.center
        return (x - self.radius, x + self.radius), (y - self.radius, y + self.radius)


@dataclass(frozen=True, kw_only=True)
class Ellipse:
    """An ellipse, which is the cross-section of a rod along z.

    Attributes:
        kind: Always "ellipse", which names this class in a campaign file.
        center: The x and y of its centre, in µm. Default: the origin.
        length: Its diameter along x before any rotation, in µm, zero or more.
        width: Likewise along y.
        material: A `Material`, or a material's name such as "TiO2".
        rotation: About its centre, in degrees from +x towards +y. Default: 0.
        sidewall_angle: In a unit cell, the walls' angle from the vertical in degrees. A positive one narrows the shape
            towards its top, and the sizes hold at half its height. Default: 0.
    """

    kind: Literal["ellipse"] = "ellipse"
    center: Point = (0.0, 0.0)
    length: float
    width: float
    material: MaterialLike
    rotation: float = 0.0
    sidewall_angle: float = 0.0

    def __post_init__(self) -> None:
        check_arguments(self)
        check_not_negative(self, "length", "width")
        check_sidewall_angle(self.sidewall_angle)

    def bounds(self) -> tuple[Span, Span]:
        """Give the spans in x and in y that enclose the shape, in µm."""
        return _outline_bounds(self)


@dataclass(frozen=True, kw_only=True)
class Polygon:
    """A shape with straight sides. Where its outline crosses itself, the even–odd rule says what is inside.

    Attributes:
        kind: Always "polygon", which names this class in a campaign file.
        vertices: The x and y of three or more corners in turn, in µm. The last is joined to the first.
        material: A `Material`, or a material's name such as "TiO2".
        rotation: About the centroid of its area, in degrees from +x towards +y. Default: 0.
        corner_radius: Of every corner, in µm, as far as it fits. Default: 0.
        sidewall_angle: In a unit cell, the walls' angle from the vertical in degrees. A positive one narrows the shape
            towards its top, and the sizes hold at half its height. Default: 0.
    """

    kind: Literal["polygon"] = "polygon"
    vertices: tuple[Point, ...]
    material: MaterialLike
    rotation: float = 0.0
    corner_radius: float = 0.0
    sidewall_angle: float = 0.0

    def __post_init__(self) -> None:
        check_arguments(self)
        check_not_negative(self, "corner_radius")
        check_sidewall_angle(self.sidewall_angle)
        if len(self.vertices) < 3:
            raise InputError(f"A polygon needs three vertices or more; got {len(self.vertices)}.", ("vertices",))

    def bounds(self) -> tuple[Span, Span]:
        """Give the spans in x and in y that enclose the shape, in µm."""
        if not (is_zero(self.rotation) and is_zero(self.corner_radius)):
            return _outline_bounds(self)
        xs, ys = zip(*self.vertices, strict=True)
        return (min(xs), max(xs)), (min(ys), max(ys))


@dataclass(frozen=True, kw_only=True)
class LayoutShape:
    """The polygons of one cell of a GDS or OASIS file, merged, with their holes kept.

    Attributes:
        kind: Always "layout", which names this class in a campaign file.
        file: The path of the file, whose own unit of length counts.
        cell: The cell's name. Default: the file's only top cell.
        layer: A layer's number, or that and a datatype, as (1, 0) or "1/0". Default: the cell's only layer.
        center: The x and y at which the cell's origin is placed, in µm. Default: the origin.
        material: A `Material`, or a material's name such as "TiO2".
        rotation: About `center`, in degrees from +x towards +y. Default: 0.
        sidewall_angle: In a unit cell, the walls' angle from the vertical in degrees. A positive one narrows the shape
            towards its top, and the sizes hold at half its height. Default: 0.
    """

    kind: Literal["layout"] = "layout"
    file: str
    cell: str | None = None
    layer: int | tuple[int, int] | str | None = None
    center: Point = (0.0, 0.0)
    material: MaterialLike
    rotation: float = 0.0
    sidewall_angle: float = 0.0

    def __post_init__(self) -> None:
        check_arguments(self)
        check_sidewall_angle(self.sidewall_angle)

    def rings(self) -> tuple[Array, ...]:
        """Give each ring as it lies in the file, as [corner, 2] in µm, with the inside on their left."""
        from neon_hpc.problems.layout_file import read_polygons

        return read_polygons(self.file, self.cell, self.layer)

    def bounds(self) -> tuple[Span, Span]:
        """Give the spans in x and in y that enclose the shape, in µm."""
        return _outline_bounds(self)


@dataclass(frozen=True, kw_only=True)
class Pixels:
    """A rectangular map of relative permittivity, from exactly one of `file` and `values`.

    An array starts at the lowest x and y. A picture is taken upright, and its transparent parts are white.
    In a unit cell, a map without `x` and `y` fills the cell, centred on the origin. The first lattice vector then takes
    the place of x, and the second that of y.

    Attributes:
        kind: Always "pixels", which names this class in a campaign file.
        x: The lowest and highest x of the outer pixel edges, in µm. Default: none.
        y: The lowest and highest y of the outer pixel edges, in µm. Default: none.
        file: The path of a .npy array or of a picture. Default: none.
        values: An array or nested lists. For the modal method it may be a tensor, whose leading axes are a batch.
            Default: none.
        axes: The order of an array's indices: "yx", or "xy" as in Ceviche. Default: "yx".
        layer: Which map of a stack to take, counted from 0 along the third axis from the end. Default: none.
        epsilon: The permittivities of black and white, or of 0 and 1 in an array, with a straight line between them.
            A picture needs it. Default: none, so that an array holds the permittivities themselves.
    """

    kind: Literal["pixels"] = "pixels"
    x: Span | None = None
    y: Span | None = None
    file: str | None = None
    values: Any = None
    axes: Literal["yx", "xy"] = "yx"
    layer: int | None = None
    epsilon: tuple[complex, complex] | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        check_span(self.x, "x", may_be_empty=False)
        check_span(self.y, "y", may_be_empty=False)
        if (self.x is None) != (self.y is None):
            raise InputError("A pixel map needs both x and y or, to fill a unit cell, neither.")
        if (self.file is None) == (self.values is None):
            raise InputError("A pixel map needs exactly one of file and values.")
        if np.ma.is_masked(self.values):
            raise InputError("Some pixels are masked. Give them a permittivity, as by values.filled(1).", ("values",))
        self._check_shades()

    def _check_shades(self) -> None:
        if self._is_picture and self.epsilon is None:
            raise InputError("A picture needs 'epsilon: [black, white]' to turn its shades into permittivity.")
        if self._is_picture and self.axes != "yx":
            raise InputError("A picture is always upright; axes is for arrays.", ("axes",))
        for value in self.epsilon or ():
            if not hasattr(value, "requires_grad"):
                check_passive(value, "epsilon")

    @property
    def _is_picture(self) -> bool:
        return self.file is not None and not self.file.lower().endswith(".npy")

    def bounds(self) -> tuple[Span, Span]:
        """Give the spans in x and in y that enclose the shape, in µm."""
        return self.x or WHOLE_AXIS, self.y or WHOLE_AXIS

    def permittivities(self) -> Array:
        """Give the complex permittivities over (y, x), from the lowest of each."""
        values = self.permittivities_of(self.as_given())
        self.check_passive(values)
        return values

    def as_given(self) -> Array:
        """Give the map over (y, x) in the numbers that it is given in. An array, or its file, is not copied."""
        return self._upright(self._stored(), is_batch=False)

    def permittivities_of(self, shades: Array) -> Array:
        """Turn any part of the map as it is given into complex permittivities."""
        values = np.array(shades, complex)
        if self.epsilon is None:
            return values
        black, white = self.epsilon
        return np.asarray(black + (white - black) * values)

    def shades(self) -> "Array | Tensor":
        """Give the map over (y, x) before `epsilon` is applied. A tensor keeps its gradient and leading axes."""
        if hasattr(self.values, "requires_grad"):
            return self._upright(self.values, is_batch=True)
        return np.array(self.as_given(), complex)

    def _upright(self, values: _Map, *, is_batch: bool) -> _Map:
        """Pick the `layer` of a map as it is stored, check its shape, and put y before x."""
        source = self.file or "values"
        shape = tuple(values.shape)
        if self.layer is not None:
            if len(shape) < 3 or not 0 <= self.layer < shape[-3]:
                raise InputError(f"{source}: its shape {shape} has no layer {self.layer}, counting from 0.")
            values = values[..., int(self.layer), :, :]
        is_map = values.ndim >= 2 if is_batch else values.ndim == 2 and np.asarray(values).dtype.kind in "biufc"
        if not is_map or not 0 < math.prod(values.shape[-2:]) <= MAX_PIXELS:
            raise InputError(
                f"{source}: expected numbers in two dimensions, at most {MAX_PIXELS:,}; "
                f"got {values.dtype} of shape {shape}."
            )
        return values.mT if self.axes == "xy" else values

    def check_passive(self, values: Array) -> None:
        """Refuse permittivities over [..., y, x] that no material has, naming the place as it is stored."""
        values = values.mT if self.axes == "xy" else values
        source = self.file or "values"
        bad = np.argwhere(~np.isfinite(values) | (values == 0) | (values.imag < 0))
        if len(bad):
            raise InputError(
                f"{source}: the permittivity at {bad[0].tolist()} is {values[tuple(bad[0])]:g}. It must be finite, not "
                "zero, and have loss as a positive imaginary part. For a mask of 0 and 1, add 'epsilon: [low, high]'."
            )

    def _stored(self) -> Array:
        if self.file is not None:
            return _picture(self.file)[::-1] if self._is_picture else _array(self.file)
        if hasattr(self.values, "requires_grad"):
            return self.values.numpy(force=True)
        try:
            return np.asarray(self.values)
        except ValueError:
            raise InputError("The rows of a pixel map must be equally long.", ("values",)) from None


_picture = once_per_version(read_grey, size=2)


def _array(path: str) -> Array:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a NumPy array ({error}).") from None


Shape = Rectangle | Circle | Ellipse | Polygon | LayoutShape | Pixels


def _outline_bounds(shape: Shape) -> tuple[Span, Span]:
    from neon_hpc.problems.outlines import enclosing_spans, outline_of

    return enclosing_spans(outline_of(shape))
