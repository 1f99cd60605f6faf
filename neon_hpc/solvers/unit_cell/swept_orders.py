"""The diffraction orders of all the cells of a sweep, on one pair of axes."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, SolveError
from neon_hpc.problems.cell_outputs import AXES, BY_ORDER, OUTPUTS
from neon_hpc.problems.lattice import HexagonalLattice
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.solvers.base import Survey
from neon_hpc.solvers.cell_orders import MOST_ORDERS_SEARCHED
from neon_hpc.solvers.unit_cell.contents import AnyCell

_LatticeSurvey = Survey[AnyCell] | Survey[Metasurface]

ORDER_AXES = ("order_m", "order_n")
_WAVELENGTHS_TRIED = 33  # at which each half-space's index is looked up
_OTHER_AXIS = str.maketrans("xy", "yx")

# What each output is called for the cell mirrored in the diagonal x = y.
MIRRORED_NAMES = {
    name: name[:-1] + name[-1].translate(_OTHER_AXIS) if name[-2] == "_" else name.translate(_OTHER_AXIS)
    for name in OUTPUTS
}


def order_axes(survey: _LatticeSurvey, cells: tuple[int, int] = (1, 1)) -> dict[str, Array]:
    """Give axes that hold every order which propagates in any case, whose period is so many `cells` of its lattice.

    An order's wavevector q, in units of k, has q · aᵢ = incident · aᵢ + λ × its number along the lattice vector aᵢ.
    """
    wavelength = survey.values("wavelength")
    below = _highest_index(survey, "below")
    index = max(below, _highest_index(survey, "above"))
    incident = below * np.sin(np.radians(survey.values("angle"))) * np.exp(1j * np.radians(survey.values("azimuth")))
    highest = []
    for vector, count in zip(_lattice_vectors(survey), cells, strict=True):
        reach = count * (index * abs(vector) + abs((incident.conj() * vector).real)) / wavelength
        highest.append(math.floor(np.max(reach, where=np.isfinite(reach), initial=0) + 1e-9))
    if math.prod(2 * most + 1 for most in highest) > MOST_ORDERS_SEARCHED:
        raise InputError(
            f"The cell is too large: its orders reach ±{highest[0]:,} and ±{highest[1]:,}. "
            "Are all lengths in µm or typed with a unit?",
            ("lattice" if survey.examples[0].period is None else "period",),
        )
    return {name: np.arange(-most, most + 1) for name, most in zip(ORDER_AXES, highest, strict=True)}


def _highest_index(survey: _LatticeSurvey, side: str) -> float:
    """Give the largest real index of a half-space, for any of the examples' materials at any wavelength."""
    swept = np.unique(survey.values("wavelength"))
    wavelengths = set(swept[np.linspace(0, len(swept) - 1, _WAVELENGTHS_TRIED).astype(int)].tolist())
    wavelengths |= {example.wavelength for example in survey.examples}
    permittivities = [0j]
    for material in {getattr(example, side) for example in survey.examples}:
        for wavelength in wavelengths:
            with suppress(InputError):  # a table of cases may use a material only where it is known
                permittivities.append(permittivity(material, wavelength))
    return float(np.sqrt(permittivities).real.max())


def _lattice_vectors(survey: _LatticeSurvey) -> list[Array]:
    """Give the two vectors over all cases, as x + iy. Those of a case that span no cell are left for it to refuse."""
    example = survey.examples[0]
    if isinstance(example.lattice, HexagonalLattice):
        spacing = survey.values(("lattice", "hexagonal"))
        return [spacing * complex(x, y) / example.lattice.hexagonal for x, y in example.lattice_vectors()]
    if example.lattice:
        return [survey.values(("lattice", row, 0)) + 1j * survey.values(("lattice", row, 1)) for row in (0, 1)]
    if isinstance(example.period, tuple):
        return [survey.values(("period", 0)), 1j * survey.values(("period", 1))]
    return [survey.values("period"), 1j * survey.values("period")]


def on_order_axes(solution: Mapping[str, Array], axes: Mapping[str, Array]) -> dict[str, Array]:
    """Give one case's outputs by order on a sweep's `order_axes`."""
    rows, columns = (len(axes[name]) for name in ORDER_AXES)
    return {name: centred(solution[name], (rows, columns)) for name in BY_ORDER}


def centred(by_order: Array, shape: tuple[int, int]) -> Array:
    """Give one case's output by order on longer axes, whose further orders do not propagate."""
    if by_order.shape == shape:
        return by_order
    rows, columns = by_order.shape
    if rows > shape[0] or columns > shape[1]:
        raise SolveError("More diffraction orders propagate than the stage has room for. Sweep this case by itself.")
    padded = np.zeros(shape, by_order.dtype)
    first_row = (shape[0] - rows) // 2
    first_column = (shape[1] - columns) // 2
    padded[first_row : first_row + rows, first_column : first_column + columns] = by_order
    return padded


def mirrored_orders(renamed: Mapping[str, Array]) -> dict[str, Array]:
    """Give the outputs by order, as [case, m, n], of cells at normal incidence once they are mirrored in x = y.

    `renamed` holds the outputs of the unmirrored cells under their `MIRRORED_NAMES`, which exchange x and y.

    Order (m, n) becomes (n, m). In order (0, 0), x and y are the axes, and are indeed exchanged. In any other order
    they are p and s about that order's own azimuth. A mirror keeps p, and reverses s, since it changes handedness.
    """
    mirrored = {name: renamed[name].swapaxes(1, 2) for name in BY_ORDER if name in renamed}
    for side in "jr":
        for incident in AXES:
            p_name, s_name = (f"{side}{leaving}{incident}_orders" for leaving in AXES)
            if p_name not in mirrored:
                continue
            as_axes = (mirrored[p_name], mirrored[s_name])
            is_zeroth = np.zeros(as_axes[0].shape[1:], bool)
            is_zeroth.flat[is_zeroth.size // 2] = True
            mirrored[p_name] = np.where(is_zeroth, as_axes[0], as_axes[1])
            mirrored[s_name] = np.where(
                is_zeroth, as_axes[1], 0 - as_axes[0]
            )  # a minus alone would give a zero the phase −π
    return mirrored
