"""What can be made. A mask is written from this alone, with no need to import torch."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_span

if TYPE_CHECKING:
    from torch import Tensor

LENGTH_ROUNDING = 1e-9  # µm, within which two lengths are the same
STEP_ROUNDING = 1e-6  # of a grid step, within which a count of steps is whole
# A size at the very end of its range would have no gradient, so it is moved in to this share of half the range.
OUTERMOST_SINE = 0.999


@dataclass(frozen=True)
class Lattice:
    """What a mask needs to know of a library.

    Attributes:
        period: The distance between neighbouring pillars, in µm.
        shape: The kind of their footprint, as a `Footprint` names it.
        arm: The thickness of a cross's arms, in µm. Other footprints have None.
    """

    period: float
    shape: str = "rectangle"
    arm: float | None = None


@dataclass(frozen=True, kw_only=True)
class Fabrication:
    """What the fab can make, in µm.

    Attributes:
        sizes: The least and the greatest side of a pillar.
        noise: The standard deviation of the Gaussian error of each side of each pillar.
        min_gap: The narrowest gap that may be left between neighbours.
        grid: The grid on which edges lie. The sides of a centred pillar step by twice this.
    """

    sizes: tuple[float, float] = (0.1, 0.3)
    noise: float = 0.012
    min_gap: float = 0.1
    grid: float = 0.001

    def __post_init__(self) -> None:
        check_span(self.sizes, "sizes", may_be_empty=False)
        check_positive(self, "grid")
        if self.sizes[0] < LENGTH_ROUNDING:
            raise InputError("sizes cannot be zero or negative.", ("sizes",))
        for key in ("noise", "min_gap"):
            if getattr(self, key) < 0:
                raise InputError(f"{key} cannot be negative.", (key,))
        fewest, most = self.half_steps
        if fewest >= most:
            raise InputError(f"A grid of {self.grid:g} µm leaves no choice of sizes. Does it lack a unit?", ("grid",))

    @property
    def half_steps(self) -> tuple[int, int]:
        """The fewest and the most grid steps from a pillar's centre to its edge."""
        low, high = (size / (2 * self.grid) for size in self.sizes)
        return math.ceil(low - STEP_ROUNDING), math.floor(high + STEP_ROUNDING)

    def from_latent(self, latent: "Tensor") -> "Tensor":
        """Turn any numbers into sizes within the range. With a sine, no gradient dies beyond the range's ends."""
        low, high = self.sizes
        return (low + high) / 2 + (high - low) / 2 * latent.sin()

    def to_latent(self, sizes: "Tensor") -> "Tensor":
        """Give the numbers between −π/2 and π/2 that `from_latent` turns into these sizes."""
        low, high = self.sizes
        sine = (2 * sizes - low - high) / (high - low)
        return sine.clamp(-OUTERMOST_SINE, OUTERMOST_SINE).asin()

    def snapped(self, sizes: Array) -> Array:
        """Give the nearest sizes within the range whose edges lie on the grid."""
        half_steps = (sizes.astype(float) / (2 * self.grid)).round().clip(*self.half_steps)
        return (half_steps * 2 * self.grid).round(9)
