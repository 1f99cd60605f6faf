"""Identities that a stage had in earlier releases, and which of their results are still right."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from neon_hpc.arrays import Array

if TYPE_CHECKING:
    from neon_hpc.store.group import Group

CASES_AT_ONCE = 100_000


@dataclass(frozen=True)
class EarlierIdentity:
    """The done cases of this identity are carried over to the present one. Its failed cases are tried again.

    `still_right(parameters, outputs)` says whether one done case may be kept, from its parameters and its stored
    single-valued outputs. Without it, all may be.

    An identity `is_ambiguous` if it missed something that can change a result. Its results are then taken to belong to
    the first identity that they are carried to, and to no other: a later edit of what it missed must not find them.
    """

    identity: Mapping[str, Any]
    still_right: Callable[[dict[str, Any], dict[str, Any]], bool] | None = None
    is_ambiguous: bool = False

    @property
    def keeps_all(self) -> bool:
        return self.still_right is None

    def kept(self, group: "Group", numbers: Array) -> Array:
        """Says for each of these done cases of an earlier group whether it is still right."""
        if self.still_right is None:
            return np.ones(len(numbers), bool)
        single_valued = [name for name, variable in group.variables.items() if not variable.shape]
        verdicts = []
        for first in range(0, len(numbers), CASES_AT_ONCE):
            some = numbers[first : first + CASES_AT_ONCE]
            parameters = {name: values.tolist() for name, values in group.cases.take(some).items()}
            outputs = {name: group.arrays[name].read(some).tolist() for name in single_valued}
            verdicts += [self.still_right(_row(parameters, row), _row(outputs, row)) for row in range(len(some))]
        return np.array(verdicts, bool)


def _row(columns: Mapping[str, list[Any]], row: int) -> dict[str, Any]:
    return {name: values[row] for name, values in columns.items()}
