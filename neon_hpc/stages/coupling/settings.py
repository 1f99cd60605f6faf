"""The keys of a `coupling` stage."""

from dataclasses import dataclass
from typing import Literal

from neon_hpc.errors import InputError
from neon_hpc.holography.targets import check_size
from neon_hpc.problems.checks import check_whole
from neon_hpc.stages.holograms.designing import DesigningSettings
from neon_hpc.stages.holograms.sources import Size

MOST_ROUNDS = 20
MOST_DESIGNS = 1000
MOST_PATCHES_OF_A_DESIGN = 100
HELD_OUT_EVERY = 6  # designs, from the first on


@dataclass(frozen=True, kw_only=True)
class CouplingSettings(DesigningSettings):
    """A model of the coupling, which is fitted in rounds to patches of the designs that are made with it.

    Attributes:
        rounds: How often designs are made, their patches are solved, and the model is fitted to all so far.
        designs: Those of each round. Every sixth is held out, to measure the model's error.
        patches: Those that are cut from each design, and solved at every wavelength.
        scaled_to: The width and height of smaller designs to make, at depths that shrink alike.
    """

    kind: Literal["coupling"]
    rounds: int = 3
    designs: int = 6
    patches: int = 12
    scaled_to: Size | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole(self, "rounds", 1, MOST_ROUNDS)
        check_whole(self, "designs", 2, MOST_DESIGNS)
        check_whole(self, "patches", 1, MOST_PATCHES_OF_A_DESIGN)
        if self.scaled_to:
            check_size(*self.scaled_to, key="scaled_to")
            if self.size and (self.scaled_to[0] > self.size[0] or self.scaled_to[1] > self.size[1]):
                raise InputError("Designs can only be scaled down from their size.", ("scaled_to",))
