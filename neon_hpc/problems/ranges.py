"""The ranges of parameters, and points that fill them. Samples and the spaces of designs are both made of these."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_span, check_whole
from neon_hpc.problems.shapes import Span

MAX_VECTOR_SIZE = 10_000

SamplingMethod = Literal["sobol", "latin_hypercube", "uniform"]


@dataclass(frozen=True, kw_only=True)
class Interval:
    """The values that a parameter may take.

    Attributes:
        min: The lowest value, in the parameter's own unit.
        max: The highest value.
        size: If given, the interval stands for that many parameters: w1, w2, … for the name w.
        spacing: Whether points are spread evenly over the values or over their logarithms.
    """

    min: float
    max: float
    size: int | None = None
    spacing: Literal["linear", "log"] = "linear"

    def __post_init__(self) -> None:
        check_span((self.min, self.max), "the range")
        check_whole(self, "size", 1, MAX_VECTOR_SIZE)
        if self.spacing == "log":
            check_positive(self, "min")

    def at(self, unit: Array) -> Array:
        """Give the values at places that run from 0 at `min` to 1 at `max`."""
        if self.spacing == "log":
            return self.min * (self.max / self.min) ** unit
        return self.min + (self.max - self.min) * unit

    def unit(self, values: Array) -> Array:
        """Give the places of values, from 0 at `min` to 1 at `max`. This is the inverse of `at`."""
        if self.spacing == "log":
            return np.log(values / self.min) / np.log(self.max / self.min)
        return (values - self.min) / (self.max - self.min)


def intervals_of(ranges: Mapping[str, Span | Interval]) -> dict[str, Interval]:
    """Give one interval for each parameter, in an order that does not depend on the order of `ranges`.

    Raises:
        InputError: If a range runs backwards, or two ranges name one parameter. Its path starts with 'ranges'.
    """
    intervals: dict[str, Interval] = {}
    for name, given in sorted(ranges.items()):
        try:
            interval = given if isinstance(given, Interval) else Interval(min=given[0], max=given[1])
        except InputError as error:
            raise InputError(str(error), ("ranges", name)) from None
        names = [f"{name}{index + 1}" for index in range(interval.size)] if interval.size else [name]
        if twice := intervals.keys() & names:
            raise InputError(f"'{min(twice)}' has two ranges.", ("ranges", name))
        intervals |= dict.fromkeys(names, interval)
    return intervals


def unit_points(method: SamplingMethod, count: int, axes: int, generator: np.random.Generator) -> Array:
    """Draw points of the unit cube, over (point, axis).

    Sobol points are scrambled. They, and uniform points, stay the same when `count` is raised.
    """
    if method == "uniform":
        return generator.random((count, axes))
    from scipy.stats import qmc

    engine = qmc.Sobol if method == "sobol" else qmc.LatinHypercube
    with warnings.catch_warnings(action="ignore"):  # that a count is not a power of two
        return engine(axes, rng=generator).random(count)
