"""The single cells of a table in text: its headings, and numbers in the ways that people and programs write them."""

import re
from dataclasses import dataclass

from neon_hpc.text.units import LENGTH_UNITS, has_unit, in_micrometres

NUMERIC_START = re.compile(r"[(+\-−]*[.,]?\d")
_UNIT = re.compile(rf"(?P<name>.+?)\s*(?:[(\[（](?P<unit>[^()\[\]]*)[)\]）]|[,/]\s*(?P<bare>{'|'.join(LENGTH_UNITS)}))")
_IDENTIFIER = re.compile(r"(?i:(.*[\s_-])?(id|name|label|tag|serial))|.*[a-z]I[dD]")
_FORTRAN_EXPONENT = re.compile(r"([+-]?(?:\d+\.\d*|\.\d+|\d+(?=.[+-])))[dD]([+-]?\d{1,3})")


def plain_name(name: str) -> str:
    """Give a column's name without the differences of case and spacing that people do not mean."""
    return re.sub(r"[\s_-]+", "", name).lower()


@dataclass(frozen=True)
class Heading:
    """The heading of a column: its whole `text`, and the `name` and `unit` in it. The unit may be empty."""

    text: str
    name: str
    unit: str

    @classmethod
    def parse(cls, text: str) -> "Heading":
        """Split off a unit, as in 'width (nm)' or 'width [nm]'. A length's may also follow a comma or a slash."""
        match = _UNIT.fullmatch(text)
        if match is None:
            return cls(text, text, "")
        unit = match["unit"] or match["bare"] or ""
        return cls(text, match["name"], unit.strip())

    @property
    def plain_names(self) -> set[str]:
        """Its `plain_name` with the unit and without."""
        return {plain_name(self.name), plain_name(self.text)}

    def is_called(self, name: str) -> bool:
        """Say whether this is `name`, with or without the unit, in any case and spacing."""
        return plain_name(name) in self.plain_names

    @property
    def names_an_identifier(self) -> bool:
        """Whether it is such as 'sample id' or 'name', under which digits are labels and not amounts."""
        return _IDENTIFIER.fullmatch(self.text) is not None


def number_in(cell: str) -> complex:
    """Read a real or complex number, with a length in µm, or raise ValueError. Fortran's 1.5d-3 is read too."""
    if fortran := _FORTRAN_EXPONENT.fullmatch(cell):
        return float(f"{fortran[1]}e{fortran[2]}")
    without_units = in_micrometres(cell.replace("−", "-"))
    without_spaces = re.sub(r"\s*([+-])\s*", r"\1", without_units)
    return complex(re.sub(r"i(\)?)$", r"j\1", without_spaces))


def is_number(cell: str) -> bool:
    """Say whether `number_in` reads a cell. A lone i or j is a name."""
    try:
        number_in(cell)
    except ValueError:
        return False
    return cell.strip("+-−").lower() not in ("i", "j")


def is_number_with_any_point(cell: str) -> bool:
    """Say whether a cell is a number, perhaps with a decimal comma. Words such as nan and inf count."""
    return is_number(cell.replace(",", "."))


def is_plain_number(cell: str) -> bool:
    """Say whether a cell is a number in digits, perhaps with a decimal comma."""
    return bool(NUMERIC_START.match(cell)) and is_number_with_any_point(cell)


def is_length(cell: str) -> bool:
    """Say whether a cell is a number with a unit of length."""
    return cell[-1:].isalpha() and has_unit(cell) and is_number_with_any_point(cell)
