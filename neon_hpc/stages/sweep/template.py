"""From a problem as it was typed to its template over the cases of one stage."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass

from neon_hpc.config.context import Context
from neon_hpc.config.validation import validated
from neon_hpc.errors import GeometryError, InputError
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.problem_entry import ProblemEntry
from neon_hpc.stages.sweep.examples import example_cases
from neon_hpc.stages.sweep.lengths import check_wavelength
from neon_hpc.store.cases import Cases
from neon_hpc.text.placeholders import filled, placeholders_in
from neon_hpc.text.resolver import Resolver
from neon_hpc.text.template import Template

MAX_SHOWN_CASE = 200  # characters


@dataclass(frozen=True)
class CheckedTemplate:
    """A problem over some cases, of which a few have been made and found valid.

    Attributes:
        template: Makes the problem of a case.
        cases: All the cases.
        examples: The numbers of those that were checked, which show the extremes.
        written: The problem's entry in the campaign file.
        resolver: What has written out its repeats.
    """

    template: Template[object]
    cases: Cases
    examples: list[int]
    written: ProblemEntry
    resolver: Resolver

    def at(self) -> AbstractContextManager[None]:
        """Give a context in which an `InputError` gets the line of the problem's key that it leads to."""
        return self.written.at(resolver=self.resolver)


def checked_template(entry: Entry, problem: ProblemEntry, cases: Cases, with_units: Collection[str]) -> CheckedTemplate:
    """Give the template of a problem over a stage's cases. `with_units` names the columns that had a unit of length."""
    checked = template_over(entry.context, problem, cases)
    if "wavelength" in problem.written:
        template = checked.template
        setting = template.placeholders.get(("wavelength",)) or template.value(("wavelength",), {})
        with checked.at():
            for number in checked.examples:
                wavelength = filled(setting, cases.one(number), ("wavelength",))
                check_wavelength(entry, problem, wavelength, with_units)
    return checked


def template_over(context: Context, problem: ProblemEntry, cases: Cases) -> CheckedTemplate:
    """Give the template of a problem over any cases, whatever has named them."""
    resolver = context.resolver(cases.columns, keeps_quoted_text=problem.is_function)
    with problem.at(resolver=resolver):
        tree = resolver.resolve(problem.written, problem.field_type)
        for path, message in resolver.notes.items():
            context.note(message, ("problems", problem.name, *resolver.written_at(path)))
        placeholders = dict(placeholders_in(tree))
        examples = example_cases(cases, placeholders.values())
        template = Template(_first_valid(problem.schema, tree, cases, examples, resolver), placeholders)
    return CheckedTemplate(template, cases, examples, problem, resolver)


def _first_valid(schema: type[object], tree: object, cases: Cases, examples: list[int], resolver: Resolver) -> object:
    """Give the problem of the first example that has one.

    Every example must fit the schema. Some of them, but not all, may have sizes that describe nothing.
    """
    problems = []
    failures = []
    for number in examples:
        case = cases.one(number)
        try:
            problems.append(validated(schema, filled(tree, case), resolver.why_not_arithmetic))
        except InputError as error:
            is_swept = any(path[: len(error.path)] == error.path for path, _ in placeholders_in(tree))
            if is_swept and "key" not in str(error):
                shown = ", ".join(f"{name} = {value}" for name, value in case.items())
                error.args = (f"{error} (With {shown[:MAX_SHOWN_CASE]}.)",)
            if not isinstance(error, GeometryError):
                raise
            failures.append(error)
    if not problems:
        raise failures[0]
    return problems[0]
