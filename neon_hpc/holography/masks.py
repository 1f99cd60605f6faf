"""A design as a file for the fab: OASIS, GDSII, or the sizes themselves."""

import math
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.fabrication import Fabrication, Lattice

SUFFIXES = (".oas", ".gds", ".npz")
FOOTPRINTS = ("rectangle", "ellipse", "cross")
CELL = "METASURFACE"
PILLAR_LAYER = 1
SURROUND_LAYER = 2
SURROUND = "opaque_surround"
LEGEND = f"pillars_on_layer_{PILLAR_LAYER}.{SURROUND}_on_layer_{SURROUND_LAYER}"  # stands in a layout's header
MICROMETRE = 1e-6
ELLIPSE_CORNERS = 48
# Light that passes an edge at a distance d reaches the picture with an amplitude of sqrt(λ × depth) / 2πd.
# At so many times sqrt(λ × depth), that is 0.3%.
SURROUND_FRESNEL_LENGTHS = 50
WIDEST_SURROUND = 10_000  # µm, which is as much as a die can hold


@dataclass(frozen=True)
class MaskStyle:
    """All that a mask needs beside the pillars' sizes. `surround` is the width of the opaque frame, in µm."""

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
    if lattice.shape not in FOOTPRINTS:
        raise InputError(
            f"A mask cannot draw pillars of the kind '{lattice.shape}', only {', '.join(FOOTPRINTS)}. "
            "Run the campaign that made this again, so that it records the kind of its library's pillars."
        )


def has_surround(path: Path) -> bool:
    """Say whether a mask that we wrote has its opaque surround, which each format names in its first bytes."""
    with path.open("rb") as file:
        return SURROUND.encode() in file.read(512)


def check_mask_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a mask's name ends in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: {'that is a folder' if path.is_dir() else 'its folder is missing or read-only'}.")


def write_mask(path: str | Path, length: Array, width: Array, style: MaskStyle) -> None:
    """As seen from the pillars' side. The picture's lower left corner is the origin, and its first row is on top."""
    check_mask_path(path := Path(path))
    if not (np.isfinite(length).all() and np.isfinite(width).all()):
        raise InputError("Some of the sizes are not numbers, so no mask is written.")
    length, width = style.fabrication.snapped(length), style.fabrication.snapped(width)
    # Beside its place and then renamed, so that half a mask never reaches a fab.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, f"mask{path.suffix.lower()}")
        if draft.suffix == ".npz":
            np.savez(draft, opaque_surround=style.surround, length=length, width=width, period=style.lattice.period)
        else:
            _write_layout(draft, length, width, style)
        draft.replace(path)


def _write_layout(path: Path, length: Array, width: Array, style: MaskStyle) -> None:
    """Pillars of one size are one polygon with a list of offsets, so Python never touches them one by one."""
    import gdstk

    lattice, grid = style.lattice, style.fabrication.grid
    library = gdstk.Library(LEGEND, unit=MICROMETRE, precision=grid * MICROMETRE)
    cell, (rows, columns) = library.new_cell(CELL), length.shape
    library.set_property("legend", LEGEND)  # OASIS has no name for a library
    for corners in _frame(columns * lattice.period, rows * lattice.period, style.surround):
        cell.add(gdstk.rectangle(*corners, layer=SURROUND_LAYER))
    halves = np.stack([length.ravel(), width.ravel()], 1) / 2
    steps = (halves / grid).round().astype(np.int64)
    kinds = steps[:, 0] * (steps[:, 1].max() + 1) + steps[:, 1]
    order = np.argsort(kinds, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        centres = np.stack([alike % columns + 0.5, rows - 0.5 - alike // columns], 1) * lattice.period
        pillar = gdstk.Polygon((centres[0] + _outline(halves[alike[0]], lattice)) @ [1, 1j], PILLAR_LAYER)
        if len(alike) > 1:
            pillar.repetition = gdstk.Repetition(offsets=((centres[1:] - centres[0]) @ [1, 1j]).tolist())
        cell.add(pillar)
    if path.suffix == ".oas":
        library.write_oas(path, compression_level=3, validation="crc32")
    else:
        library.write_gds(path)
    # gdstk does not notice a full disk.
    is_whole = gdstk.oas_validate(path)[0] if path.suffix == ".oas" else path.stat().st_size > 64 * length.size
    if not is_whole:
        raise OSError("the mask was cut short. Is the disk full?")


def _frame(right: float, top: float, width: float) -> list[tuple[complex, complex]]:
    """Give opposite corners of four rectangles that enclose the area from the origin to (right, top)."""
    return [
        (complex(-width, -width), complex(right + width, 0)),
        (complex(-width, top), complex(right + width, top + width)),
        (complex(-width, 0), complex(0, top)),
        (complex(right, 0), complex(right + width, top)),
    ]


def _outline(half: Array, lattice: Lattice) -> Array:
    if lattice.shape == "ellipse":
        angles = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
        return half * np.stack([np.cos(angles), np.sin(angles)], 1)
    corners = np.array([half])
    if lattice.arm is not None:
        (x, y), arm = half, lattice.arm / 2
        wide, high = sorted([(x, arm), (arm, y)], reverse=True)
        corners = np.array([wide] if wide[1] >= high[1] else [wide, (high[0], wide[1]), high])
    return np.concatenate([corners, corners[::-1] * [-1, 1], -corners, corners[::-1] * [1, -1]])
