"""The colours and names of a cell's materials in a drawing."""

import os

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.patches import Patch

from neon_hpc.arrays import Array
from neon_hpc.problems.materials import MaterialLike, permittivity
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.drawing import METAL_COLOUR

VACUUM_COLOUR = "#ffffff"
STRONG_COLOURS = ("#5b9bd5", "#6fb27c", "#9b7fc4", "#e58f9d", "#2f5f8f", "#3aa6a6")
PALE_COLOURS = ("#dbe8f5", "#e0efdc")  # for the half-spaces
METAL_COLOURS = (METAL_COLOUR, "#b87333", "#9aa0a6")
SILVERY_METALS = ("Ag", "Al")  # which take those colours from the last, so that they do not pass for gold
MAX_NAMED_IN_A_MAP = 4
MAX_NAME = 24  # characters
_LEAST_LOSS_SHOWN = 1e-4


class Palette:
    """Gives each of a cell's permittivities a colour of its own or, where there are too many, one from a scale.

    Attributes:
        legend: A patch for each material that has a colour of its own, with its name and permittivity as the label.
        scale: The colours of all others by the real part of ε, or None if there are no others.
    """

    def __init__(self, cell: UnitCell) -> None:
        self._colours: dict[complex, str] = {}
        self._on_scale: list[float] = []
        self.legend: list[Patch] = []
        in_layers = self._names_in_layers(cell)
        is_graded = sum(epsilon.real > 0 and epsilon != 1 for epsilon in in_layers) > len(STRONG_COLOURS)
        for epsilon, name in in_layers.items():
            self._add(epsilon, name, () if is_graded else STRONG_COLOURS)
        for half_space in (cell.below, cell.above):
            self._add(permittivity(half_space, cell.wavelength), _name_of(half_space), PALE_COLOURS)
        self.scale = None
        if self._on_scale:
            self.scale = ScalarMappable(Normalize(min(1, *self._on_scale), max(self._on_scale)), colormaps["bone_r"])

    def colours(self, epsilon: Array) -> Array:
        """Give red, green and blue from 0 to 1, along a new last axis."""
        colours = self.scale.to_rgba(epsilon.real)[..., :3] if self.scale else np.ones((*epsilon.shape, 3))
        for value, colour in self._colours.items():
            colours[epsilon == value] = to_rgb(colour)
        return np.asarray(colours)

    def _names_in_layers(self, cell: UnitCell) -> dict[complex, str]:
        """Give the name of each permittivity, those of shapes first. A map of many shades goes on the scale."""
        shapes = [shape for layer in cell.layers for shape in layer.shapes]
        materials = [shape.material for shape in shapes if not isinstance(shape, Pixels)]
        names: dict[complex, str] = {}
        for material in (*materials, *(layer.fill for layer in cell.layers)):
            names.setdefault(permittivity(material, cell.wavelength), _name_of(material))
        for values in (np.unique(shape.permittivities()) for shape in shapes if isinstance(shape, Pixels)):
            if len(values) > MAX_NAMED_IN_A_MAP:
                self._on_scale += [values.real.min(), values.real.max()]
            else:
                names |= {value: names.get(value, "") for value in values.tolist()}
        return names

    def _add(self, epsilon: complex, name: str, choices: tuple[str, ...]) -> None:
        if epsilon in self._colours:
            return
        if epsilon == 1:
            name = name or "vacuum"
            choices = (VACUUM_COLOUR,)
        elif epsilon.real < 0:
            choices = METAL_COLOURS[::-1] if name.startswith(SILVERY_METALS) else METAL_COLOURS
        free = [colour for colour in choices if colour not in self._colours.values()]
        if not free:
            self._on_scale.append(epsilon.real)
            return
        self._colours[epsilon] = free[0]
        label = f"{name}, ε = {_number(epsilon)}".removeprefix(", ")
        self.legend.append(Patch(facecolor=free[0], edgecolor="0.4", linewidth=0.5, label=label))


def _name_of(material: MaterialLike) -> str:
    """Give what a user calls a material, or nothing if that is its permittivity."""
    if not isinstance(material, str) and material.index is not None:
        return "" if material.index == 1 else f"n = {_number(material.index)}"
    name = material if isinstance(material, str) else os.path.basename(material.file or "")
    return name if len(name) <= MAX_NAME else f"…{name[1 - MAX_NAME :]}"


def _number(value: complex) -> str:
    return f"{value.real:.4g} + {value.imag:.2g}i" if value.imag > _LEAST_LOSS_SHOWN else f"{value.real:.4g}"
