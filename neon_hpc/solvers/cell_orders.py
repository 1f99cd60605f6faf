"""The diffraction orders that a periodic cell's outputs show, and the outputs' names, for both methods."""

import itertools
import math
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.cell_outputs import AXES, OUTPUTS
from neon_hpc.problems.materials import permittivity
from neon_hpc.problems.metasurface import Metasurface
from neon_hpc.problems.unit_cell import PeriodicCell

if TYPE_CHECKING:
    from torch import Tensor

Numbers = TypeVar("Numbers", Array, "Tensor")

# The places along a `side` axis.
REFLECTED = 0
TRANSMITTED = 1

# A cell of more orders than this is far too large for either method.
MOST_ORDERS_SEARCHED = 10**6


def propagating_orders(lattice: Array, incident: Array, index: Array) -> tuple[Array, Array]:
    """Give the orders (m, n) that propagate for any member, with (0, 0) first, and for whom as [member, order].

    Args:
        lattice: The lattice vectors in vacuum wavelengths, as [member, vector, axis].
        incident: The incident wavevector across the cell, in units of k, as [member, axis].
        index: The larger real index of the two half-spaces, as [member].
    """
    # An order's wavevector q has q · aᵢ = incident · aᵢ + its number along aᵢ.
    reach = np.linalg.norm(lattice, axis=-1) * (index + np.linalg.norm(incident, axis=-1))[:, None]
    most = reach.max(axis=0).astype(int)
    if np.prod(2.0 * most + 1) > MOST_ORDERS_SEARCHED:
        raise InputError(f"The cell is too large: its orders reach ±{most[0]:,} and ±{most[1]:,}. Lengths are in µm.")
    numbers = np.mgrid[-most[0] : most[0] + 1, -most[1] : most[1] + 1].reshape(2, -1).T
    wavevectors = incident[:, None] + numbers @ np.linalg.inv(lattice).mT
    propagates = np.linalg.norm(wavevectors, axis=-1) <= index[:, None]
    chosen = np.flatnonzero(propagates.any(axis=0))
    chosen = chosen[np.argsort(numbers[chosen].any(axis=1), kind="stable")]
    return numbers[chosen], propagates[:, chosen]


def highest_orders_of(problem: PeriodicCell | Metasurface, cells: tuple[int, int] = (1, 1)) -> tuple[int, int]:
    """Give the highest |m| and |n| that propagate, for a problem of plain numbers whose period is so many `cells`."""
    below, above = (np.sqrt(permittivity(side, problem.wavelength)).real for side in (problem.below, problem.above))
    azimuth = math.radians(problem.azimuth)
    incident = below * math.sin(math.radians(problem.angle)) * np.array([math.cos(azimuth), math.sin(azimuth)])
    lattice = np.array(problem.lattice_vectors()) * np.array(cells)[:, None] / problem.wavelength
    numbers, _ = propagating_orders(lattice[None], incident[None], np.array([max(below, above)]))
    m, n = abs(numbers).max(axis=0).tolist()
    return m, n


def named_outputs(amplitudes: Numbers, powers: Numbers, absorbed: Numbers) -> dict[str, Numbers]:
    """Give a cell's outputs by name. Any leading axes are a batch.

    Args:
        amplitudes: Those of the orders that are shown, as [..., side, leaving, incident, m, n].
        powers: The shares of the power that leave in all orders, as [..., side, incident].
        absorbed: The shares that the layers absorb, as [..., incident, layer].
    """
    middle_m, middle_n = (length // 2 for length in amplitudes.shape[-2:])
    by_order = (amplitudes.real**2 + amplitudes.imag**2).sum(-4)
    in_all_layers = absorbed.sum(-1)
    outputs = {}
    for (side, letter), (row, leaving), (column, incident) in itertools.product(
        ((TRANSMITTED, "j"), (REFLECTED, "r")), enumerate(AXES), enumerate(AXES)
    ):
        outputs[f"{letter}{leaving}{incident}"] = amplitudes[..., side, row, column, middle_m, middle_n]
        outputs[f"{letter}{leaving}{incident}_orders"] = amplitudes[..., side, row, column, :, :]
    for column, incident in enumerate(AXES):
        outputs[f"transmittance_{incident}"] = powers[..., TRANSMITTED, column]
        outputs[f"reflectance_{incident}"] = powers[..., REFLECTED, column]
        outputs[f"absorptance_{incident}"] = in_all_layers[..., column]
        outputs[f"transmitted_orders_{incident}"] = by_order[..., TRANSMITTED, column, :, :]
        outputs[f"reflected_orders_{incident}"] = by_order[..., REFLECTED, column, :, :]
        outputs[f"layer_absorptance_{incident}"] = absorbed[..., column, :]
    return {name: outputs[name] for name in OUTPUTS}
