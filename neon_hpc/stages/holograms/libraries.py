"""A stage of meta-atoms, swept or imported, as a library."""

import numpy as np

from neon_hpc.arrays import round_significant
from neon_hpc.errors import InputError
from neon_hpc.holography.library import AXES, ELEMENTS, Library
from neon_hpc.problems.expressions import Expression
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE


def read_library(group: Group) -> Library:
    name, problem = group.record["stage"], group.attributes.get("problem", {})
    if not (elements := [element for element in ELEMENTS if element in group.variables]):
        raise InputError(f"'{name}' is no library: it has neither jxx nor jyy.")
    if problem.get("kind") != "meta_atom" or not isinstance(problem.get("period"), int | float):
        raise InputError(
            f"The library '{name}' has no period. Give it a problem of 'kind: meta_atom' with one fixed period."
        )
    if missing := int((group.status() != DONE).sum()):
        raise InputError(f"The library '{name}' has {missing:,} failed cases. A design needs every pillar.")
    numbers, shape = np.arange(group.count), problem["shape"]
    parameters, axes, places = group.cases.take(numbers), {}, []
    for axis, given in zip(AXES, (problem["wavelength"], shape["length"], shape["width"]), strict=True):
        values = Expression(given)(parameters) if isinstance(given, str) else given
        axes[axis], place = np.unique(
            round_significant(np.broadcast_to(values, group.count) * 1.0), return_inverse=True
        )
        places.append(place)
    sizes = [len(values) for values in axes.values()]
    if len(np.unique(np.ravel_multi_index(places, sizes))) != group.count or group.count != np.prod(sizes):
        raise InputError(
            f"The library '{name}' must hold each wavelength, length and width once, on a full grid: "
            f"that makes {np.prod(sizes):,} cases, and it has {group.count:,}."
        )
    jones = {element: np.zeros(sizes, complex) for element in elements}
    for element, values in jones.items():
        values[tuple(places)] = group.arrays[element].read(numbers)
    if isinstance(arm := shape.get("arm"), str):
        raise InputError(f"The crosses of the library '{name}' must have arms of one thickness.")
    return Library(period=problem["period"], shape=shape.get("kind", "rectangle"), arm=arm, jones=jones, **axes)
