"""How a meta-atom, as a group records it, departs from the upright pillars that libraries and coarse solves assume."""

from collections.abc import Mapping

# A record holds a key only where it is swept, or is not at its default.
_OF_THE_CELL = {
    "lattice": "has a lattice in place of one period",
    "angle": "is lit at an angle",
    "azimuth": "has an azimuth",
}
_OF_THE_SHAPE = {
    "rotation": "is turned",
    "corner_radius": "has rounded corners",
    "sidewall_angle": "has sloped walls",
    "inner_diameter": "is a ring",
}


def departure_from_upright(recorded: Mapping[str, object]) -> str | None:
    """Say what a pillar does in some case that no upright one does, as in 'is turned', or give None.

    Args:
        recorded: A meta-atom as `Template.described` gives it.
    """
    shape = recorded["shape"]
    assert isinstance(shape, Mapping)
    departures = [words for key, words in _OF_THE_CELL.items() if key in recorded]
    departures += [words for key, words in _OF_THE_SHAPE.items() if key in shape]
    if isinstance(recorded.get("period"), list):
        departures.append("has a period for each axis")
    return " and ".join(departures) or None
