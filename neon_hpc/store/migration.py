"""Identities that a stage had in earlier releases, and which of their results are still right."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from neon_hpc.arrays import Array, Values

if TYPE_CHECKING:
    from neon_hpc.store.group import Group

CASES_AT_ONCE = 100_000


@dataclass(frozen=True)
class EarlierIdentity:
    """An identity whose done cases are carried over to the present one. Its failed cases are tried again.

    Attributes:
        identity: The identity as the earlier release made it.
        still_right: Tells from its parameters and its stored single-valued outputs whether one done case may be kept.
            Without it, all may be.
        is_ambiguous: Whether the identity missed something that can change a result. Its results are then taken to
            belong to the first identity that they are carried to, and to no other: a later edit of what it missed must
            not find them.
    """

    identity: Mapping[str, object]
    still_right: Callable[[Values, Values], bool] | None = None
    is_ambiguous: bool = False

    @property
    def keeps_all(self) -> bool:
        """Whether every done case is still right, so that all of a group's files can be carried over too."""
        return self.still_right is None

    def kept(self, group: "Group", numbers: Array) -> Array:
        """Tell for each of these done cases of an earlier group whether it is still right."""
        if self.still_right is None:
            return np.ones(len(numbers), bool)
        single_valued = [name for name, variable in group.variables.items() if not variable.shape]
        verdicts: list[bool] = []
        for first in range(0, len(numbers), CASES_AT_ONCE):
            block = numbers[first : first + CASES_AT_ONCE]
            parameters = _rows(group.cases.take(block), len(block))
            outputs = _rows({name: group.arrays[name].read(block) for name in single_valued}, len(block))
            verdicts += map(self.still_right, parameters, outputs)
        return np.array(verdicts, bool)


def _rows(columns: Mapping[str, Array], count: int) -> Iterator[Values]:
    lists = {name: values.tolist() for name, values in columns.items()}
    for row in range(count):
        yield {name: values[row] for name, values in lists.items()}
