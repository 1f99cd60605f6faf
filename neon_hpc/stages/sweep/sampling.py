"""From a grid, a sample or a list to the cases of a sweep.

`why_not_a_number`, wherever it is taken, says for each text that was meant as arithmetic why it is none.
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from neon_hpc.arrays import Array, Values, round_significant
from neon_hpc.errors import InputError
from neon_hpc.problems.ranges import intervals_of, unit_points
from neon_hpc.stages.sweep.settings import MAX_CASES, Sample, Steps
from neon_hpc.store.cases import CASE, Cases, Column
from neon_hpc.text.spelling import is_code, is_long_whole_number

MAX_AXES = 30  # NumPy has a limit, and outputs add dimensions of their own
MAX_SAMPLED_VALUES = 200_000_000
ZERO_WITHIN = 1e-13  # of the largest value on an axis


def check_count(sizes: Collection[int]) -> None:
    """Refuse dimensions whose product is more cases than a stage may have."""
    count = math.prod(sizes)
    if count > MAX_CASES:
        raise InputError(f"This makes {count:,} cases, and a stage may have {MAX_CASES:,}. Does a step lack its unit?")


def combine(listed: Mapping[str, Array], grid: Mapping[str, Array]) -> Cases:
    """Give each listed case at each point of a grid. With neither, there is one case, which has no parameters.

    Args:
        listed: Columns of equal length, which share the dimension `CASE`. Their floats are rounded.
        grid: The values of each parameter that has a dimension of its own.
    """
    sizes = {name: len(values) for name, values in grid.items()}
    if listed:
        sizes = {CASE: len(next(iter(listed.values()))), **sizes}
    sizes = sizes or {CASE: 1}
    check_count(sizes.values())
    if len(grid) > MAX_AXES:
        raise InputError(
            f"A grid may have {MAX_AXES} parameters, and this has {len(grid)}. Put those with one value under "
            "variables, or list the cases under 'cases'."
        )
    columns = {name: Column((CASE,), round_significant(values)) for name, values in listed.items()}
    return Cases(sizes, columns | {name: Column((name,), values) for name, values in grid.items()})


def axis_values(axis: Steps | Sequence[object], why_not_a_number: Mapping[str, str]) -> Array:
    """Give the values along one axis of a grid, of which none may stand twice."""
    values = _stepped(axis) if isinstance(axis, Steps) else round_significant(as_column(axis, why_not_a_number))
    distinct, first_of_each = np.unique(values, return_index=True)
    if len(distinct) < len(values):
        repeated = np.delete(values, first_of_each)[0]
        raise InputError(f"The value {repeated} stands twice on this axis.")
    return values


def _stepped(axis: Steps) -> Array:
    """Leave no trace of rounding, so that a range through zero holds zero, and one of whole numbers holds integers."""
    if axis.whole_step is not None:
        return axis.start + axis.whole_step * np.arange(axis.size)  # exactly, since they may be long seeds
    if axis.spacing == "log":
        values = np.geomspace(axis.start, axis.stop, axis.size)
    else:
        if axis.step is None:
            values = np.linspace(axis.start, axis.stop, axis.size)
        else:
            values = axis.start + np.arange(axis.size) * axis.step
        values = np.where(abs(values) < ZERO_WITHIN * abs(values).max(), 0, values)
    values = round_significant(values)
    is_whole = isinstance(axis.start, int) and isinstance(axis.stop, int) and not (values % 1).any()
    return values.astype(np.int64) if is_whole else values


def as_column(values: Sequence[object], why_not_a_number: Mapping[str, str]) -> Array:
    """Give one parameter's values as an array of numbers or of text. An error's path is the index of its value."""
    if not values:
        raise InputError("There are no values.")
    for index, value in enumerate(values):
        _check_value(value, index)
    texts = {index: value for index, value in enumerate(values) if isinstance(value, str)}
    if texts and all(map(is_code, texts.values())) and not any(isinstance(value, float) for value in values):
        return np.array(list(map(str, values)))  # ids such as 08, 09 and 10
    if 0 < len(texts) < len(values):
        index, text = min(texts.items())
        raise InputError(why_not_a_number.get(text, f"'{text}' is text, and other values here are numbers."), (index,))
    column = np.array(values)
    if column.dtype.kind in "fc":
        _check_no_digits_lost(values)
    return column


def _check_value(value: object, index: int) -> None:
    if isinstance(value, str):
        return
    if not isinstance(value, int | float | complex):
        raise InputError(f"A parameter's value is a number or text; got {value!r}.", (index,))
    limit = 2**63 if isinstance(value, int) else math.inf
    if not abs(value) < limit:
        raise InputError(f"{value} is not finite, or has too many digits.", (index,))


def _check_no_digits_lost(values: Sequence[object]) -> None:
    for index, value in enumerate(values):
        if isinstance(value, int) and is_long_whole_number(str(value)):
            raise InputError(
                f"{value} would lose its last digits, as other values here are not written as whole numbers. "
                "Write them all so, or add .0 to have this one rounded.",
                (index,),
            )


def sampled(sample: Sample) -> dict[str, Array]:
    """Draw the columns of a sample. A Sobol or uniform sample keeps its points when the count is raised."""
    from scipy.stats import qmc

    intervals = intervals_of(sample.ranges)
    check_count([sample.count])
    if sample.count * len(intervals) > MAX_SAMPLED_VALUES or len(intervals) > qmc.Sobol.MAXDIM:
        raise InputError(f"A sample may hold {MAX_SAMPLED_VALUES:,} numbers, of {qmc.Sobol.MAXDIM:,} parameters.")
    points = unit_points(sample.method, sample.count, len(intervals), np.random.default_rng(sample.seed))
    return {name: interval.at(axis) for (name, interval), axis in zip(intervals.items(), points.T, strict=True)}


def listed_inline(rows: Sequence[Values], why_not_a_number: Mapping[str, str]) -> dict[str, Array]:
    """Give the columns of cases that are listed in the campaign file. All must have the same parameters."""
    cases: list[Values] = []
    for index, row in enumerate(rows):
        cases.append(_with_vectors_spelt_out(row, index))
        if odd := cases[-1].keys() ^ cases[0].keys():
            raise InputError(f"Only one of this case and the first gives '{min(odd)}'.", (index,))
    if not cases or not cases[0]:
        raise InputError("There are no cases.")
    return {name: as_column([case[name] for case in cases], why_not_a_number) for name in cases[0]}


def _with_vectors_spelt_out(row: Values, index: int) -> Values:
    """Turn a list under the name w into the parameters w1, w2, …."""
    case: Values = {}
    for name, value in row.items():
        if isinstance(value, list):
            given = {f"{name}{number}": item for number, item in enumerate(value, 1)}
        else:
            given = {name: value}
        if twice := case.keys() & given:
            raise InputError(f"This case gives '{min(twice)}' twice.", (index, name))
        case |= given
    return case
