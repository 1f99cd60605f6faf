"""The entries of arrays that are results of their own, such as the power of each diffraction order."""

import itertools

from neon_hpc.solvers.base import listed_axes
from neon_hpc.store.group import Group


def listed_entries(group: Group) -> dict[str, list[str]]:
    """Name the entries of each such output in C order, as a formula names them."""
    axes = listed_axes(group.attributes.get("problem", {}))
    entries = {}
    for name, variable in group.variables.items():
        if variable.dims and axes.issuperset(variable.dims):
            indices = itertools.product(*(group.coordinates[dim].tolist() for dim in variable.dims))
            entries[name] = [f"{name}[{', '.join(map(str, index))}]" for index in indices]
    return entries
