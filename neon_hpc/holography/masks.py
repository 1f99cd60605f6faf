"""A design as a file for the fab: OASIS, GDSII, or the sizes themselves."""

import math
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.fabrication import Fabrication, Lattice

if TYPE_CHECKING:
    import gdstk

SUFFIXES = (".oas", ".gds", ".npz")
CELL = "METASURFACE"
PILLAR_LAYER = 1
SURROUND_LAYER = 2
SURROUND = "opaque_surround"
LEGEND = f"pillars_on_layer_{PILLAR_LAYER}.{SURROUND}_on_layer_{SURROUND_LAYER}"  # stands in a layout's header
HEADER_BYTES = 512  # within which each format names the surround
LEAST_GDS_BYTES_A_PILLAR = 64
MICROMETRE = 1e-6
ELLIPSE_CORNERS = 48
# Light that passes an edge at a distance d reaches the picture with an amplitude of sqrt(λ × depth) / 2πd.
# At so many times sqrt(λ × depth), that is 0.3%.
SURROUND_FRESNEL_LENGTHS = 50
WIDEST_SURROUND = 10_000  # µm, which is as much as a die can hold

# Gives a draft to write, which takes the place of the path only once it is whole.
Drafting = Callable[[Path], AbstractContextManager[Path]]


def _rectangle(half_sides: Array, lattice: Lattice) -> Array:
    return _four_quadrants(np.array([half_sides]))


def _ellipse(half_sides: Array, lattice: Lattice) -> Array:
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
    return half_sides * np.stack([np.cos(angles), np.sin(angles)], 1)


def _cross(half_sides: Array, lattice: Lattice) -> Array:
    """Outline two bars. If they are thicker than one of them is long, the other may hide it."""
    assert lattice.arm is not None
    half_length, half_width = half_sides
    half_arm = lattice.arm / 2
    wider, narrower = sorted([(half_length, half_arm), (half_arm, half_width)], reverse=True)
    if wider[1] >= narrower[1]:
        return _four_quadrants(np.array([wider]))
    inner_corner = (narrower[0], wider[1])
    return _four_quadrants(np.array([wider, inner_corner, narrower]))


def _four_quadrants(corners: Array) -> Array:
    """Mirror the corners of the first quadrant, which run anticlockwise, into a whole outline."""
    return np.concatenate([corners, corners[::-1] * [-1, 1], -corners, corners[::-1] * [1, -1]])


# For each kind of footprint, the corners (x, y) around a pillar's centre, from half its length and half its width.
# A kind that is missing here is refused, and never drawn as another.
OUTLINES = {"rectangle": _rectangle, "ellipse": _ellipse, "cross": _cross}


@dataclass(frozen=True)
class MaskStyle:
    """All that a mask needs beside the pillars' sizes.

    Attributes:
        lattice: The pillars' period and footprint.
        fabrication: The range of their sizes, and the grid of their edges.
        surround: The width of the opaque frame around them, in µm.
    """

    lattice: Lattice
    fabrication: Fabrication
    surround: float

    def __post_init__(self) -> None:
        check_footprint(self.lattice)

    @classmethod
    def for_planes(
        cls, lattice: Lattice, fabrication: Fabrication, planes: Iterable[tuple[float, float]]
    ) -> "MaskStyle":
        """Choose a surround that keeps a wide beam out of the pictures at these wavelengths and depths."""
        fresnel_length = max(math.sqrt(wavelength * depth) for wavelength, depth in planes)
        width = min(SURROUND_FRESNEL_LENGTHS * fresnel_length, WIDEST_SURROUND)
        return cls(lattice, fabrication, round(math.ceil(width / lattice.period) * lattice.period, 9))


def check_footprint(lattice: Lattice) -> None:
    """Refuse pillars that a mask cannot draw."""
    if lattice.shape not in OUTLINES:
        raise InputError(
            f"A mask cannot draw pillars of the kind '{lattice.shape}', only {', '.join(OUTLINES)}. "
            "Run the campaign that made this again, so that it records the kind of its library's pillars."
        )
    if (lattice.shape == "cross") != (lattice.arm is not None):
        raise InputError("A mask needs the thickness of a cross's arms, and no other kind of pillar has one.")


def has_surround(path: Path) -> bool:
    """Say whether a mask that we wrote has its opaque surround, which each format names in its first bytes."""
    with path.open("rb") as file:
        return SURROUND.encode() in file.read(HEADER_BYTES)


def check_mask_path(path: Path) -> None:
    """Refuse a path that names no known format, or that cannot be written."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a mask's name ends in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}.")
    if path.is_dir():
        raise InputError(f"{path}: that is a folder.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: its folder is missing or read-only.")


def write_mask(path: Path, length: Array, width: Array, style: MaskStyle, drafting: Drafting) -> None:
    """Write pillars and their opaque surround, as seen from the pillars' side.

    The picture's lower left corner is the origin, and its first row is on top.

    Args:
        path: The mask's file. Its suffix chooses the format.
        length: Each pillar's side along x, over (y, x), in µm. It is snapped to the fabrication's grid.
        width: Each pillar's side along y.
        style: The lattice, the grid and the surround.
        drafting: How the file is kept from its name until it is whole, so that half a mask never reaches a fab.

    Raises:
        InputError: If the path will not do, or a size is not a number.
    """
    check_mask_path(path)
    if not (np.isfinite(length).all() and np.isfinite(width).all()):
        raise InputError("Some of the sizes are not numbers, so no mask is written.")
    length = style.fabrication.snapped(length)
    width = style.fabrication.snapped(width)
    suffix = path.suffix.lower()
    with drafting(path) as draft:
        if suffix == ".npz":
            with draft.open("wb") as file:
                period, kind = style.lattice.period, style.lattice.shape
                np.savez(file, opaque_surround=style.surround, length=length, width=width, period=period, kind=kind)
        else:
            _write_layout(draft, suffix, length, width, style)


def _write_layout(path: Path, suffix: str, length: Array, width: Array, style: MaskStyle) -> None:
    import gdstk

    library = gdstk.Library(LEGEND, unit=MICROMETRE, precision=style.fabrication.grid * MICROMETRE)
    cell = library.new_cell(CELL)
    library.set_property("legend", LEGEND)  # OASIS has no name for a library
    rows, columns = length.shape
    for corners in _frame(columns * style.lattice.period, rows * style.lattice.period, style.surround):
        cell.add(gdstk.rectangle(*corners, layer=SURROUND_LAYER))
    cell.add(*_pillars(length, width, style))
    # gdstk does not notice a full disk, so what it wrote is checked.
    if suffix == ".oas":
        library.write_oas(path, compression_level=3, validation="crc32")
        is_whole = gdstk.oas_validate(path)[0]
    else:
        library.write_gds(path)
        is_whole = path.stat().st_size > LEAST_GDS_BYTES_A_PILLAR * length.size
    if not is_whole:
        raise OSError("the mask was cut short. Is the disk full?")


def _pillars(length: Array, width: Array, style: MaskStyle) -> "list[gdstk.Polygon]":
    """Give one polygon for each size, with a list of offsets, so that Python never touches pillars one by one."""
    import gdstk

    lattice = style.lattice
    outline = OUTLINES[lattice.shape]
    rows, columns = length.shape
    half_sides = np.stack([length.ravel(), width.ravel()], 1) / 2
    length_steps, width_steps = (half_sides / style.fabrication.grid).round().astype(np.int64).T
    size_keys = length_steps * (width_steps.max() + 1) + width_steps
    order = np.argsort(size_keys, kind="stable")
    polygons = []
    for alike in np.split(order, np.flatnonzero(np.diff(size_keys[order])) + 1):
        centres = np.stack([alike % columns + 0.5, rows - 0.5 - alike // columns], 1) * lattice.period
        corners = centres[0] + outline(half_sides[alike[0]], lattice)
        polygon = gdstk.Polygon(_as_complex(corners), PILLAR_LAYER)
        if len(alike) > 1:
            polygon.repetition = gdstk.Repetition(offsets=_as_complex(centres[1:] - centres[0]))
        polygons.append(polygon)
    return polygons


def _as_complex(points: Array) -> list[complex]:
    """Give points (x, y) as x + iy, the form that gdstk reads fastest."""
    return (points @ [1, 1j]).tolist()


def _frame(right: float, top: float, width: float) -> list[tuple[complex, complex]]:
    """Give opposite corners of four rectangles that enclose the area from the origin to (right, top)."""
    return [
        (complex(-width, -width), complex(right + width, 0)),
        (complex(-width, top), complex(right + width, top + width)),
        (complex(-width, 0), complex(0, top)),
        (complex(right, 0), complex(right + width, top)),
    ]
