"""What can be made. A mask is written from this alone, with no need to import torch."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.checks import check_positive, check_span

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Lattice:
    """What a mask needs to know of a library: the pillars' spacing and their footprint."""

    period: float
    shape: str = "rectangle"
    arm: float | None = None


@dataclass(frozen=True, kw_only=True)
class Fabrication:
    """What the fab can make. Each side of a pillar lies within `sizes`, and is off by Gaussian `noise`.

    Edges lie on `grid`, so the sides of a centred pillar step by twice that.
    """

    sizes: tuple[float, float] = (0.1, 0.3)
    noise: float = 0.012
    min_gap: float = 0.1
    grid: float = 0.001

    def __post_init__(self) -> None:
        check_span(self.sizes, "sizes", may_be_empty=False)
        check_positive(self, "grid")
        for key, value in (("sizes", self.sizes[0] - 1e-9), ("noise", self.noise), ("min_gap", self.min_gap)):
            if value < 0:
                raise InputError(f"{key} cannot be {'zero or ' * (key == 'sizes')}negative.", (key,))
        if self.half_steps[0] >= self.half_steps[1]:
            raise InputError(f"A grid of {self.grid:g} µm leaves no choice of sizes. Does it lack a unit?", ("grid",))

    @property
    def half_steps(self) -> tuple[int, int]:
        """The least and the most grid steps from a pillar's centre to its edge."""
        low, high = (size / (2 * self.grid) for size in self.sizes)
        return math.ceil(low - 1e-6), math.floor(high + 1e-6)

    def from_latent(self, latent: "Tensor") -> "Tensor":
        """Any numbers give sizes within the range, and no gradient dies at its ends."""
        return (self.sizes[0] + self.sizes[1]) / 2 + (self.sizes[1] - self.sizes[0]) / 2 * latent.sin()

    def to_latent(self, sizes: "Tensor") -> "Tensor":
        return (
            ((2 * sizes - self.sizes[0] - self.sizes[1]) / (self.sizes[1] - self.sizes[0])).clamp(-0.999, 0.999).asin()
        )

    def snapped(self, sizes: Array) -> Array:
        return ((sizes.astype(float) / (2 * self.grid)).round().clip(*self.half_steps) * 2 * self.grid).round(9)
