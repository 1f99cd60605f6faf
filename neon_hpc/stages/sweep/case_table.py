"""A table of cases: which of its columns are parameters, and a word for each of the others."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, suggestion
from neon_hpc.stages.sweep.settings import CaseTable
from neon_hpc.text.field_types import OPEN_HINT
from neon_hpc.text.tables import TextFile, TextTable, plain_name

# Two letters swapped in a word of four leave this much alike. Shorter names are alike by chance.
MISSPELT_LIKENESS = 0.75
MISSPELT_LENGTH = 4


@dataclass(frozen=True)
class Wanted:
    """What a problem can take from a table.

    Attributes:
        names: The parameters that it could use, or None if it takes any column.
        types: The types that its fields need of them.
        fixed: For each name that it gets from elsewhere, what that is.
        optional: The arguments for which its function has a default.
    """

    names: Collection[str] | None
    types: Mapping[str, object]
    fixed: Mapping[str, str]
    optional: Collection[str]


@dataclass(frozen=True)
class ListedCases:
    """Cases that are given one by one.

    Attributes:
        columns: The values of each parameter.
        with_units: The columns of a table that carry a unit of length.
        notes: Sentences that name what a table holds and is not read.
    """

    columns: dict[str, Array]
    with_units: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def read_cases(settings: CaseTable, wanted: Wanted) -> ListedCases:
    """Read the columns that a problem wants from a table, and refuse one that was meant for it and would be lost."""
    headings = {name: name for name in wanted.names or ()} | settings.columns
    table = TextFile(settings.file).table(headings.values())
    if settings.rows:
        table = table.part(1, settings.rows)
    table.check_one_block(settings_matter=False)
    ignored = set(map(table.require, settings.ignore))
    places = _places_of_parameters(table, settings, wanted, ignored)
    accounted_for = {*places.values(), *ignored}
    for column in range(len(table.headings)):
        if column not in accounted_for:
            _check_not_meant(table, column, wanted, places)
    if not places:
        raise InputError(f"{table.path}, line {table.header_line}: the problem uses none of these columns.")
    if unknown := [name for name in settings.text if name not in places]:
        raise InputError(f"No column gives the parameter '{unknown[0]}'.{suggestion(unknown[0], places)}", ("text",))
    types = {**wanted.types, **dict.fromkeys(settings.text, str)}
    from_left = sorted(places, key=places.__getitem__)
    columns = {name: table.values(places[name], wanted=types.get(name, OPEN_HINT)) for name in from_left}
    with_units = {name for name in places if columns[name].dtype.kind != "U" and table.has_unit(places[name])}
    return ListedCases(columns, with_units, table.notes(accounted_for))


def _places_of_parameters(table: TextTable, settings: CaseTable, wanted: Wanted, ignored: set[int]) -> dict[str, int]:
    """Give the column of each parameter that the table has."""
    places = {name: table.require(heading) for name, heading in settings.columns.items()}
    if wanted.names is None:
        taken = {*places.values(), *ignored}
        others = [heading.name for column, heading in enumerate(table.headings) if column not in taken]
        return places | {name: table.require(name) for name in others if name}
    parameters = {*wanted.names, *places}
    for name in sorted(parameters - places.keys()):
        column = table.find(name)
        if column is None or column in ignored:
            continue
        # A column 'L' does not serve the parameter l where L is a parameter too.
        heading = table.headings[column].name
        if heading == name or heading not in parameters:
            places[name] = column
    return places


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
