"""The lowest and the highest face of a 2D structure, to which `r` and `t` are referred."""

from typing import Any

from neon_hpc.text.extremes import least, most


def structure_faces(heights: list[Any], below: Any, above: Any) -> tuple[Any, Any]:
    """The least and the most of the shapes' `heights`, and of y = 0 too where the half-spaces differ.

    `below` and `above` are their permittivities, so it does not matter how a material was spelt. All may be
    batches in tensors.
    """
    lowest = least(*heights)
    highest = most(*heights)
    differ = abs(below - above) > 1e-12 * abs(below)  # the square of an index may miss its ε by a rounding
    return lowest - differ * most(lowest, 0.0), highest - differ * least(highest, 0.0)
