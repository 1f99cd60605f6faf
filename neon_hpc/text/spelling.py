"""How a value was typed, where that matters: 007 may be a number or a sample's id, and 2024-10-15 is no sum."""

import re

from neon_hpc.arrays import SIGNIFICANT_DIGITS
from neon_hpc.text.units import NUMBER

_CODE = re.compile(r"0\d+|(?![1-9]\d{0,2}(_\d{3})+$)\d+(_\d+)+")
_YEAR = r"(19|20)\d\d"
_MONTH = r"(0[1-9]|1[0-2])"
_DATE = re.compile(rf"{_YEAR}([-/]\d\d?){{2}}|(\d\d?[-/]){{2}}{_YEAR}|{_YEAR}[-/]{_MONTH}")
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Quoted(str):
    """Text that stood in quotes."""


class QuotedLikeAllText(Quoted):
    """Text of a file that quotes its keys too, as JSON does. There, quotes do not set a word apart from a variable."""


class WholeKey(str):
    """A mapping's key that is a whole number. Every key is held as text, and a function gets this one as an int."""


class Spelt:
    """A number that keeps the `text` that it came from, since a field that takes text may yet use it."""

    text: str


class _SpeltInt(Spelt, int):
    pass


class _SpeltFloat(Spelt, float):
    pass


def spelt(value: object, text: str) -> object:
    """Give a real number that remembers its text, if Python would write it otherwise. Other values stay as they are."""
    if not isinstance(value, int | float) or type(value) not in (int, float) or str(value) == text:
        return value
    number = _SpeltInt(value) if isinstance(value, int) else _SpeltFloat(value)
    number.text = text
    return number


def spelling(value: object) -> str:
    """Give a value as it was typed, if it remembers that, and else as Python writes it."""
    return value.text if isinstance(value, Spelt) else str(value)


def as_label(value: object) -> str:
    """Give a value as a part of a name. A number stands as it was typed, and arithmetic as its result."""
    is_literal = re.fullmatch(rf"[+-]?({NUMBER}|\d[\d_]*)", spelling(value))
    return spelling(value) if is_literal else str(value)


def plain(value: object) -> object:
    """Give a single value without the record of how it was typed."""
    if isinstance(value, _SpeltInt | _SpeltFloat):
        return value.real
    return str(value) if isinstance(value, Quoted) else value


def is_verbatim(text: str) -> bool:
    """Say whether text stood in quotes that set it apart from the name of a variable."""
    return isinstance(text, Quoted) and not isinstance(text, QuotedLikeAllText)


def is_code(text: str) -> bool:
    """Say whether digits are written as nobody writes a number, as in 007 or 1_2."""
    return _CODE.fullmatch(text) is not None


def as_whole_key(key: str) -> str:
    """Mark a key if it is a whole number as Python would write it. A code such as 007 stays text."""
    return WholeKey(key) if re.fullmatch(r"0|-?[1-9][0-9]{0,99}", key) else key


def is_long_whole_number(text: str) -> bool:
    """Say whether text is a whole number that would lose digits among floats, which are rounded."""
    digits = text.lstrip("+-−").replace("_", "")
    return digits.isdecimal() and len(digits.strip("0")) > SIGNIFICANT_DIGITS


def is_date(text: str) -> bool:
    """Say whether text is a date, such as 2024-10-15, 15/10/2024 or 2024-10, which could pass for arithmetic."""
    return _DATE.fullmatch(text) is not None


def truth_of(text: str) -> bool | None:
    """Give what true, yes, on or 1 and their opposites mean, and None for any other text."""
    return _TRUTH.get(text.lower())
