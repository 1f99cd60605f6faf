"""From the text of a problem to its template over a stage's cases."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from neon_hpc.config.context import Context
from neon_hpc.config.validation import validated
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.stages.sweep import lengths
from neon_hpc.stages.sweep.examples import example_cases
from neon_hpc.stages.sweep.problem import model_class
from neon_hpc.store.cases import Cases
from neon_hpc.text.field_types import FieldType
from neon_hpc.text.files import Folder
from neon_hpc.text.template import Resolver, Template, filled, placeholders_in


@dataclass(frozen=True)
class Built:
    template: Template[Any]
    examples: list[int]
    resolver: Resolver


def build_template(context: Context, stage: str, name: str, cases: Cases, columns_with_units: Collection[str]) -> Built:
    problem = context.problem(name)
    kind, resolver = model_class(problem["kind"]), Resolver(context.variables, cases.columns, context.folder)
    resolver.keeps_quoted_text = kind.open_ended
    if not kind.open_ended:
        problem.pop("outputs", None)
    with context.in_problem(name, resolver):
        tree = resolver.resolve(problem, context.problem_field(name))
        for path, message in resolver.notes.items():
            context.note(message, "problems", name, *resolver.written_at(path))
        placeholders = dict(placeholders_in(tree))
        examples = example_cases(cases, placeholders.values())
        template = Template(_first_valid(kind.schema, tree, cases, examples, resolver), placeholders)
        for number in examples if "wavelength" in problem else ():
            wavelength = filled(tree["wavelength"], cases.one(number), ("wavelength",))
            lengths.check_wavelength(context, stage, name, float(wavelength), columns_with_units)
    return Built(template, examples, resolver)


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
            is_swept = any(path[: len(error.path)] == error.path for path, _ in placeholders_in(tree))
            error.args = (f"{error} (With {shown[:200]}.)" if is_swept and "key" not in str(error) else str(error),)
            if not isinstance(error, GeometryError):
                raise
            failure = failure or error
    if failure and not problems:
        raise failure
    return problems[0]


def stored_template(problem: dict[str, Any], folder: Folder, case: dict[str, Any]) -> Template[Any]:
    """From a problem as a group or a model holds it, and one case of its parameters."""
    schema = model_class(problem["kind"]).schema
    tree = Resolver({}, case, folder).resolve(problem, FieldType((schema,)))
    return Template(validated(schema, filled(tree, case)), dict(placeholders_in(tree)))
