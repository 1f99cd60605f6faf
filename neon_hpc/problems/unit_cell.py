"""Any periodic cell: layers of shapes on a lattice, lit from below at any angle.

::

                     above
    z = height  ┌───┬─────┬───┐
                │   │     │   │   layers[1]
                ├─┬─┴───┬─┴───┤
                │ │     │     │   layers[0]        ↑ z
    z = 0       └─┴─────┴─────┘                    └→ x
                    ↗ below
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from neon_hpc.errors import GeometryError, InputError, KeyPath
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.checks import check_incidence, check_positive, check_span, check_whole, holds, is_zero, shown
from neon_hpc.problems.lattice import HexagonalLattice, LatticeVectors, lattice_vectors
from neon_hpc.problems.loops import PLAIN
from neon_hpc.problems.materials import VACUUM, MaterialLike
from neon_hpc.problems.shapes import Pixels, Point, Shape, Span

MAX_ORDERS = 200
MAX_ELEMENT_ORDER = 8
MAX_EDGE_LAYERS = 4
MAX_LAYERS = 1000


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One layer of a unit cell. Its shapes reach from its bottom to its top.

    Attributes:
        thickness: In µm, zero or more.
        fill: What lies between the shapes: a `Material`, or a material's name such as "SiO2". Default: vacuum.
        shapes: A later one covers an earlier one, and they wrap around the cell. Default: none.
    """

    thickness: float
    fill: MaterialLike = VACUUM
    shapes: tuple[Shape, ...] = ()

    def __post_init__(self) -> None:
        check_arguments(self)
        if not holds(self.thickness >= 0):
            raise GeometryError(f"thickness must not be negative; got {shown(self.thickness)}.", ("thickness",))


@dataclass(frozen=True, kw_only=True)
class PeriodicCell:
    """What a `UnitCell` and a `MetaAtom` share: the lattice, the light, the half-spaces, and how finely to solve.

    The answer is refined until its `error_estimate` is within `tolerance`, and the solve fails if it does not get
    there. With `orders` (or `order`, for fem) and no tolerance, it is solved once, just as asked, and has no estimate.

    Attributes:
        method: "rcwa" for the modal method, or "fem" for finite elements. Default: "rcwa".
        wavelength: The wavelength in vacuum, in µm.
        period: Of a rectangular lattice, in µm: one number, or those along x and y. Default: none.
        lattice: In place of `period`, two vectors in µm or a `HexagonalLattice`. Default: none.
        angle: The direction of the light in the medium below, in degrees from +z, between −90 and 90. Default: 0.
        azimuth: The direction of the plane of incidence, in degrees from +x towards +y. Default: 0.
        below: What fills z < 0: a `Material`, or a material's name such as "SiO2". Light comes through it, so it cannot
            be a metal. Default: vacuum.
        above: What lies over the structure, likewise. Default: vacuum.
        reference_planes: The lower and upper z, in µm, to which phases are referred. Default: the structure's faces.
        orders: For rcwa, the number of functions from the cell's centre to its wall. Default: as the tolerance needs.
        order: For fem, the order of the elements, from 1 to 8. Default: 3 or more, as the tolerance needs.
        edge_layers: For fem, the layers of small elements along edges, from 0 to 4. Default: as the tolerance needs.
            With `order` and no tolerance it is 2 for a patterned metal, 1 for an upright pillar with an ε above 8, and
            otherwise 0.
        tolerance: The aim for `error_estimate`, the largest absolute error of the outputs. Default: 0.01.
        solver: For fem, the linear solver: "auto", "scipy" or "mumps". Default: "auto".
    """

    method: Literal["rcwa", "fem"] = "rcwa"
    wavelength: float
    period: float | Point | None = None
    lattice: LatticeVectors | HexagonalLattice | None = None
    angle: float = 0.0
    azimuth: float = 0.0
    below: MaterialLike = VACUUM
    above: MaterialLike = VACUUM
    reference_planes: Span | None = None
    orders: int | None = None
    order: int | None = None
    edge_layers: int | None = None
    tolerance: float | None = None
    solver: Literal["auto", "scipy", "mumps"] = "auto"

    def __post_init__(self) -> None:
        check_arguments(self)
        check_positive(self, "wavelength", "tolerance")
        check_whole(self, "orders", 1, MAX_ORDERS)
        check_whole(self, "order", 1, MAX_ELEMENT_ORDER)
        check_whole(self, "edge_layers", 0, MAX_EDGE_LAYERS)
        check_span(self.reference_planes, "reference_planes")
        self.lattice_vectors()
        check_incidence(self.angle)

    def lattice_vectors(self) -> LatticeVectors:
        """Give the lattice's two vectors in µm, however it is written."""
        return lattice_vectors(self.period, self.lattice)

    def _check_slope(self, sidewall_angle: float, height: float, shape_path: KeyPath) -> None:
        """Refuse a flat wall that runs across the whole cell. Most likely its angle was counted from the substrate."""
        if is_zero(sidewall_angle):
            return
        angle = abs(PLAIN.real(sidewall_angle))
        run = np.tan(np.radians(angle)) * PLAIN.real(height)
        first, second = (abs(PLAIN.point(*vector)) for vector in self.lattice_vectors())
        if ((angle > 45) & (run > np.maximum(first, second))).any():
            raise GeometryError(
                f"A wall at {shown(sidewall_angle)} degrees runs across the whole cell. sidewall_angle counts from the "
                "vertical, so a wall at 87 degrees to the substrate has 3.",
                (*shape_path, "sidewall_angle"),
            )


@dataclass(frozen=True, kw_only=True)
class UnitCell(PeriodicCell):
    """Layers of shapes on a lattice, standing on z = 0 and lit from below. `PeriodicCell` has its other arguments.

    A solve gives the Jones matrices `jxx` to `jyy` and `rxx` to `ryy`, the powers and amplitudes of the diffraction
    orders, and what each layer absorbs. `neon_hpc.problems.cell_outputs` names them all.

    Attributes:
        kind: Always "unit_cell", which names this class in a campaign file.
        layers: Each a `Layer`, from the lowest up, at most 1,000. Default: none, which leaves one interface.
    """

    kind: Literal["unit_cell"] = "unit_cell"
    layers: tuple[Layer, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.layers) > MAX_LAYERS:
            raise InputError(f"A cell may have {MAX_LAYERS:,} layers; got {len(self.layers):,}.", ("layers",))
        for layer_place, layer in enumerate(self.layers):
            for place, shape in enumerate(layer.shapes):
                if not isinstance(shape, Pixels):
                    self._check_slope(shape.sidewall_angle, layer.thickness, ("layers", layer_place, "shapes", place))
