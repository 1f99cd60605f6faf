"""One pillar on a lattice, as the short way to write a unit cell. It stands on z = 0, and is lit from below."""

from dataclasses import dataclass, fields, replace
from typing import Literal, Self

import numpy as np

from neon_hpc.errors import GeometryError
from neon_hpc.problems.checks import check_positive, check_whole, holds, is_zero, shown
from neon_hpc.problems.footprint import SIZES
from neon_hpc.problems.footprint import Footprint as Footprint
from neon_hpc.problems.loops import PLAIN
from neon_hpc.problems.materials import MaterialLike
from neon_hpc.problems.unit_cell import MAX_EDGE_LAYERS as MAX_EDGE_LAYERS
from neon_hpc.problems.unit_cell import MAX_ELEMENT_ORDER as MAX_ELEMENT_ORDER
from neon_hpc.problems.unit_cell import Layer, PeriodicCell, UnitCell

MAX_ORDERS = 40  # for an upright pillar
_ROUNDING = 1e-9  # the share by which a pillar that fills its cell may pass the period
_MAX_CELLS = 20  # that a pillar may reach over, along a lattice vector

OUTPUTS: dict[str, type] = {"jxx": complex, "jyy": complex} | {
    f"{power}_{axis}": float for power in ("transmittance", "reflectance", "absorptance") for axis in "xy"
}
# What each output is called for the same pillar turned by a right angle.
TURNED = {name: name[:-2] + name[-2:].translate(str.maketrans("xy", "yx")) for name in OUTPUTS}


@dataclass(frozen=True, kw_only=True)
class MetaAtom(PeriodicCell):
    """One pillar on a lattice, standing on z = 0 and lit from below. `PeriodicCell` has its other arguments.

    It is short for a `UnitCell` of one layer, and has the same outputs, for a time dependence exp(−iωt). |jxx|² is the
    share of the power that goes straight through. What lies `above` also fills the space between the pillars.

    Attributes:
        kind: Always "meta_atom", which names this class in a campaign file.
        height: The pillar's height, in µm.
        shape: The pillar's `Footprint`.
        material: What the pillar is made of: a `Material`, or a material's name such as "TiO2".
    """

    kind: Literal["meta_atom"] = "meta_atom"
    height: float
    shape: Footprint
    material: MaterialLike

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, "height")
        self._check_slope(self.shape.sidewall_angle, self.height, ("shape",))
        if self.orders is not None and self.is_upright:
            check_whole(self, "orders", 1, MAX_ORDERS)
        if self._is_square and is_zero(self.shape.rotation) and is_zero(self.shape.sidewall_angle):
            self._check_within_period()
        else:
            self._check_clear_of_neighbours()

    @property
    def is_upright(self) -> bool:
        """Whether the pillar is unturned, sharp, solid and vertical, in a square lattice along the axes, lit along z.

        This must hold for every member of a batch, and no gradient may be wanted for a number that could break it.
        """
        shape = self.shape
        departures = (self.angle, self.azimuth, shape.rotation, shape.corner_radius, shape.sidewall_angle)
        return shape.kind != "ring" and self._is_square and all(map(is_zero, departures))

    @property
    def side(self) -> float:
        """The period of an upright pillar's square cell in µm, however its lattice is written."""
        return self.lattice_vectors()[0][0]

    @property
    def _is_square(self) -> bool:
        if self.period is not None and not isinstance(self.period, tuple):
            return True
        (along_x, first_y), (second_x, along_y) = self.lattice_vectors()
        return is_zero(first_y) and is_zero(second_x) and is_zero(along_x - along_y) and holds(along_x > 0)

    def cell(self) -> UnitCell:
        """Give the unit cell that this is short for."""
        layer = Layer(thickness=self.height, fill=self.above, shapes=self.shape.shapes(self.material, self.above))
        return UnitCell(layers=(layer,), **{field.name: getattr(self, field.name) for field in fields(PeriodicCell)})

    def turned(self) -> Self:
        """Give an upright pillar turned by a right angle, so that its response to x is this one's to y."""
        return replace(self, shape=replace(self.shape, length=self.shape.width, width=self.shape.length))

    def _check_within_period(self) -> None:
        period = self.side
        for key in SIZES:
            size = getattr(self.shape, key)
            if size is not None and not holds(size <= period * (1 + _ROUNDING)):
                raise GeometryError(
                    f"The {key}, {shown(size)}, is more than the period, {shown(period)}.", ("shape", key)
                )

    def _check_clear_of_neighbours(self) -> None:
        first, second = (PLAIN.point(*vector) for vector in self.lattice_vectors())
        growth = abs(np.tan(np.radians(PLAIN.real(self.shape.sidewall_angle)))) * PLAIN.real(self.height) / 2
        reach = sum(abs(PLAIN.point(*sizes) + growth * (2 + 2j)) for sizes in self.shape.rectangles())
        cells = reach * np.maximum(abs(first), abs(second)) / abs((first.conj() * second).imag)
        steps = int(min(cells.max(), _MAX_CELLS))
        batch = np.broadcast(cells, PLAIN.real(self.shape.rotation), PLAIN.real(self.shape.corner_radius))
        m, n = np.indices((steps + 1, 2 * steps + 1)).reshape(2, -1, *[1] * batch.ndim)[:, steps + 1 :]  # one of ±
        if self.shape.overlaps((m * first + (n - steps) * second) * (1 + _ROUNDING), growth).any():
            where = " at its widest" if growth.any() else ""
            raise GeometryError(f"The pillar overlaps its neighbours{where}.", ("shape",))
