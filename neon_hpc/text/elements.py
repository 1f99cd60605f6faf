"""One number of an output that is an array, picked by its coordinates, as in transmitted_orders_x[-1, 0]."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from neon_hpc.arrays import NOWHERE, Array, KeyIndex, round_significant
from neon_hpc.errors import InputError
from neon_hpc.text.expressions import Expression

if TYPE_CHECKING:
    from torch import Tensor

Numbers = TypeVar("Numbers", Array, "Tensor")


@dataclass(frozen=True)
class OutputAxis:
    """One of the axes that an output has for a single case.

    Attributes:
        name: What the axis is called.
        coordinates: The value that each place along it goes by.
        beyond: What the output is at any other coordinate, as an order that does not propagate has no power. With None,
            another coordinate is refused.
    """

    name: str
    coordinates: Array
    beyond: float | None = None

    def places_of(self, wanted: Array) -> Array:
        """Give the place of each wanted coordinate, or NOWHERE where the output is `beyond`."""
        if self.coordinates.dtype.kind not in "iuf":
            raise InputError(f"the axis '{self.name}' has no numbers to be indexed by")
        if wanted.dtype.kind not in "iuf" or not np.isfinite(wanted).all():
            raise InputError(f"the index for '{self.name}' must be a finite real number")
        wanted = round_significant(wanted.astype(float))
        if self.coordinates.dtype.kind != "f" and (fractions := wanted[wanted % 1 != 0]).size:
            raise InputError(f"the index for '{self.name}' must be a whole number; got {fractions[0]:g}")
        index = KeyIndex(round_significant(self.coordinates.astype(float)), np.arange(len(self.coordinates)))
        places = index.find(wanted.ravel()).reshape(wanted.shape)
        if self.beyond is None and (missing := wanted[places == NOWHERE]).size:
            span = f"{self.coordinates.min():g} to {self.coordinates.max():g}"
            raise InputError(f"there is no {self.name} {missing[0]:g}. That axis runs from {span}")
        return places


# The axes of each output that is an array, by the output's name.
AxesByOutput = Mapping[str, Sequence[OutputAxis]]


@dataclass(frozen=True)
class Element:
    """The name of an `array`, and the arithmetic that gives its `indices`, one for each axis."""

    array: str
    indices: tuple[Expression, ...]

    @property
    def name(self) -> str:
        """The element in one spelling, however its indices were typed."""
        texts = (index.canonical() if index.names else f"{index({}) + 0:.12g}" for index in self.indices)
        return f"{self.array}[{', '.join(texts)}]"

    @property
    def parameters(self) -> set[str]:
        """The names that its indices depend on."""
        return {name for index in self.indices for name in index.names}

    def places(self, axes: Sequence[OutputAxis], parameters: Mapping[str, object]) -> list[Array]:
        """Give its place along each axis, for parameters that may be arrays or tensors.

        Raises:
            InputError: The array has no such element.
        """
        try:
            if not axes:
                raise InputError(f"{self.array} is a single number, and takes no index")
            if len(axes) != len(self.indices):
                count = "1 index" if len(axes) == 1 else f"{len(axes)} indices"
                raise InputError(f"{self.array} takes {count}: [{', '.join(axis.name for axis in axes)}]")
            wanted = (_as_array(index(parameters)) for index in self.indices)
            return list(map(OutputAxis.places_of, axes, wanted))
        except InputError as error:
            raise InputError(f"In {self.name}, {str(error).rstrip('.')}.") from None

    def picked(self, array: Numbers, axes: Sequence[OutputAxis], parameters: Mapping[str, object]) -> Numbers:
        """Give the element of an array whose leading axes are a batch, with which the parameters broadcast."""
        places: list[Array] = self.places(axes, parameters)
        picked = array[_in_each_member(array.shape, places)]
        for axis, place in zip(axes, places, strict=True):
            if axis.beyond is not None:
                picked = _filled_where(place == NOWHERE, axis.beyond, picked)
        return picked


def _in_each_member(shape: Sequence[int], places: list[Array]) -> tuple[Array, ...]:
    """Give the index of these places along an array's last axes, for all members of the batch before them."""
    return (*np.indices(shape[: len(shape) - len(places)], sparse=True), *places)


def _as_array(numbers: object) -> Array:
    return numbers.numpy(force=True) if hasattr(numbers, "numpy") else np.asarray(numbers)


def _filled_where(condition: Array, value: float, numbers: Numbers) -> Numbers:
    if isinstance(numbers, np.ndarray | np.generic):
        return np.where(condition, value, numbers)
    return numbers.masked_fill(numbers.new_tensor(condition) != 0, value)
