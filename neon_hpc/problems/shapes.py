"""Shapes in the x–y plane. In a list of shapes, a later one covers an earlier one."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import check_span, holds, shown
from neon_hpc.problems.materials import MaterialLike, check_passive
from neon_hpc.text.files import once_per_version
from neon_hpc.text.pictures import MAX_PIXELS, read_grey

Span = tuple[float, float]
Point = tuple[float, float]

WHOLE_AXIS = (-math.inf, math.inf)


@dataclass(frozen=True, kw_only=True)
class Rectangle:
    """With no `x`, a layer that has no end."""

    kind: Literal["rectangle"] = "rectangle"
    x: Span | None = None
    y: Span
    material: MaterialLike

    def __post_init__(self) -> None:
        check_arguments(self)
        check_span(self.x, "x")
        check_span(self.y, "y")

    def bounds(self) -> tuple[Span, Span]:
        return self.x or WHOLE_AXIS, self.y


@dataclass(frozen=True, kw_only=True)
class Circle:
    kind: Literal["circle"] = "circle"
    center: Point = (0.0, 0.0)
    radius: float
    material: MaterialLike

    def __post_init__(self) -> None:
        check_arguments(self)
        if not holds(self.radius >= 0):
            raise GeometryError(f"The radius must not be negative; got {shown(self.radius)}.", ("radius",))

    def bounds(self) -> tuple[Span, Span]:
        (x, y), radius = self.center, self.radius
        return (x - radius, x + radius), (y - radius, y + radius)


@dataclass(frozen=True, kw_only=True)
class Polygon:
    """Where the outline crosses itself, the even–odd rule says what is inside."""

    kind: Literal["polygon"] = "polygon"
    vertices: tuple[Point, ...]
    material: MaterialLike

    def __post_init__(self) -> None:
        check_arguments(self)
        if len(self.vertices) < 3:
            raise InputError(f"A polygon needs three vertices or more; got {len(self.vertices)}.", ("vertices",))

    def bounds(self) -> tuple[Span, Span]:
        xs, ys = zip(*self.vertices, strict=True)
        return (min(xs), max(xs)), (min(ys), max(ys))


@dataclass(frozen=True, kw_only=True)
class Pixels:
    """A map of permittivity whose outer pixel edges are `x` and `y`.

    An array, in `values` or a .npy `file`, starts at the lowest x and y, and `axes` gives the order of its indices.
    `layer`, counted from 0, picks one map from a stack. A picture is upright, and `epsilon` is that of black and white.
    For the modal method `values` may be a tensor, whose leading axes are a batch.
    """

    kind: Literal["pixels"] = "pixels"
    x: Span
    y: Span
    file: str | None = None
    values: Any = None
    axes: Literal["yx", "xy"] = "yx"
    layer: int | None = None
    epsilon: tuple[complex, complex] | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        check_span(self.x, "x", may_be_empty=False)
        check_span(self.y, "y", may_be_empty=False)
        if (self.file is None) == (self.values is None):
            raise InputError("A pixel map needs exactly one of file and values.")
        if np.ma.is_masked(self.values):
            raise InputError("Some pixels are masked. Give them a permittivity, as by values.filled(1).", ("values",))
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
        return self.x, self.y

    def permittivities(self) -> Array:
        """The map as [y, x], from the lowest of each."""
        values = np.array(self._upright(self._stored(), is_batch=False), complex)
        if self.epsilon is not None:
            values = self.epsilon[0] + (self.epsilon[1] - self.epsilon[0]) * values
        self.check_passive(values)
        return values

    def shades(self) -> Any:
        """The map before `epsilon` is applied, as [y, x]. A tensor keeps its gradient, and any leading axes."""
        if hasattr(self.values, "requires_grad"):
            return self._upright(self.values, is_batch=True)
        return np.array(self._upright(self._stored(), is_batch=False), complex)

    def _upright(self, values: Any, *, is_batch: bool) -> Any:
        source, shape = self.file or "values", tuple(values.shape)
        if self.layer is not None:
            if len(shape) < 3 or not 0 <= self.layer < shape[-3]:
                raise InputError(f"{source}: its shape {shape} has no layer {self.layer}, counting from 0.")
            values = values[..., int(self.layer), :, :]
        is_map = values.ndim >= 2 if is_batch else values.ndim == 2 and values.dtype.kind in "biufc"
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
        if len(bad := np.argwhere(~np.isfinite(values) | (values == 0) | (values.imag < 0))):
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


Shape = Rectangle | Circle | Polygon | Pixels
