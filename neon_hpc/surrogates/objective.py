"""What makes a design good, as arithmetic on its outputs and parameters at each of its conditions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.text.expressions import Expression


@dataclass(frozen=True, kw_only=True)
class Goal:
    """`target` maps outputs, or arithmetic on them, to one value or to one for each condition."""

    minimize: str | None = None
    maximize: str | None = None
    target: dict[str, float | complex | list[float | complex]] = field(default_factory=dict)
    over: Literal["mean", "worst"] = "mean"

    def __post_init__(self) -> None:
        if sum(map(bool, (self.minimize, self.maximize, self.target))) != 1:
            raise InputError("An objective has exactly one of minimize, maximize and target.")


class DesignObjective:
    """Gives a design's cost, which is the objective times `sign`, and by how much it breaks the constraints."""

    def __init__(self, goal: Goal, constraints: list[str], conditions: int, known: Mapping[str, Any]) -> None:
        self.sign, self._over, self._is_target = -1 if goal.maximize else 1, goal.over, bool(goal.target)
        self._terms: list[tuple[Expression, Array]] = []
        self._excesses: list[Expression] = []
        for text, value in (goal.target or {goal.minimize or goal.maximize or "": 0.0}).items():
            try:
                if isinstance(value, list) and len(value) != conditions:
                    raise InputError(f"'{text}' has {len(value)} targets, and the grid has {conditions} points.")
                self._terms.append((Expression(text, known), np.array(value)))
            except InputError as error:
                raise error.under("objective") from None
        for number, text in enumerate(constraints):
            try:
                self._excesses += _excesses(text, known)
            except InputError as error:
                raise error.under("constraints", number) from None

    @property
    def names(self) -> set[str]:
        return {name for own in (*(term for term, _ in self._terms), *self._excesses) for name in own.names}

    def described(self) -> list[Any]:
        terms = [[term.canonical(), repr(value.tolist())] for term, value in self._terms]
        return [self.sign, self._over, self._is_target, terms, [own.canonical() for own in self._excesses]]

    def __call__(self, values: Mapping[str, Array], caution: float = 0.0) -> tuple[Array, Array]:
        """The last axis of `values` runs over conditions. What is not a number is infinitely bad.

        With `caution`, the first runs over members and then their mean, and so many of their deviations are added.
        """

        def worsened(each: Array) -> Array:
            return each + caution * each[:-1].std(0) if caution else each

        zeros = np.zeros(np.broadcast_shapes(*(own.shape for own in values.values())))
        with np.errstate(invalid="ignore"):
            if self._is_target:
                each = sum((abs(term(values) - goal) ** 2 for term, goal in self._terms), zeros) / len(self._terms)
            else:
                each = zeros + self.sign * _real(self._terms[0][0], values)
            cost = each.mean(-1) if self._over == "mean" else each.max(-1)
            cost = worsened(np.sqrt(cost) if self._is_target else cost)
            excess = sum((worsened(zeros + _real(own, values)).clip(min=0) for own in self._excesses), zeros).max(-1)
        is_number = np.isfinite(cost + excess)
        return np.where(is_number, cost, np.inf), np.where(is_number, excess, np.inf)


def best_first(cost: Array, excess: Array) -> Array:
    """Designs that keep the constraints, by cost; then the others, by how far they are from keeping them."""
    return np.lexsort([cost, excess])


def _real(expression: Expression, values: Mapping[str, Array]) -> Array:
    if np.iscomplexobj(found := expression(values)):
        raise InputError(f"'{expression.text}' is complex. Use abs, real, imag or phase.")
    return found


def _excesses(constraint: str, known: Mapping[str, Any]) -> list[Expression]:
    """Each is above zero where its comparison fails. There are two for 'a < b < c'."""
    parts = re.split(r"(<=?|>=?|≤|≥)", constraint)
    if len(parts) < 3 or "=" in "".join(parts[::2]):
        raise InputError(f"A constraint compares with < or >, as in 'reflectance < 0.1'; got '{constraint}'.")
    sides = [Expression(side.strip(), known).text for side in parts[::2]]
    return [
        Expression(f"({left}) - ({right})" if sign[0] in "<≤" else f"({right}) - ({left})", known)
        for left, sign, right in zip(sides, parts[1::2], sides[1:], strict=False)
    ]
