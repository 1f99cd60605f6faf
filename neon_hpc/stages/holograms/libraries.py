"""A stage of meta-atoms, swept or imported, as a library."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError
from neon_hpc.holography.library import AXES, ELEMENTS, Library
from neon_hpc.problems.departures import departure_from_upright
from neon_hpc.problems.materials import Material, permittivity
from neon_hpc.problems.meta_atom import Footprint
from neon_hpc.stages.problem_files import files_of_other_store
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE
from neon_hpc.text.files import Folder
from neon_hpc.text.placeholders import filled, placeholders_in
from neon_hpc.text.resolver import Resolver

_SIZES = (("shape", "length"), ("shape", "width"))
_FIXED = ("period", "height", "shape")
_MEDIA = ("material", "below", "above")  # which may change with the wavelength
_UPRIGHT_ONLY = (
    "A design takes only unturned, sharp and solid pillars with vertical walls, in a square lattice, lit along z."
)


def read_library(group: Group, folder: Folder, *, is_elsewhere: bool = False) -> Library:
    """Read a finished stage as a library.

    Args:
        group: A sweep or a table of one meta-atom, over a full grid of wavelengths, lengths and widths.
        folder: Where the relative paths of its problem start.
        is_elsewhere: Whether it lies in another campaign's store, whose copies of the materials' files are then read.

    Raises:
        InputError: If the stage is anything else, or lacks a pillar.
    """
    name = group.record["stage"]
    _check_holds_pillars(name, group)
    copies = _files_solved_with(group, folder) if is_elsewhere else None
    if copies:
        folder = replace(folder, copies=copies)
    problem = Resolver({}, group.cases.columns, folder).resolve(_problem_of(group))
    axes, places = _grid(name, problem, group.cases)
    wavelength_places = places[0]
    _, first_at_wavelength = np.unique(wavelength_places, return_index=True)
    _check_only_sizes_vary(name, problem, group.cases, first_at_wavelength[wavelength_places])

    examples = [filled(problem, group.cases.one(number)) for number in first_at_wavelength.tolist()]
    period = examples[0]["period"]
    footprint = examples[0]["shape"]
    _check_pillars_fit(name, axes, period)
    index_above = _indices(examples, "above")
    library = Library(
        period=period,
        shape=footprint.get("kind", Footprint.kind),
        arm=footprint.get("arm"),
        index_above=None if (index_above == 1).all() else index_above,
        jones=_jones_on_grid(group, axes, places),
        wavelength=axes["wavelength"],
        length=axes["length"],
        width=axes["width"],
    )
    return library if is_elsewhere and copies is None else _with_materials(library, examples)


def _files_solved_with(group: Group, folder: Folder) -> dict[str, str] | None:
    """Find the files of another store's library, or give None if one is lost. That of the medium above is a must."""
    try:
        return files_of_other_store(group, folder)
    except InputError:
        above = group.attributes.get("problem", {}).get("above")
        if isinstance(above, dict) and "file" in above:
            raise
        return None


def _with_materials(library: Library, examples: list[dict[str, Any]]) -> Library:
    """Add what the pillars are made of, unless the problem does not say, or names a file that is lost."""
    if "material" not in examples[0]:
        return library
    try:
        inside, below = (_indices(examples, key) for key in ("material", "below"))
    except InputError:
        return library
    return replace(library, height=float(examples[0]["height"]), index_inside=inside, index_below=below)


def _problem_of(group: Group) -> Mapping[str, Any]:
    """Give a library's problem as it was typed. A table that names none holds rectangles, if it has their period."""
    if "problem" not in group.attributes and group.cases.columns.keys() >= {"period", *AXES}:
        footprint = {"length": "length", "width": "width"}
        return {"kind": "meta_atom", "wavelength": "wavelength", "period": "period", "shape": footprint}
    return dict(group.attributes.get("problem", {}))


def _check_holds_pillars(name: str, group: Group) -> None:
    if not any(element in group.variables for element in ELEMENTS):
        raise InputError(f"'{name}' is no library: it has neither jxx nor jyy.")
    problem = _problem_of(group)
    if problem.get("kind") == "unit_cell":
        raise InputError(
            f"The library '{name}' holds unit cells. {_UPRIGHT_ONLY} Give it a problem of 'kind: meta_atom'."
        )
    if problem.get("kind") != "meta_atom":
        raise InputError(
            f"The library '{name}' has no period. Give it a problem of 'kind: meta_atom', or the parameters "
            "period, wavelength, length and width."
        )
    if departure := departure_from_upright(problem):
        raise InputError(f"The pillar of the library '{name}' {departure}. {_UPRIGHT_ONLY}")
    if "diameter" in problem["shape"]:
        raise InputError(
            f"The pillar of the library '{name}' is a circle. A design needs an ellipse's length and width."
        )
    if missing := int((group.status() != DONE).sum()):
        raise InputError(f"The library '{name}' has {missing:,} failed cases. A design needs every pillar.")


def _check_pillars_fit(name: str, axes: dict[str, Array], period: float) -> None:
    for side in ("length", "width"):
        if axes[side][-1] > period * (1 + 1e-9):
            raise InputError(
                f"The library '{name}' has a {side} of {axes[side][-1]:g} µm, which is more than its period, "
                f"{period:g}. Such a case fails, and a design needs every pillar."
            )


def _jones_on_grid(group: Group, axes: dict[str, Array], places: tuple[Array, ...]) -> dict[str, Array]:
    """Give each Jones element that the group has, over (wavelength, length, width)."""
    jones = {}
    for element in ELEMENTS:
        if element in group.variables:
            jones[element] = np.zeros([len(values) for values in axes.values()], complex)
            jones[element][places] = group.arrays[element].read(np.arange(group.count))
    return jones


def _grid(name: str, problem: Mapping[str, Any], cases: Cases) -> tuple[dict[str, Array], tuple[Array, ...]]:
    """Give the wavelengths, lengths and widths, and each case's place among them."""
    parameters = cases.take(np.arange(len(cases)))
    settings = (problem["wavelength"], problem["shape"]["length"], problem["shape"]["width"])
    axes = {}
    places = []
    for axis, setting in zip(AXES, settings, strict=True):
        values = np.broadcast_to(setting(parameters) if callable(setting) else setting, len(cases))
        axes[axis], place = np.unique(round_significant(values * 1.0), return_inverse=True)
        places.append(place)
    sizes = [len(values) for values in axes.values()]
    distinct_pillars = len(np.unique(np.ravel_multi_index(places, sizes)))
    if not distinct_pillars == len(cases) == np.prod(sizes):
        raise InputError(
            f"The library '{name}' must hold each wavelength, length and width once, on a full grid: "
            f"that makes {np.prod(sizes):,} cases, and it has {len(cases):,}. Sweep the length and the width "
            "separately, and nothing else but the wavelength."
        )
    return axes, tuple(places)


def _check_only_sizes_vary(name: str, problem: object, cases: Cases, same_wavelength: Array) -> None:
    """Refuse pillars that differ in shape, height or material, as a mask gives each only a length and a width.

    `same_wavelength` holds, for each case, the first case that has its wavelength.
    """
    parameters = cases.take(np.arange(len(cases)))
    for path, placeholder in placeholders_in(problem):
        if path in _SIZES or path[0] not in (*_FIXED, *_MEDIA):
            continue
        must_match = same_wavelength if path[0] in _MEDIA else 0
        for parameter in sorted(placeholder.names):
            values = parameters[parameter]
            if np.any(values != values[must_match]):
                setting = ".".join(map(str, path))
                raise InputError(
                    f"The pillars of the library '{name}' must have one {setting}, and it changes with '{parameter}'."
                )


def _indices(examples: list[dict[str, Any]], key: str) -> Array:
    """Give the complex index of one of the media, in a case of each wavelength."""
    indices = []
    for problem in examples:
        medium = problem.get(key, "vacuum")
        medium = Material(**medium) if isinstance(medium, dict) else medium
        indices.append(np.sqrt(complex(permittivity(medium, float(problem["wavelength"])))))
    return np.array(indices)
