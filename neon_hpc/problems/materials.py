"""Materials: by index or permittivity, by name from refractiveindex.info, or from an n,k table."""

import cmath
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from neon_hpc.errors import InputError, suggestion
from neon_hpc.problems.arguments import check_arguments
from neon_hpc.problems.database_page import read_page
from neon_hpc.problems.dispersion import Dispersion
from neon_hpc.problems.nk_table import read_material

# The measurement meant by a bare name. Any other is written BOOK/PAGE or SHELF/BOOK/PAGE.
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
    """Exactly one of `index`, `epsilon` and `file`. Loss is a positive imaginary part."""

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
    """The relative permittivity at a vacuum wavelength in µm."""
    if isinstance(material, str):
        return _named_permittivity(material, wavelength)
    if material.file is not None:
        return _checked(read_material(material.file).permittivity(wavelength), material.file, wavelength)
    return complex(material.epsilon if material.epsilon is not None else (material.index or 0) ** 2)


def is_vacuum(material: MaterialLike) -> bool:
    return material.lower() in _VACUUM_NAMES if isinstance(material, str) else 1 in (material.index, material.epsilon)


def database_version(materials: Iterable[MaterialLike]) -> str | None:
    """That of refractiveindex.info, if any of the materials comes from it."""
    if not any(isinstance(material, str) and not is_vacuum(material) for material in materials):
        return None
    from refractiveindex import DATABASE_VERSION

    return str(DATABASE_VERSION)


@lru_cache(4096)
def _named_permittivity(name: str, wavelength: float) -> complex:
    if name.lower() in _VACUUM_NAMES:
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


@lru_cache(256)
def _page(name: str) -> Any:
    from refractiveindex import search

    parts = name.split("/")
    shelf, book, page = ("/".join(parts[:-2]), *parts[-2:]) if len(parts) > 1 else ("", name, DEFAULT_PAGES.get(name))
    catalogue = [entry for entry in search() if shelf in ("", entry.shelf)]
    pages = [entry for entry in catalogue if entry.book == book]
    if not pages:
        books = [*_VACUUM_NAMES, *DEFAULT_PAGES, *(entry.book for entry in catalogue if entry.shelf == "main")]
        raise InputError(f"'{name}' is neither a parameter nor a known material.{suggestion(book, books)}")
    matches = [entry for entry in pages if page in (None, entry.page)]
    if not matches or (page is None and len(matches) > 1):
        choices = [f"{book}/{entry.page}" for entry in pages]
        raise InputError(f"'{name}' does not name one measurement of {book}.{suggestion(name, choices)}")
    return matches[0]
