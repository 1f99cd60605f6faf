"""A stage of meta-atoms, swept or imported, as a library."""

from typing import Any

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError
from neon_hpc.holography.library import AXES, ELEMENTS, Library
from neon_hpc.problems.materials import Material, permittivity
from neon_hpc.store.cases import Cases
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE
from neon_hpc.text.files import Folder
from neon_hpc.text.template import Resolver, filled, placeholders_in

_SIZES = (("shape", "length"), ("shape", "width"))
_FIXED = ("period", "height", "shape")
_MEDIA = ("material", "below", "above")  # which may change with the wavelength


def read_library(group: Group, folder: Folder) -> Library:
    """Read a finished stage as a library. The relative paths of its problem start at `folder`."""
    name, recorded = group.record["stage"], group.attributes.get("problem", {})
    if not (elements := [element for element in ELEMENTS if element in group.variables]):
        raise InputError(f"'{name}' is no library: it has neither jxx nor jyy.")
    if recorded.get("kind") != "meta_atom":
        raise InputError(f"The library '{name}' has no period. Give it a problem of 'kind: meta_atom'.")
    if missing := int((group.status() != DONE).sum()):
        raise InputError(f"The library '{name}' has {missing:,} failed cases. A design needs every pillar.")
    problem = Resolver({}, group.cases.columns, folder).resolve(recorded)
    axes, places = _grid(name, problem, group.cases)
    first_at_wavelength = np.unique(places[0], return_index=True)[1]
    _check_only_sizes_vary(name, problem, group.cases, first_at_wavelength[places[0]])
    examples = [filled(problem, group.cases.one(number)) for number in first_at_wavelength.tolist()]
    period, shape = examples[0]["period"], examples[0]["shape"]
    for side in ("length", "width"):
        if axes[side][-1] > period * (1 + 1e-9):
            raise InputError(
                f"The library '{name}' has a {side} of {axes[side][-1]:g} µm, which is more than its period, "
                f"{period:g}. Such a case fails, and a design needs every pillar."
            )
    jones = {element: np.zeros([len(values) for values in axes.values()], complex) for element in elements}
    for element, values in jones.items():
        values[places] = group.arrays[element].read(np.arange(group.count))
    index_above = np.array([_index_above(example) for example in examples])
    return Library(
        period=period,
        shape=shape.get("kind", "rectangle"),
        arm=shape.get("arm"),
        index_above=None if (index_above == 1).all() else index_above,
        jones=jones,
        **axes,
    )


def _grid(name: str, problem: dict[str, Any], cases: Cases) -> tuple[dict[str, Array], tuple[Array, ...]]:
    """Give the wavelengths, lengths and widths, and each case's place among them."""
    parameters = cases.take(np.arange(len(cases)))
    settings = (problem["wavelength"], problem["shape"]["length"], problem["shape"]["width"])
    axes, places = {}, []
    for axis, setting in zip(AXES, settings, strict=True):
        values = np.broadcast_to(setting(parameters) if callable(setting) else setting, len(cases))
        axes[axis], place = np.unique(round_significant(values * 1.0), return_inverse=True)
        places.append(place)
    sizes = [len(values) for values in axes.values()]
    if len(np.unique(np.ravel_multi_index(places, sizes))) != len(cases) or len(cases) != np.prod(sizes):
        raise InputError(
            f"The library '{name}' must hold each wavelength, length and width once, on a full grid: "
            f"that makes {np.prod(sizes):,} cases, and it has {len(cases):,}. Sweep the length and the width "
            "separately, and nothing else but the wavelength."
        )
    return axes, tuple(places)


def _check_only_sizes_vary(name: str, problem: dict[str, Any], cases: Cases, same_wavelength: Array) -> None:
    """A mask gives each pillar a length and a width, and no shape, height or material of its own.

    `same_wavelength` holds, for each case, the first case that has its wavelength.
    """
    parameters = cases.take(np.arange(len(cases)))
    for path, placeholder in placeholders_in(problem):
        if path in _SIZES or path[0] not in (*_FIXED, *_MEDIA):
            continue
        for parameter in sorted(placeholder.names):
            values = parameters[parameter]
            if np.any(values != values[same_wavelength if path[0] in _MEDIA else 0]):
                setting = ".".join(map(str, path))
                raise InputError(
                    f"The pillars of the library '{name}' must have one {setting}, and it changes with '{parameter}'."
                )


def _index_above(problem: dict[str, Any]) -> complex:
    above = problem.get("above", "vacuum")
    if isinstance(above, dict):
        above = Material(**above)
    return np.sqrt(permittivity(above, float(problem["wavelength"])))
