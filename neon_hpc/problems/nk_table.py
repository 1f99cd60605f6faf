"""Tables of refractive index against wavelength."""

from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.files import once_per_version
from neon_hpc.problems.tables import Table, TextFile

_WAVELENGTH = ("wavelength", "wl", "lambda", "λ", "lda0", "wavelength_nm", "wavelength_um", "wl_nm", "wl_um")
_N = ("n", "index", "refractive index", "n_real")
_K = ("k", "κ", "kappa", "extinction", "extinction coefficient", "n_imag")


@dataclass(frozen=True)
class Curve:
    path: str
    wavelengths: Array
    values: Array

    def at(self, wavelength: float) -> float:
        low, high = self.wavelengths[[0, -1]]
        if not low * (1 - 1e-9) <= wavelength <= high * (1 + 1e-9):
            hint = (
                " If it is in other units, say so in its header: 'wavelength (nm)'." if low > 50 or high < 0.01 else ""
            )
            raise InputError(f"{self.path} covers {low:g} to {high:g} µm, not {wavelength:g} µm.{hint}")
        return float(np.interp(wavelength, self.wavelengths, self.values))


def index_from_table(path: str, wavelength: float) -> complex:
    """n + ik, each interpolated linearly."""
    n, k = _curves(path)
    return complex(n.at(wavelength), k.at(wavelength) if k else 0.0)


def _column(table: Table, names: tuple[str, ...]) -> int | None:
    return next((column for name in names if (column := table.find(name)) is not None), None)


def _curve(table: Table, column: int) -> Curve:
    at = _column(table, _WAVELENGTH)
    at = table.require("wavelength") if at is None else at
    wavelengths, values = table.numbers(at), table.numbers(column)
    if table.headings[at].name.lower().endswith("nm") and not table.has_unit(at):
        wavelengths = wavelengths / 1000
    for index, numbers in ((at, wavelengths), (column, values)):
        if len(bad := np.flatnonzero((numbers.real < 0) | (numbers.imag != 0))):
            raise table.error(bad[0], index, "expected a real number, zero or above. Loss is a positive k.")
    order = np.argsort(wavelengths, kind="stable")
    if len(clash := np.flatnonzero((np.diff(wavelengths[order]) == 0) & (np.diff(values[order]) != 0))):
        raise table.error(order[clash[0] + 1], column, "this wavelength has another value on an earlier line.")
    return Curve(table.path, wavelengths[order], values[order])


@once_per_version
def _curves(path: str) -> tuple[Curve, Curve | None]:
    file = TextFile(path)
    second = None
    if header := file.find_header(_WAVELENGTH + _N + _K):
        # refractiveindex.info exports n and k as two tables, one under the other.
        lines = enumerate(file.lines[header[0] + 1 :], header[0] + 1)
        second = next((i for i, line in lines if line.lstrip(' "')[:1].isalpha() and file.header_at(i, _K)), None)
        table = file.table_under(*header, stop=second)
    else:
        table = file.table_without_header(("wavelength", "n", "k"))
    k_table = file.table_under(second, table.separator) if second else table
    n, k = _column(table, _N), _column(k_table, _K)
    if k is None and sum(bool(heading.text) for heading in table.headings) > 2:
        k = table.require("k")  # a third column under another name may be the loss
    return _curve(table, table.require("n") if n is None else n), None if k is None else _curve(k_table, k)
