"""From a sweep's `grid`, `sample` and `cases` to its cases."""

from collections.abc import Mapping

from neon_hpc.arrays import Array
from neon_hpc.config.validation import validated
from neon_hpc.config.variables import variables_in
from neon_hpc.errors import InputError, KeyPath
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.sweep import sampling
from neon_hpc.stages.sweep.case_table import ListedCases, Wanted, read_cases
from neon_hpc.stages.sweep.python.function import locate_function
from neon_hpc.stages.sweep.settings import CaseTable, Steps, SweepSettings
from neon_hpc.store.cases import Cases
from neon_hpc.text.expressions import CONSTANTS


def listed_cases(entry: Entry, settings: SweepSettings, key: str = "cases") -> ListedCases:
    """Give the cases of a sample, a list or a table, or none. The entry holds the list or the table under `key`."""
    if settings.sample:
        with entry.at("sample"):
            return ListedCases(sampling.sampled(settings.sample))
    if settings.cases is None:
        return ListedCases({})
    if not isinstance(settings.cases, CaseTable):
        with entry.at(key):
            return ListedCases(sampling.listed_inline(settings.cases, entry.why_not_a_number))
    wanted = _wanted_columns(entry, settings)
    with entry.at(key):
        listed = read_cases(settings.cases, wanted)
    for note in listed.notes:
        entry.note(note, key)
    return listed


def on_grid(entry: Entry, settings: SweepSettings, listed: Mapping[str, Array]) -> Cases:
    """Give each of the listed cases at each point of the grid."""
    for name in (*listed, *settings.grid):
        if not name.isidentifier() or name.startswith("_"):
            cause = f"'{name}' cannot name a parameter. Use letters, digits and _, a letter first."
            raise InputError(cause, place_of(settings, name))
        if name in entry.context.variables or name in CONSTANTS or (name in listed and name in settings.grid):
            cause = f"'{name}' is already a variable, a constant or another parameter."
            raise InputError(cause, place_of(settings, name))
    grid = _grid_axes(entry, settings.grid)
    try:
        return sampling.combine(listed, grid)
    except InputError as error:
        raise error.under("grid", next(reversed(grid), "")) from None


def place_of(settings: SweepSettings, parameter: str) -> KeyPath:
    """Give the keys under which a sweep's entry names a parameter."""
    if parameter in settings.grid:
        return ("grid", parameter)
    if isinstance(settings.cases, CaseTable):
        return ("cases", "columns", parameter)
    return ("sample", "ranges", parameter) if settings.sample else ("cases", 0, parameter)


def _grid_axes(entry: Entry, grid: Mapping[str, object]) -> dict[str, Array]:
    """Give the values along each axis. Their number is checked before any is made."""
    axes: dict[str, Steps | list[object]] = {}
    values = {}
    name = ""  # of the axis that an error is shown at
    try:
        for name, typed in grid.items():
            if isinstance(typed, dict):
                axes[name] = validated(Steps, typed, entry.why_not_a_number)
            else:
                axes[name] = typed if isinstance(typed, list) else [typed]
        sizes = {key: axis.size if isinstance(axis, Steps) else len(axis) for key, axis in axes.items()}
        name = max(sizes, key=sizes.__getitem__, default="")
        sampling.check_count(sizes.values())
        for name, axis in axes.items():
            if isinstance(axis, Steps) and axis.count == 1 and axis.start != axis.stop:
                entry.note(f"With a count of 1, '{name}' takes only its start.")
            values[name] = sampling.axis_values(axis, entry.why_not_a_number)
    except InputError as error:
        raise error.under("grid", name) from None
    return values


def _wanted_columns(entry: Entry, settings: SweepSettings) -> Wanted:
    problem = entry.problem(settings.problem)
    arguments = problem.written.get("arguments") or ()
    variables = variables_in([problem.written, problem.formulas], entry.context.typed_variables)
    fixed = {
        **dict.fromkeys(variables, "a variable"),
        **{name: "among the problem's arguments" for name in arguments if name not in problem.words},
        **dict.fromkeys(settings.inputs, "an input"),
        **dict.fromkeys(settings.grid, "on the grid"),
    }
    names = _names_taken(entry, settings)
    whole = {
        name: int for name, declared in problem.declared.types.items() if declared is int and name not in arguments
    }
    return Wanted(
        names=None if names is None else names - fixed.keys(),
        types=problem.parameter_types | whole,
        fixed=fixed,
        optional=problem.declared.optional,
    )


def _names_taken(entry: Entry, settings: SweepSettings) -> set[str] | None:
    """Give the names of all that the problem could take from a table, or None if it takes any column."""
    problem = entry.problem(settings.problem)
    if not problem.is_function:
        return set(problem.words)
    with problem.at():
        signature = locate_function(str(problem.function), entry.folder).signature
    if signature is None or signature.takes_any:
        return None
    return {*problem.words, *signature.names}
