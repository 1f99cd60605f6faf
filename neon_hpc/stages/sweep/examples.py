"""The few cases of a sweep that are checked, or drawn, before anything runs."""

import itertools
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from neon_hpc.errors import GeometryError, InputError, suggestion
from neon_hpc.stages.base import Stage
from neon_hpc.store.cases import Cases
from neon_hpc.text.expressions import Expression
from neon_hpc.text.template import Placeholder

MAX_CORNER_DIMENSIONS = 5
MAX_TEXT_VALUES = 100
MAX_SLOTS = 50
RANDOM_CASES = 6
MAX_NAMED = 12


def example_cases(cases: Cases, placeholders: Iterable[Placeholder]) -> list[int]:
    """The corners of the grid, the extremes of each number in the problem, each text value, and a few others."""
    columns = {name: cases.broadcastable(name) for name in cases.columns}
    ends = [
        (0, size - 1)
        if dim not in cases.columns or cases.columns[dim].values.dtype.kind not in "if"
        else (cases.columns[dim].values.argmin(), cases.columns[dim].values.argmax())
        for dim, size in cases.sizes.items()
    ]
    places: list[Any] = [(0,) * len(ends), *itertools.islice(itertools.product(*ends), 2**MAX_CORNER_DIMENSIONS)]
    for values in columns.values():
        if values.dtype.kind == "U":
            firsts = np.unique(values, return_index=True)[1][:MAX_TEXT_VALUES]
            places += zip(*np.unravel_index(firsts, values.shape), strict=True)
    for placeholder in itertools.islice(
        (placeholder for placeholder in placeholders if isinstance(placeholder, Expression)), MAX_SLOTS
    ):
        with suppress(InputError):  # the cases themselves will show what is wrong
            if (values := np.asarray(placeholder(columns))).dtype.kind in "ifc":
                places += [np.unravel_index(pick(values.real), values.shape) for pick in (np.argmin, np.argmax)]
    others = np.random.default_rng(0).integers(len(cases), size=RANDOM_CASES).tolist()
    return list(dict.fromkeys([*(int(np.ravel_multi_index(place, cases.shape)) for place in places), *others]))


def shown_problems(stages: Iterable[Stage], given: Mapping[str, Any]) -> dict[str, Any]:
    """By title: each problem in the middle of its first stage's cases, but for the `given` parameters."""
    problems, seen, parameters = {}, [], set[str]()
    for name, (template, cases) in [(stage.name, stage.problem) for stage in stages if stage.problem]:
        if template.canonical() in seen:
            continue
        seen.append(template.canonical())
        parameters |= cases.columns.keys()
        own = {key: _typed(key, given[key], cases) for key in given.keys() & cases.columns.keys()}
        middle = int(np.ravel_multi_index([size // 2 for size in cases.shape], cases.shape))
        numbers = [middle, *example_cases(cases, template.placeholders.values())]
        for tried, number in enumerate(numbers, 1):
            try:
                problem = template(case := cases.one(number) | own)
                break
            except GeometryError:
                if tried == len(numbers):
                    raise
        values = [
            f"{key} = {value:.7g}" if isinstance(value, float) else f"{key} = {value}" for key, value in case.items()
        ]
        problems[f"{name}: {', '.join(values[:MAX_NAMED])}{', …' * (len(values) > MAX_NAMED)}".rstrip(": ")] = problem
    if not problems:
        raise InputError("There is nothing to draw: no stage here uses a problem of the kind helmholtz or meta_atom.")
    for key in given.keys() - parameters:
        raise InputError(f"There is no parameter '{key}'.{suggestion(key, parameters)}")
    return problems


def _typed(name: str, value: Any, cases: Cases) -> Any:
    if cases.columns[name].values.dtype.kind == "U":
        return str(value)
    is_real = cases.columns[name].values.dtype.kind != "c"
    if (expression := Expression(str(value))).names or (is_real and np.iscomplexobj(expression({}))):
        raise InputError(f"{name} takes a {'real ' * is_real}number; got '{value}'.")
    return expression({})
