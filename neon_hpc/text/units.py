"""Lengths with units. The package works in µm."""

import re

# Powers of ten from the unit to µm. The micro sign and the Greek mu look alike, and both are typed.
LENGTH_UNITS = {"pm": -6, "nm": -3, "um": 0, "µm": 0, "μm": 0, "micron": 0, "microns": 0, "mm": 3, "cm": 4, "m": 6}

# Headings are also written in capitals. M alone is left out, as it means molar.
_CAPITALISED = {unit.upper(): power for unit, power in LENGTH_UNITS.items() if unit != "m"}
_CAPITALISED |= {"Micron": 0, "Microns": 0}

# A pattern for a number without a sign, which is not the end of a name.
NUMBER = r"(?<![\w.])(?P<digits>\d+\.?\d*|\.\d+)(?:[eE](?P<exponent>[+-]?\d{1,3}))?"
_LENGTH = re.compile(rf"{NUMBER}\s*(?P<unit>{'|'.join(LENGTH_UNITS)})\b")


def length_power(unit: str) -> int | None:
    """Give the power of ten from a heading's unit to µm, or None if it is no length. nM, mM and M are molar."""
    return LENGTH_UNITS.get(unit, _CAPITALISED.get(unit))


def has_unit(text: str) -> bool:
    """Say whether a number with a unit of length stands anywhere in the text."""
    return _LENGTH.search(text) is not None


def in_micrometres(text: str) -> str:
    """Give `text` with each length rewritten in µm. Only the exponent moves, so 532 nm is exactly 0.532."""
    return _LENGTH.sub(_without_unit, text)


def _without_unit(length: re.Match[str]) -> str:
    exponent = int(length["exponent"] or 0) + LENGTH_UNITS[length["unit"]]
    return f"{length['digits']}e{exponent}"
