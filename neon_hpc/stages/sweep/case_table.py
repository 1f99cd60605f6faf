"""A table of cases: which of its columns are parameters, and a word for each of the others."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.sweep.settings import CaseTable
from neon_hpc.text.tables import TextFile, TextTable, plain_name

# Two letters swapped in a word of four leave this much alike. Shorter names are alike by chance.
MISSPELT_LIKENESS, MISSPELT_LENGTH = 0.75, 4


@dataclass(frozen=True)
class Wanted:
    """What a problem can take from a table.

    `names` is None if it takes any column. `types` holds those that its fields need. `fixed` says of each name that it
    gets from elsewhere what that is, and `optional` lists the arguments for which a function has a default.
    """

    names: Collection[str] | None
    types: Mapping[str, Any]
    fixed: Mapping[str, str]
    optional: Collection[str]


@dataclass(frozen=True)
class ListedCases:
    """`with_units` names the columns that carry a unit of length, and `notes` what was not read."""

    columns: dict[str, Array]
    with_units: set[str]
    notes: list[str]


def read_cases(settings: CaseTable, wanted: Wanted) -> ListedCases:
    headings = {name: name for name in wanted.names or ()} | settings.columns
    table = TextFile(settings.file).table(headings.values())
    if settings.rows:
        table = table.part(1, settings.rows)
    table.check_one_block(settings_matter=False)
    ignored = set(map(table.require, settings.ignore))
    places = {name: table.require(heading) for name, heading in settings.columns.items()}
    if wanted.names is None:
        taken = {*places.values(), *ignored}
        places |= {h.name: table.require(h.name) for i, h in enumerate(table.headings) if h.name and i not in taken}
    for name in sorted(headings.keys() - places.keys()):
        column = table.find(name)
        if column is not None and column not in ignored and not _is_another(table, column, name, headings):
            places[name] = column
    accounted_for = {*places.values(), *ignored}
    for column in sorted({*range(len(table.headings))} - accounted_for):
        _check_not_meant(table, column, wanted, places)
    if not places:
        raise InputError(f"{table.path}, line {table.header_line}: the problem uses none of these columns.")
    if unknown := [name for name in settings.text if name not in places]:
        raise InputError(f"No column gives the parameter '{unknown[0]}'.{suggestion(unknown[0], places)}", ("text",))
    types = {**wanted.types, **dict.fromkeys(settings.text, str)}
    ordered = sorted(places, key=places.__getitem__)
    columns = {name: table.values(places[name], wanted=types.get(name, Any)) for name in ordered}
    with_units = {name for name in places if columns[name].dtype.kind != "U" and table.has_unit(places[name])}
    return ListedCases(columns, with_units, table.notes(accounted_for))


def _is_another(table: TextTable, column: int, name: str, wanted: Collection[str]) -> bool:
    """A column 'L' does not serve the parameter l where L is a parameter too."""
    return table.headings[column].name != name and table.headings[column].name in wanted


def _check_not_meant(table: TextTable, column: int, wanted: Wanted, read: Collection[str]) -> None:
    """Refuse an unused column whose heading shows that its values were meant to be used."""
    heading = table.headings[column]
    place = f"{table.path}, line {table.header_line}: the column '{heading.text}' would not be used"
    way_out = f"To leave it out, write 'ignore: [{heading.name}]' beside the table's 'file'."
    for name, source in wanted.fixed.items():
        if heading.is_called(name):
            raise InputError(f"{place}, as '{name}' is {source}. To use the column, remove that. {way_out}")
    defaults = {plain_name(name): name for name in wanted.optional if name not in (*read, *wanted.fixed)}
    candidates = [name for name in defaults if len(name) >= MISSPELT_LENGTH]
    if alike := difflib.get_close_matches(plain_name(heading.name), candidates, 1, MISSPELT_LIKENESS):
        raise InputError(
            f"{place}, and the function's '{defaults[alike[0]]}' would keep its default. Is it misspelt? {way_out}"
        )
