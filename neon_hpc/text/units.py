"""Lengths with units. The package works in µm."""

import re

# Powers of ten from the unit to µm. The micro sign and the Greek mu look alike, and both are typed.
LENGTH_UNITS = {"pm": -6, "nm": -3, "um": 0, "µm": 0, "μm": 0, "micron": 0, "microns": 0, "mm": 3, "cm": 4, "m": 6}

_SHOUTED = {unit.upper(): power for unit, power in LENGTH_UNITS.items() if unit != "m"} | {"Micron": 0, "Microns": 0}

NUMBER = r"(?<![\w.])(?P<digits>\d+\.?\d*|\.\d+)(?:[eE](?P<exponent>[+-]?\d{1,3}))?"
_LENGTH = re.compile(rf"{NUMBER}\s*(?P<unit>{'|'.join(LENGTH_UNITS)})\b")


def length_power(unit: str) -> int | None:
    """Give the power of ten from a heading's unit to µm, or None if it is no length. nM, mM and M are molar."""
    return LENGTH_UNITS.get(unit, _SHOUTED.get(unit))


def has_unit(text: str) -> bool:
    return _LENGTH.search(text) is not None


def in_micrometres(text: str) -> str:
    """`text` with each length rewritten in µm. Only the exponent moves, so 532 nm is exactly 0.532."""
    return _LENGTH.sub(lambda m: f"{m['digits']}e{int(m['exponent'] or 0) + LENGTH_UNITS[m['unit']]}", text)
