"""The variants of a stage side by side, as means over its seeds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np

from neon_hpc import plugins
from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.reports.parts import Table
from neon_hpc.store.dataset import open_dataset
from neon_hpc.store.group import Group

if TYPE_CHECKING:
    import xarray

CONFIDENCE = 0.95

# What is known of one variant, by the key of each column. A pair is a mean over the seeds and its margin.
ComparisonRow = dict[str, str | float | tuple[float, float] | None]


@dataclass(frozen=True)
class Comparison:
    """What a stage's function `compare` gives.

    Attributes:
        rows: A row for each variant, which `neon_hpc.compare` hands to the user. A pair of floats is a mean over the
            seeds and half the width of its 95% interval.
        headings: The headings of those columns of its table that are not to be headed by their keys.
        note: Any sentences to add to the table's caption.
    """

    rows: list[ComparisonRow]
    headings: Mapping[str, str] = field(default_factory=dict)
    note: str = ""

    def table(self) -> Table:
        """Lay the rows out for a page or the terminal."""
        caption = f"± is a {CONFIDENCE:.0%} interval over the seeds. Differences are paired by seed. {self.note}"
        return Table.of(caption.strip(), self.rows, self.headings)


def comparison_of(group: Group) -> Comparison:
    """Compare a stage's variants by the function that is installed for its kind.

    Raises:
        InputError: If there is none.
    """
    kinds = plugins.offered(plugins.COMPARISONS)
    if group.kind not in kinds:
        *others, last = kinds
        raise InputError(f"Only a stage of the kind {', '.join(others)} or {last} can be compared.")
    compare = cast("Callable[[xarray.Dataset], Comparison]", plugins.load(plugins.COMPARISONS, group.kind))
    return compare(open_dataset(group.path))


def mean_and_margin(values: Array) -> tuple[float, float]:
    """Give the mean over the seeds that have a value, and half the width of Student's interval around it.

    For n values with the sample standard deviation s, that margin is t s / √n, where t is the quantile
    (1 + CONFIDENCE) / 2 of Student's distribution with n − 1 degrees of freedom. It is NaN for a single value.
    """
    from scipy.special import stdtrit

    finite = values[np.isfinite(values)]
    count = len(finite)
    if count == 0:
        return np.nan, np.nan
    if count == 1:
        return float(finite[0]), np.nan
    quantile = stdtrit(count - 1, (1 + CONFIDENCE) / 2)
    return float(finite.mean()), float(quantile * finite.std(ddof=1) / count**0.5)
