"""The unlike pillars of a metasurface, as a user gives them and as arrays."""

import math
import zipfile
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.text.files import once_per_version

MAX_PILLARS = 65_536
_MOST_BYTES_OF_AN_ARRAY = 8 * MAX_PILLARS + 10_000  # in double precision, with its header
_SMALLEST = 1e-4  # µm, below which the largest of all sizes is taken to be in metres
_OTHER_NAMES_OF_ROTATION = ("angle", "angles", "theta", "rotations")
_KEYS = {
    "rectangle": ("length", "width", "rotation"),
    "ellipse": ("length", "width", "rotation"),
    "circle": ("diameter",),
}
_ALL_KEYS = ("length", "width", "diameter", "rotation")

Rows = tuple[tuple[float, ...], ...]


class PillarSizes(NamedTuple):
    """Each pillar's sides in µm and its rotation in degrees, over (row, column), with the first row on top."""

    length: Array
    width: Array
    rotation: Array

    @property
    def is_present(self) -> Array:
        """Whether each place holds a pillar."""
        return np.asarray((self.length > 0) & (self.width > 0))


@dataclass(frozen=True, kw_only=True)
class Pillars:
    """Rows of pillars with vertical walls. The first row is on top, as in a picture.

    Each size is a list of rows or, if all pillars share it, one number. A size of zero leaves a place empty.

    Attributes:
        kind: "rectangle", "ellipse" or "circle". Default: "rectangle".
        file: An .npz file, as `neon-hpc design` writes one, with any of the arrays below. Default: none.
        length: The whole extent along x before any rotation, in µm. For an ellipse this is a diameter. Default: none.
        width: Likewise along y. Default: none.
        diameter: That of a circle, in µm. Default: none.
        rotation: In degrees from +x towards +y. Default: 0.
    """

    kind: Literal["rectangle", "ellipse", "circle"] = "rectangle"
    file: str | None = None
    length: float | Rows | None = None
    width: float | Rows | None = None
    diameter: float | Rows | None = None
    rotation: float | Rows | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        for key in _ALL_KEYS:
            if getattr(self, key) is not None and key not in _KEYS[self.kind]:
                takes = ", ".join(_KEYS[self.kind])
                raise InputError(f"The kind '{self.kind}' has no {key}. It takes {takes}.", (key,))

    def sizes(self) -> PillarSizes:
        """Give the checked arrays, from the file and the keys."""
        if (kind := str(self._stored.get("kind", self.kind))) != self.kind:
            raise InputError(
                f"{self._source}These pillars are of the kind '{kind[:20]}', not '{self.kind}'.", ("kind",)
            )
        given = {key: self._array_of(key) for key in _KEYS[self.kind]}
        shapes = {key: values.shape for key, values in given.items() if values.ndim}
        if len(set(shapes.values())) > 1:
            listed = ", ".join(f"{key} has {rows} × {columns}" for key, (rows, columns) in shapes.items())
            raise InputError(f"{self._source}The arrays must have the same rows and columns, but {listed}.")
        shape = next(iter(shapes.values()), (1, 1))
        if not 0 < math.prod(shape) <= MAX_PILLARS:
            raise InputError(f"{self._source}A metasurface has 1 to {MAX_PILLARS:,} pillars; got {math.prod(shape):,}.")
        if self.kind == "circle":
            given = {"length": given["diameter"], "width": given["diameter"], "rotation": np.zeros(())}
        return PillarSizes(**{key: np.broadcast_to(values, shape) for key, values in given.items()})

    def periods_in_file(self) -> Array:
        """Give the period or periods that the pillars were designed for, in µm, if their file states any."""
        return self._stored.get("period", np.zeros(0)).ravel()

    @property
    def _stored(self) -> dict[str, Array]:
        return _arrays_in(self.file) if self.file else {}

    @property
    def _source(self) -> str:
        return f"{self.file}: " if self.file else ""

    def _array_of(self, key: str) -> Array:
        stored = self._stored
        typed = getattr(self, key)
        if typed is not None and key in stored:
            raise InputError(f"{self._source}The file has '{key}' too. Give it in one place.", (key,))
        if typed is None and key not in stored and key != "rotation":
            raise InputError(f"{self._source}The kind '{self.kind}' needs '{key}'.")
        try:
            values = np.asarray(stored.get(key, 0) if typed is None else typed, float)
        except ValueError:
            raise InputError(f"The rows of {key} must be equally long.", (key,)) from None
        where = ("file",) if typed is None else (key,)
        source = self._source if typed is None else ""
        if values.ndim not in (0, 2):
            raise InputError(f"{source}{key} must have rows and columns; got the shape {values.shape}.", where)
        is_bad = np.atleast_2d(~np.isfinite(values) | ((values < 0) & (key != "rotation")))
        if is_bad.any():
            row, column = np.argwhere(is_bad)[0]
            value = np.atleast_2d(values)[row, column]
            raise GeometryError(f"{source}The {key} in row {row + 1}, column {column + 1} cannot be {value:g}.", where)
        if key != "rotation" and 0 < values.max(initial=0) < _SMALLEST:
            raise GeometryError(f"{source}The largest {key} is {values.max():g}. Sizes are in µm.", where)
        return values


def _read_arrays(path: str) -> dict[str, Array]:
    """Read those arrays of an .npz file that describe pillars."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy").lower()
                if name in _OTHER_NAMES_OF_ROTATION:
                    raise InputError(f"{path}: '{name}' would not be used. Call it 'rotation', and give it in degrees.")
                if name not in (*_ALL_KEYS, "period", "kind"):
                    continue
                if member.file_size > _MOST_BYTES_OF_AN_ARRAY:
                    raise InputError(
                        f"{path}: '{name}' is too large. A metasurface has {MAX_PILLARS:,} pillars at most."
                    )
                with archive.open(member) as file:
                    values = np.lib.format.read_array(file)
                arrays[name] = values if name == "kind" else values.astype(float, casting="same_kind")
    except (OSError, ValueError, TypeError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read as an .npz file of real numbers ({error}).", ("file",)) from None
    return arrays


_arrays_in = once_per_version(_read_arrays, size=2)
