"""One case of each of a campaign's problems, drawn by its solver before anything runs."""

from collections.abc import Iterable, Mapping

import numpy as np
from matplotlib.figure import Figure

from neon_hpc.arrays import Values
from neon_hpc.errors import GeometryError, InputError, suggestion
from neon_hpc.solvers.base import solver_for
from neon_hpc.stages.base import Stage, StageProblem
from neon_hpc.stages.sweep.examples import example_cases
from neon_hpc.store.cases import Column
from neon_hpc.text.expressions import Expression

MAX_NAMED = 12  # parameters in a title
ROW_SIZE = (9.5, 4.8)  # inches


def shown_problems(stages: Iterable[Stage], given: Mapping[str, object]) -> dict[str, object]:
    """Give each problem in the middle of its first stage's cases, but for the `given` parameters, under a title."""
    problems = {}
    seen = []
    parameters: set[str] = set()
    for stage in stages:
        if stage.problem is None:
            continue
        template, cases = stage.problem
        if template.canonical() in seen or not solver_for(template.example).can_draw:
            continue
        seen.append(template.canonical())
        parameters |= cases.columns.keys()
        chosen = {name: _typed(name, given[name], cases.columns[name]) for name in given.keys() & cases.columns.keys()}
        case = _case_with_a_structure(stage.problem, chosen)
        problems[_title(stage.name, case)] = template(case)
    if not problems:
        raise InputError("There is nothing to draw: no stage here uses a problem whose solver can draw it.")
    if unknown := [name for name in given if name not in parameters]:
        raise InputError(f"There is no parameter '{unknown[0]}'.{suggestion(unknown[0], parameters)}")
    return problems


def drawing(problems: Mapping[str, object]) -> Figure:
    """Give a figure with one row for each problem, under its title."""
    figure = Figure((ROW_SIZE[0], ROW_SIZE[1] * len(problems)), layout="constrained")
    rows = figure.subfigures(len(problems), squeeze=False).flat
    for row, (title, problem) in zip(rows, problems.items(), strict=True):
        row.suptitle(title, fontsize=10, wrap=True)
        solver_for(problem).draw(problem, row)
    return figure


def _case_with_a_structure(problem: StageProblem, chosen: Values) -> Values:
    """Give the middle case with the `chosen` values or, if its sizes describe nothing, another."""
    template, cases = problem
    middle = int(np.ravel_multi_index([size // 2 for size in cases.shape], cases.shape))
    for number in [middle, *example_cases(cases, template.placeholders.values())]:
        case = cases.one(number) | chosen
        try:
            template(case)
        except GeometryError:
            continue
        return case
    return cases.one(middle) | chosen  # whose error is then shown


def _title(stage: str, case: Values) -> str:
    named = [
        f"{name} = {value:.7g}" if isinstance(value, float) else f"{name} = {value}" for name, value in case.items()
    ]
    if len(named) > MAX_NAMED:
        named[MAX_NAMED:] = ["…"]
    return f"{stage}: {', '.join(named)}" if named else stage


def _typed(name: str, value: object, column: Column) -> object:
    """Give a value from the command line as the type of its parameter."""
    if column.values.dtype.kind == "U":
        return str(value)
    is_real = column.values.dtype.kind != "c"
    expression = Expression(str(value))
    if expression.names or (is_real and np.iscomplexobj(expression({}))):
        raise InputError(f"{name} takes a {'real number' if is_real else 'number'}; got '{value}'.")
    return expression({})
