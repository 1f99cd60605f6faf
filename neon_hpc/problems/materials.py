"""Materials: by index or permittivity, by name from refractiveindex.info, or from an n,k table."""

import cmath
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.database_page import read_page
from neon_hpc.problems.dispersion import Dispersion
from neon_hpc.problems.nk_table import read_material

# The measurement meant by a bare name. Others are written BOOK/PAGE or SHELF/BOOK/PAGE.
DEFAULT_PAGES = {
    "Ag": "Johnson",
    "Al": "Rakic",
    "Al2O3": "Malitson",
    "Au": "Johnson",
    "Cu": "Johnson",
    "GaAs": "Rakic",
    "Ge": "Nunley",
    "H2O": "Hale",
    "Si": "Franta-25C",
    "Si3N4": "Luke",
    "SiO2": "Malitson",
    "TiO2": "Siefke",
}
_VACUUM_NAMES = ("air", "vacuum")


@dataclass(frozen=True, kw_only=True)
class Material:
    """A material, by exactly one of `index`, `epsilon` and `file`.

    Time dependence is exp(−iωt), so loss is a positive imaginary part. Gain is refused.

    Wherever a material is taken, a name may stand in its place: "air" or "vacuum", or a page of refractiveindex.info as
    in "TiO2", "Au/Johnson" or "specs/SCHOTT-optical/N-BK7". `neon_hpc.problems.materials.DEFAULT_PAGES` gives the pages
    that bare names mean.

    Attributes:
        index: The refractive index n + ik, at every wavelength. Default: none.
        epsilon: The relative permittivity, at every wavelength. Default: none.
        file: The path of a text table of n and k, or of ε, under a header such as 'wavelength (nm), n, k'; or of a
            page of refractiveindex.info saved as .yml. A table is interpolated linearly, and neither is ever
            extrapolated. Default: none.
    """

    index: complex | None = None
    epsilon: complex | None = None
    file: str | None = None

    def __post_init__(self) -> None:
        check_arguments(self)
        if sum(value is not None for value in (self.index, self.epsilon, self.file)) != 1:
            raise InputError("A material needs exactly one of index, epsilon and file.")
        for key, value in (("index", self.index), ("epsilon", self.epsilon)):
            if isinstance(value, int | float | complex):
                check_passive(value, key)


def check_passive(value: complex, key: str) -> None:
    """Refuse an "index" or an "epsilon", as `key` says, that is zero, is not finite, or has gain."""
    if not cmath.isfinite(value) or value == 0:
        raise InputError(f"The {key} must be finite and not zero; got {value:g}.", (key,))
    if value.imag < 0:
        raise InputError(
            f"The {key} {value:g} would amplify light. Time dependence is exp(-iωt), so loss is a positive "
            f"imaginary part. Did you mean {value.conjugate():g}?",
            (key,),
        )
    if key == "index" and value.real < 0:
        raise InputError(f"The index {value:g} is negative. Did you mean epsilon?", (key,))


MaterialLike = Material | str
VACUUM = Material(index=1)


def permittivity(material: MaterialLike, wavelength: float) -> complex:
    """Give a material's relative permittivity, in which loss is a positive imaginary part.

    Args:
        material: A `Material`, or a material's name.
        wavelength: The wavelength in vacuum, in µm.

    Raises:
        InputError: The name or the file cannot be read, or its data do not reach this wavelength.
    """
    if isinstance(material, str):
        return _named_permittivity(material, wavelength)
    if material.file is not None:
        return _checked(read_material(material.file).permittivity(wavelength), material.file, wavelength)
    if material.epsilon is not None:
        return complex(material.epsilon)
    return complex((material.index or 0) ** 2)


def is_vacuum(material: MaterialLike) -> bool:
    """Say whether a material is written as vacuum: by name, or as a constant of 1. Files are not read."""
    if isinstance(material, str):
        return material.lower() in _VACUUM_NAMES
    return 1 in (material.index, material.epsilon)


def database_version(materials: Iterable[MaterialLike]) -> str | None:
    """Give the version of refractiveindex.info, if any of the materials comes from it."""
    if not any(isinstance(material, str) and not is_vacuum(material) for material in materials):
        return None
    from refractiveindex import DATABASE_VERSION

    return str(DATABASE_VERSION)


@lru_cache(4096)
def _named_permittivity(name: str, wavelength: float) -> complex:
    if is_vacuum(name):
        return 1 + 0j
    measurement = _measurement(name)
    advice = f" Name another page of refractiveindex.info as {_page(name).book}/PAGE."
    return _checked(measurement.permittivity(wavelength, advice), measurement.source, wavelength)


def _checked(epsilon: complex, source: str, wavelength: float) -> complex:
    try:
        check_passive(epsilon, "epsilon")
    except InputError as error:
        raise InputError(f"{source} cannot be used at {wavelength:g} µm. {error}") from None
    return epsilon


@lru_cache(256)
def _measurement(name: str) -> Dispersion:
    # One reader serves these pages and users' own. The library has no public way to a page's file.
    from refractiveindex.refractiveindex import _load_catalog

    page = _page(name)
    path = _load_catalog(page.db_path)[page.shelf, page.book, page.page].path
    return read_page(str(path), f"{page.book}/{page.page}")


class _CatalogueEntry(Protocol):
    """What the refractiveindex library says of one page. A book is a material, and a page one measurement of it."""

    shelf: str
    book: str
    page: str
    db_path: Path


@lru_cache(256)
def _page(name: str) -> _CatalogueEntry:
    """Find the one page that BOOK, BOOK/PAGE or SHELF/BOOK/PAGE names."""
    from refractiveindex import search

    page: str | None
    if "/" in name:
        *shelves, book, page = name.split("/")
    else:
        shelves = []
        book = name
        page = DEFAULT_PAGES.get(name)
    shelf = "/".join(shelves)
    catalogue = [entry for entry in search() if shelf in ("", entry.shelf)]
    pages = [entry for entry in catalogue if entry.book == book]
    if not pages:
        raise _unknown_book(name, book, catalogue)
    matches = [entry for entry in pages if page in (None, entry.page)]
    if not matches or (page is None and len(matches) > 1):
        choices = [f"{book}/{entry.page}" for entry in pages]
        raise InputError(f"'{name}' does not name one measurement of {book}.{suggestion(name, choices)}")
    return matches[0]


def _unknown_book(name: str, book: str, catalogue: list[_CatalogueEntry]) -> InputError:
    books = [*_VACUUM_NAMES, *DEFAULT_PAGES, *(entry.book for entry in catalogue if entry.shelf == "main")]
    return InputError(f"'{name}' is neither a parameter nor a known material.{suggestion(book, books)}")
