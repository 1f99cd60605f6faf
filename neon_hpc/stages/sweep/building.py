"""From the text of a sweep and its problem to a checked stage."""

from collections.abc import Mapping
from typing import Any

from neon_hpc.arrays import Array
from neon_hpc.config.context import Context
from neon_hpc.config.validation import validated
from neon_hpc.config.variables import variables_in
from neon_hpc.errors import InputError, KeyPath
from neon_hpc.stages.base import Stage
from neon_hpc.stages.sweep import lengths, sampling
from neon_hpc.stages.sweep.case_table import Wanted, read_cases
from neon_hpc.stages.sweep.derived import Derived
from neon_hpc.stages.sweep.problem import model_class
from neon_hpc.stages.sweep.python.arguments import check_whole_numbers
from neon_hpc.stages.sweep.python.problem import PythonModel
from neon_hpc.stages.sweep.settings import CaseTable, Steps, SweepSettings
from neon_hpc.stages.sweep.solver_problem import SolverModel
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.stages.sweep.templates import build_template
from neon_hpc.stages.sweep.verification import Verification
from neon_hpc.store.cases import Cases
from neon_hpc.store.layout import BOOKKEEPING
from neon_hpc.text.expressions import CONSTANTS


def build_sweep(name: str, context: Context) -> list[Stage]:
    with context.document.at("stages", name):
        settings, why_not_a_number = context.settings(SweepSettings, with_table(context, name, "cases"))
        if settings.sample:
            with context.document.at("stages", name, "sample"):
                listed, with_units = sampling.sampled(settings.sample), set[str]()
        else:
            listed, with_units = listed_cases(context, (name, "cases"), settings, why_not_a_number)
        cases = on_grid(context, settings, listed, why_not_a_number)
    sweep = checked_sweep(name, name, context, settings, cases, with_units)
    if not settings.verify:
        return [sweep]
    with context.document.at("stages", name, "verify"):
        if not isinstance(sweep.model, SolverModel):
            raise InputError("A function has no other method to be verified by.")
        check = Verification(sweep.model, settings.verify)
        return [sweep, Sweep(f"{name}_verify", check, Derived({}, {}, check.cases, {}), {}, sweep.units)]


def with_table(context: Context, name: str, key: str) -> dict[str, Any]:
    """A stage's entry, in which `key` may be just the name of a file."""
    raw = dict(context.stages[name])
    if isinstance(raw.get(key), str) and not isinstance(context.variables.get(raw[key]), list | dict):
        raw[key] = {"file": raw[key]}
    return raw


def checked_sweep(
    called: str, name: str, context: Context, settings: SweepSettings, cases: Cases, with_units: set[str]
) -> Sweep:
    """A sweep that the entry `name` of the file makes."""
    document = context.document
    with document.at("stages", name):
        problem, inputs = context.problem(settings.problem), context.inputs(settings.inputs)
        kind = model_class(problem["kind"])
        if not kind.open_ended:
            settings.resources.refuse("The built-in solvers run on CPUs", "gpus")
        if inputs and not kind.open_ended:
            raise InputError("Only a problem of 'kind: python' takes inputs.", ("inputs",))
    formulas = {} if kind.open_ended else problem.pop("outputs", {})
    built = build_template(context, name, settings.problem, cases, with_units)
    with context.in_problem(settings.problem, built.resolver):
        model = kind(built.template, settings, cases, built.examples, context.folder)
    if isinstance(model, PythonModel):
        _check_call(name, context, model)
    if model.ranks != settings.resources.ranks:
        context.note("This method solves each case on one rank.", "stages", name, "resources", "ranks")
    with document.at("stages", name, "keep"):
        outputs = model.outputs(None)
    with document.at("problems", settings.problem, "outputs"):
        derived = Derived(formulas, outputs.variables, cases, context.variables)
    taken = {*BOOKKEEPING, *outputs.variables, *outputs.coordinates, sampling.CASE}
    with document.at("stages", name):
        for parameter in cases.columns:
            if parameter in taken:
                raise InputError(
                    f"The store uses the name '{parameter}' for something else. Rename this parameter.",
                    _place(settings, parameter),
                )
            if parameter not in model.parameters | derived.names_used and (
                parameter in settings.grid
                or not isinstance(settings.cases, CaseTable)
                or parameter in settings.cases.columns
            ):
                raise InputError(
                    f"The problem '{settings.problem}' does not use the parameter '{parameter}'. Use it there, "
                    "or remove it.",
                    _place(settings, parameter),
                )
        if clash := derived.variables.keys() & taken:
            raise InputError(
                f"The store uses the name '{clash.pop()}' for something else. Rename this output.", ("problem",)
            )
    units = lengths.parameter_units(context, name, built.template.placeholders, with_units)
    with context.in_problem(settings.problem, built.resolver):
        return Sweep(called, model, derived, inputs, units)


def _check_call(name: str, context: Context, model: PythonModel) -> None:
    """Refuse parameters that the function cannot take, and name the variables that look as if they reached it."""
    for parameter in model.whole_parameters:
        with context.document.at("stages", name, *_place(model.settings, parameter)):
            check_whole_numbers(parameter, model.cases.columns[parameter].values)
    for variable in model.left_at_default:
        if variable in context.variables:
            context.note(
                f"The function of the problem '{model.settings.problem}' keeps its own default for '{variable}'. "
                f"To pass this variable, write '{variable}: {variable}' under the problem's 'arguments'.",
                "variables",
                variable,
            )


def _place(settings: SweepSettings, parameter: str) -> KeyPath:
    if parameter in settings.grid:
        return ("grid", parameter)
    if isinstance(settings.cases, CaseTable):
        return ("cases", "columns", parameter)
    return ("sample", "ranges", parameter) if settings.sample else ("cases", 0, parameter)


def listed_cases(
    context: Context, place: KeyPath, settings: SweepSettings, why_not_a_number: Mapping[str, str]
) -> tuple[dict[str, Array], set[str]]:
    """The columns of a list or a table, and the names of those whose heading has a unit."""
    if not isinstance(settings.cases, CaseTable):
        with context.document.at("stages", *place):
            return ({} if settings.cases is None else sampling.listed_inline(settings.cases, why_not_a_number)), set()
    wanted = _wanted_columns(context, settings)
    with context.document.at("stages", *place):
        cases = read_cases(settings.cases, wanted)
    for note in cases.notes:
        context.note(note, "stages", *place)
    return cases.columns, cases.with_units


def _wanted_columns(context: Context, settings: SweepSettings) -> Wanted:
    problem, words = context.problem(settings.problem), set(context.names_in_problem(settings.problem))
    with context.document.at("problems", settings.problem):
        names = model_class(problem["kind"]).table_columns(problem, words, context.folder)
    arguments = problem.get("arguments")
    fixed = {
        **dict.fromkeys(variables_in(problem, context.typed_variables), "a variable"),
        **{name: "among the problem's arguments" for name in arguments or () if name not in words},
        **dict.fromkeys(settings.inputs, "an input"),
        **dict.fromkeys(settings.grid, "on the grid"),
    }
    declared, optional = context.function_arguments(settings.problem)
    whole = {name: int for name, kind in declared.items() if kind is int and name not in (arguments or ())}
    return Wanted(
        None if names is None else names - fixed.keys(),
        context.parameter_types(settings.problem) | whole,
        fixed,
        optional,
    )


def on_grid(
    context: Context, settings: SweepSettings, listed: dict[str, Array], why_not_a_number: Mapping[str, str]
) -> Cases:
    """Each listed case at each point of the grid."""
    for name in (*listed, *settings.grid):
        if not name.isidentifier() or name.startswith("_"):
            raise InputError(
                f"'{name}' cannot name a parameter. Use letters, digits and _, a letter first.", _place(settings, name)
            )
        if name in context.variables or name in CONSTANTS or (name in listed and name in settings.grid):
            raise InputError(
                f"'{name}' is already a variable, a constant or another parameter.", _place(settings, name)
            )
    axes: dict[str, Steps | list[Any]] = {}
    grid, name = {}, ""
    try:
        for name, axis in settings.grid.items():
            axes[name] = (
                validated(Steps, axis, why_not_a_number)
                if isinstance(axis, dict)
                else axis
                if isinstance(axis, list)
                else [axis]
            )
        sizes = {key: axis.size if isinstance(axis, Steps) else len(axis) for key, axis in axes.items()}
        name = max(sizes, key=sizes.__getitem__, default="")
        sampling.check_count(sizes.values())
        for name, axis in axes.items():
            if isinstance(axis, Steps) and axis.count == 1 and axis.start != axis.stop:
                context.note(f"With a count of 1, '{name}' takes only its start.", *context.document.place)
            grid[name] = sampling.axis_values(axis, why_not_a_number)
        return sampling.combine(listed, grid)
    except InputError as error:
        raise error.under("grid", name) from None
