"""From the text of a sweep and its problem to a checked stage."""

from collections.abc import Mapping
from typing import Any

from neon_hpc.arrays import Array
from neon_hpc.campaign import lengths
from neon_hpc.campaign.context import Context
from neon_hpc.campaign.examples import example_cases
from neon_hpc.campaign.validation import validated
from neon_hpc.errors import GeometryError, InputError, KeyPath
from neon_hpc.problems.expressions import CONSTANTS
from neon_hpc.problems.template import Resolver, Template, filled, names_in, slots_in
from neon_hpc.stages import sampling
from neon_hpc.stages.derived import Derived
from neon_hpc.stages.model import Model, model_class
from neon_hpc.stages.settings import CaseTable, Steps, SweepSettings
from neon_hpc.stages.sweep import Sweep
from neon_hpc.store.cases import Cases
from neon_hpc.store.layout import BOOKKEEPING


def build_sweep(name: str, context: Context) -> Sweep:
    document, raw = context.document, dict(context.stages[name])
    if isinstance(raw.get("cases"), str) and not isinstance(context.variables.get(raw["cases"]), list | dict):
        raw["cases"] = {"file": raw["cases"]}
    with document.at("stages", name):
        settings, why_not_a_number = context.settings(SweepSettings, raw)
        problem, inputs = context.problem(settings.problem), context.inputs(settings.inputs)
        kind = model_class(problem["kind"])
        if inputs and not kind.open_ended:
            raise InputError("Only a problem of 'kind: python' takes inputs.", ("inputs",))
        formulas = {} if kind.open_ended else problem.pop("outputs", {})
        listed, with_units = _listed_cases(context, name, settings, kind, problem, why_not_a_number)
        cases = _cases(context, settings, listed, why_not_a_number)

    resolver = Resolver(context.variables, cases.columns, context.folder)
    with context.in_problem(settings.problem, resolver):
        tree = resolver.resolve(problem)
        slots = dict(slots_in(tree))
        examples = example_cases(cases, slots.values())
        template = Template(_first_valid(kind.schema, tree, cases, examples, resolver), slots)
        if "wavelength" in problem:
            for number in examples:
                wavelength = filled(tree["wavelength"], cases.one(number), ("wavelength",))
                lengths.check_wavelength(context, name, settings.problem, float(wavelength), with_units)
        model = kind(template, settings, cases, examples, context.folder)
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
                parameter in settings.grid or not isinstance(settings.cases, CaseTable)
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
    with context.in_problem(settings.problem, resolver):
        return Sweep(name, model, derived, inputs, lengths.parameter_units(context, name, slots, with_units))


def _place(settings: SweepSettings, parameter: str) -> KeyPath:
    if parameter in settings.grid:
        return ("grid", parameter)
    return ("sample", "ranges", parameter) if settings.sample else ("cases", 0, parameter)


def _listed_cases(
    context: Context,
    stage: str,
    settings: SweepSettings,
    kind: type[Model],
    problem: dict[str, Any],
    why_not_a_number: Mapping[str, str],
) -> tuple[dict[str, Array], set[str]]:
    """The columns of a sample or a table, and the names of those whose heading has a unit."""
    wanted = None
    if isinstance(settings.cases, CaseTable):
        with context.document.at("problems", settings.problem):
            wanted = kind.table_columns(problem, names_in(problem, context.variables, context.folder), context.folder)
    with context.document.at("stages", stage, "sample" if settings.sample else "cases"):
        if settings.sample:
            return sampling.sampled(settings.sample), set()
        if isinstance(settings.cases, CaseTable):
            others = {*settings.grid, *settings.inputs, *problem.get("arguments", ())}
            return sampling.listed_in_table(settings.cases, wanted and wanted - others)
        return ({} if settings.cases is None else sampling.listed_inline(settings.cases, why_not_a_number)), set()


def _cases(
    context: Context, settings: SweepSettings, listed: dict[str, Array], why_not_a_number: Mapping[str, str]
) -> Cases:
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
            grid[name] = sampling.axis_values(axis, why_not_a_number)
        return sampling.combine(listed, grid)
    except InputError as error:
        raise error.under("grid", name) from None


def _first_valid(schema: type, tree: Any, cases: Cases, examples: list[int], resolver: Resolver) -> Any:
    """Every example must fit the schema. Some, but not all, may have sizes that describe nothing."""
    problems: list[Any] = []
    failure = None
    for number in examples:
        case = cases.one(number)
        try:
            problems.append(validated(schema, filled(tree, case), resolver.why_not_arithmetic))
        except InputError as error:
            shown = ", ".join(f"{name} = {value}" for name, value in case.items())
            is_swept = any(path[: len(error.path)] == error.path for path, _ in slots_in(tree))
            error.args = (f"{error} (With {shown[:200]}.)" if is_swept and "key" not in str(error) else str(error),)
            if not isinstance(error, GeometryError):
                raise
            failure = failure or error
    if failure and not problems:
        raise failure
    return problems[0]
