"""A design as a file for the fab: OASIS, GDSII, or the sizes themselves."""

import os
import tempfile
from pathlib import Path

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.holography.fabrication import Fabrication, Lattice

SUFFIXES = (".oas", ".gds", ".npz")
CELL, LAYER = "METASURFACE", 1
MICROMETRE = 1e-6
ELLIPSE_CORNERS = 48


def check_mask_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a mask's name ends in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: {'that is a folder' if path.is_dir() else 'its folder is missing or read-only'}.")


def write_mask(path: str | Path, length: Array, width: Array, lattice: Lattice, fabrication: Fabrication) -> None:
    """As seen from the pillars' side. The picture's lower left corner is the origin, and its first row is on top."""
    check_mask_path(path := Path(path))
    if not (np.isfinite(length).all() and np.isfinite(width).all()):
        raise InputError("Some of the sizes are not numbers, so no mask is written.")
    length, width = fabrication.snapped(length), fabrication.snapped(width)
    # Beside its place and then renamed, so that half a mask never reaches a fab.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, f"mask{path.suffix.lower()}")
        if draft.suffix == ".npz":
            np.savez(draft, length=length, width=width, period=lattice.period)
        else:
            _write_layout(draft, length, width, lattice, fabrication.grid)
        draft.replace(path)


def _write_layout(path: Path, length: Array, width: Array, lattice: Lattice, grid: float) -> None:
    """Pillars of one size are one polygon with a list of offsets, so Python never touches them one by one."""
    import gdstk

    library = gdstk.Library(unit=MICROMETRE, precision=grid * MICROMETRE)
    cell, (rows, columns) = library.new_cell(CELL), length.shape
    halves = np.stack([length.ravel(), width.ravel()], 1) / 2
    steps = (halves / grid).round().astype(np.int64)
    kinds = steps[:, 0] * (steps[:, 1].max() + 1) + steps[:, 1]
    order = np.argsort(kinds, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        centres = np.stack([alike % columns + 0.5, rows - 0.5 - alike // columns], 1) * lattice.period
        pillar = gdstk.Polygon((centres[0] + _outline(halves[alike[0]], lattice)) @ [1, 1j], LAYER)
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
