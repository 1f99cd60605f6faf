"""The keys of a `simulate` stage."""

from dataclasses import dataclass
from typing import Literal

from neon_hpc.problems.checks import check_positive, check_span, check_whole
from neon_hpc.problems.materials import VACUUM, MaterialLike
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.problems.shapes import Span
from neon_hpc.stages.resources import Resources

MAX_TILE = 160
MAX_OVERLAP = 32
MAX_TILES = 10**6


@dataclass(frozen=True, kw_only=True)
class PillarMaterials:
    """What a library does not say of its pillars by its numbers alone.

    Attributes:
        height: The pillars' height, in µm.
        material: What they are made of.
        below: The substrate.
        above: What lies over and between them.
    """

    height: float
    material: MaterialLike
    below: MaterialLike
    above: MaterialLike = VACUUM

    def __post_init__(self) -> None:
        check_positive(self, "height")


@dataclass(frozen=True, kw_only=True)
class MaskRegion:
    """A part of a design, by its lowest and highest `x` and `y` in µm from the mask's lower left corner."""

    x: Span | None = None
    y: Span | None = None

    def __post_init__(self) -> None:
        check_span(self.x, "x")
        check_span(self.y, "y")


@dataclass(frozen=True, kw_only=True)
class SimulateSettings:
    """The designs of a stage, solved by Maxwell's equations and scored again.

    Attributes:
        design: The `design` stage, of this campaign.
        count: Take only its first so many targets.
        pillars: Their height and materials. By default they are those of the design's library.
        tile: The pillars along a side of a tile's core. Cores are evened out to fit the design.
        overlap: The pillars that are solved with a core on each of its sides.
        region: Solve only the tiles that reach into this part.
        sample: Solve only so many of the tiles, chosen at random.
        tolerance: The aim for each tile's `error_estimate`.
        resources: What each worker that solves tiles gets.
    """

    kind: Literal["simulate"]
    design: str
    count: int | None = None
    pillars: PillarMaterials | None = None
    tile: int = 64
    overlap: int = 12
    region: MaskRegion = MaskRegion()
    sample: int | None = None
    tolerance: float = Metasurface.tolerance
    resources: Resources = Resources()

    def __post_init__(self) -> None:
        check_whole(self, "tile", 4, MAX_TILE)
        check_whole(self, "overlap", 1, MAX_OVERLAP)
        check_whole(self, "sample", 1, MAX_TILES)
        check_positive(self, "count", "tolerance")
        self.resources.check_one_process("A tile")
