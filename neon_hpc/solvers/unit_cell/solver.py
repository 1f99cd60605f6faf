"""A cell's outputs and its near field, from a solve of the whole cell or those of an upright pillar's quarter."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from neon_hpc.arrays import Array, Values
from neon_hpc.solvers.cell_orders import named_outputs
from neon_hpc.solvers.guarantees import check_power
from neon_hpc.solvers.linear import Ranks
from neon_hpc.solvers.named_outputs import NamedOutputs
from neon_hpc.solvers.unit_cell.meshing import mesh_of
from neon_hpc.solvers.unit_cell.ports import Waves, waves_shown
from neon_hpc.solvers.unit_cell.resolution import Cell
from neon_hpc.solvers.unit_cell.response import ElementResponse


def _response_of(cell: Cell, ranks: Ranks, most_unknowns: float) -> ElementResponse:
    """Solve on the first rank's mesh. Unlike processors round differently, and might make different ones."""
    return ElementResponse(cell, ranks.of_first(mesh_of(cell) if ranks.is_first else None), ranks, most_unknowns)


class _MirroredResponse:
    """What a `ElementResponse` gives for a whole cell, from an upright pillar's quarter.

    Light along y meets what light along x meets in the turned pillar, so a pillar that turning leaves as it is takes
    one solve, and any other two. Light at any azimuth is a sum of the two.
    """

    def __init__(self, cell: Cell, ranks: Ranks, most_unknowns: float) -> None:
        assert cell.upright
        turned = cell.upright.turned()
        self._along_x = _response_of(replace(cell, problem=cell.upright), ranks, most_unknowns)
        self.unknowns = self._along_x.unknowns
        self._turned = self._along_x
        if turned != cell.upright:
            turned_cell = replace(cell, problem=turned, upright=turned, layers=turned.cell().layers)
            self._turned = _response_of(turned_cell, ranks, most_unknowns)
        azimuth = math.radians(cell.problem.azimuth)
        self._mixing = np.array([[math.cos(azimuth), -math.sin(azimuth)], [math.sin(azimuth), math.cos(azimuth)]])

    def gather(self) -> None:
        self._along_x.gather()
        self._turned.gather()

    def at_faces(self, wavevectors: Array, kz: Array) -> Array:
        along_x = self._along_x.at_faces(wavevectors, kz)
        along_y = self._turned.at_faces(1j * wavevectors.conj(), kz)[:, :, ::-1]
        return np.asarray(np.concatenate([along_x, along_y], axis=-1) @ self._mixing)

    def powers(self) -> tuple[Array, Array]:
        # The two fields differ in their symmetry, so their powers add.
        both = zip(self._along_x.powers(), self._turned.powers(), strict=True)
        through_ports, absorbed = (np.hstack(pair) @ self._mixing**2 for pair in both)
        return through_ports, absorbed

    def field(self, x: Array, y: Array, z: Array) -> Array | None:
        along_x = self._along_x.field(x, y, z)
        turned = self._turned.field(y, x, z)
        if along_x is None or turned is None:
            return None
        return np.tensordot(self._mixing.T, [along_x[0], turned[0, [1, 0, 2]].swapaxes(2, 3)], axes=1)


class CellSolution(NamedOutputs):
    """A cell's outputs by name, as in `solution["jxx"]`, and its near field."""

    def __init__(self, cell: Cell, ranks: Ranks, most_unknowns: float = math.inf) -> None:
        self._cell = cell
        self._waves, orders_shape = waves_shown(cell)
        self._response = (_MirroredResponse if cell.upright else _response_of)(cell, ranks, most_unknowns)
        self.unknowns = self._response.unknowns
        self.outputs = ranks.of_first(self._outputs(self._waves, orders_shape))

    def _outputs(self, waves: Waves, orders_shape: tuple[int, ...]) -> Values:
        """Give the outputs, and check their balance of power."""
        cell = self._cell
        leaving = waves.directions @ self._response.at_faces(waves.wavevectors, waves.kz)
        incoming = waves.admittances[0, waves.straight]
        (reflected, transmitted), absorbed = self._response.powers()
        transmitted = transmitted + absorbed[-1]
        in_layers = absorbed[1:-1]
        supplied = np.ones(2)
        if cell.below.imag:
            # What the substrate absorbs of the returning light counts as reflected. There, the incident and the
            # reflected wave interfere, so their powers do not add.
            supplied += 2 * incoming.imag * leaving[0, waves.straight].diagonal().imag / incoming.real
            reflected = supplied - transmitted - in_layers.sum(axis=0)
        for powers in zip(supplied, transmitted, reflected, in_layers.sum(axis=0), strict=True):
            check_power(*powers)

        amplitudes = leaving * np.sqrt(waves.admittances.real[..., None].clip(0) / incoming.real)
        amplitudes *= self._shifts_to_reference_planes(waves)[..., None, None]
        amplitudes = np.moveaxis(amplitudes, 1, -1).reshape(2, 2, 2, *orders_shape)
        outputs = named_outputs(amplitudes, np.array([reflected, transmitted]), in_layers.T)
        return {name: values if values.ndim else values.item() for name, values in outputs.items()}

    def _shifts_to_reference_planes(self, waves: Waves) -> Array:
        """Give the factors, as [side, order], that refer the amplitudes to the reference planes."""
        height = self._cell.faces()[-2]
        lower, upper = self._cell.problem.reference_planes or (0, height)
        kz = waves.kz * (waves.kz.real > 0)  # an evanescent order has no amplitude, and must not overflow
        phases = -lower * kz[0, waves.straight] + np.array([[-lower], [upper - height]]) * kz
        return np.asarray(np.exp(1j * self._cell.k * phases))

    def gather(self) -> None:
        """Give every rank the whole field, so that each may call `field` by itself. All must make this call."""
        self._response.gather()

    def field(self, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Array:
        """Give the electric field on a grid, for incident light that has |E| = 1 at the origin.

        Args:
            x: A place or a list of places in µm, from the cell's origin. They may lie in any period.
            y: The same along y.
            z: A height or a list of heights in µm, from the structure's lowest face.

        Returns:
            E as [incident polarisation, component, z, y, x]. It is NaN beyond the ports, which lie a fifth of a period
            under and over the structure. The period is here the root of the cell's area.
        """
        field = self.raster(*(np.atleast_1d(np.asarray(along, float)) for along in (x, y, z)))
        assert field is not None, "Until the field is gathered, only the first rank can have it."
        return field

    def raster(self, x: Array, y: Array, z: Array) -> Array | None:
        """Give the first rank what `field` gives, and the others None. All must make this call."""
        field = self._response.field(x, y, z)
        if field is not None:
            # Beside its tangential E of 1, light along x has an Ez.
            tangent = abs(self._cell.incident_wavevector / self._cell.k / self._waves.kz[0, self._waves.straight])
            field[0] /= math.hypot(1, tangent)
        return field
