"""From the text of a sweep and its problem to a checked stage."""

from collections.abc import Mapping
from typing import Any

from neon_hpc.arrays import Array
from neon_hpc.campaign import lengths
from neon_hpc.campaign.context import Context
from neon_hpc.campaign.templates import build_template
from neon_hpc.campaign.validation import validated
from neon_hpc.errors import InputError, KeyPath
from neon_hpc.problems.expressions import CONSTANTS
from neon_hpc.problems.template import names_in
from neon_hpc.stages import sampling
from neon_hpc.stages.derived import Derived
from neon_hpc.stages.model import Model, model_class
from neon_hpc.stages.settings import CaseTable, Steps, SweepSettings
from neon_hpc.stages.solver_model import SolverModel
from neon_hpc.stages.stage import Stage
from neon_hpc.stages.sweep import Sweep
from neon_hpc.stages.verification import Verification
from neon_hpc.store.cases import Cases
from neon_hpc.store.layout import BOOKKEEPING


def build_sweep(name: str, context: Context) -> list[Stage]:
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

    built = build_template(context, name, settings.problem, cases, with_units)
    with context.in_problem(settings.problem, built.resolver):
        model = kind(built.template, settings, cases, built.examples, context.folder)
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
    units = lengths.parameter_units(context, name, built.template.slots, with_units)
    with context.in_problem(settings.problem, built.resolver):
        stages: list[Stage] = [Sweep(name, model, derived, inputs, units)]
    if settings.verify:
        with document.at("stages", name, "verify"):
            if not isinstance(model, SolverModel):
                raise InputError("A function has no other method to be verified by.")
            check = Verification(model, settings.verify)
            stages.append(Sweep(f"{name}_verify", check, Derived({}, {}, check.cases, {}), {}, units))
    return stages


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
