"""What makes a design good, as arithmetic on its outputs and parameters at each of its conditions."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.text.expressions import Expression
from neon_hpc.text.formulas import Formula


@dataclass(frozen=True, kw_only=True)
class Goal:
    """An objective as a campaign file gives it, with exactly one of `minimize`, `maximize` and `target`.

    Attributes:
        minimize: Arithmetic on outputs, parameters and variables, which is to be least.
        maximize: The same, which is to be greatest.
        target: For each piece of arithmetic, the value that it should have, or one for each condition. The objective
            is the root mean square distance from them.
        over: Whether the mean over the conditions counts, or the worst of them.
    """

    minimize: str | None = None
    maximize: str | None = None
    target: dict[str, float | complex | list[float | complex]] = field(default_factory=dict)
    over: Literal["mean", "worst"] = "mean"

    def __post_init__(self) -> None:
        if sum(map(bool, (self.minimize, self.maximize, self.target))) != 1:
            raise InputError("An objective has exactly one of minimize, maximize and target.")


class Merit(NamedTuple):
    """How good designs are. Both are infinite for a design whose outputs are not numbers.

    Attributes:
        cost: The objective, with the sign that makes less better.
        excess: By how much the constraints are broken in all, at the worst condition. It is zero where they are kept.
    """

    cost: Array
    excess: Array

    def best_first(self) -> Array:
        """Order the designs: those that keep the constraints by cost, then the others by how far they are from it."""
        return np.lexsort([self.cost, self.excess])


class DesignObjective:
    """The function from a design's outputs to its `Merit`.

    Args:
        goal: What is sought.
        constraints: Comparisons such as 'reflectance < 0.1', which must hold at every condition.
        conditions: The number of conditions at which a design is solved.
        known: The variables that the arithmetic may use.
        singles: The names of the parameters and outputs, as a `Formula` takes them.

    Attributes:
        sign: The factor from the objective to the cost and back: −1 if it is maximised, and else 1.
    """

    def __init__(
        self,
        goal: Goal,
        constraints: list[str],
        conditions: int,
        known: Mapping[str, object],
        singles: Collection[str] = (),
    ) -> None:
        read = partial(Formula, known=known, singles=singles)
        self.sign = -1 if goal.maximize else 1
        self._over = goal.over
        self._is_target = bool(goal.target)
        try:
            self._terms = _terms(goal, conditions, read)
        except InputError as error:
            raise error.under("objective") from None
        self._excesses: list[Expression] = []
        for number, text in enumerate(constraints):
            try:
                self._excesses += _excesses(text, read)
            except InputError as error:
                raise error.under("constraints", number) from None

    @property
    def names(self) -> set[str]:
        """The outputs and parameters that the objective and the constraints use."""
        expressions = [term for term, _ in self._terms] + self._excesses
        return {name for expression in expressions for name in expression.names}

    def described(self) -> list[object]:
        """Give all that decides a merit as plain data, for a stage's identity."""
        terms = [[term.canonical(), repr(target.tolist())] for term, target in self._terms]
        return [self.sign, self._over, self._is_target, terms, [excess.canonical() for excess in self._excesses]]

    def __call__(self, values: Mapping[str, Array], caution: float = 0.0) -> Merit:
        """Judge designs.

        Args:
            values: Each of `names`, in arrays that broadcast together and whose last axis runs over conditions.
            caution: How many of the members' standard deviations are added to the cost and to what is constrained.
                With it, the first axis runs over the members and then their mean.
        """

        def worsened(by_member: Array) -> Array:
            return by_member + caution * by_member[:-1].std(0) if caution else by_member

        zeros = np.zeros(np.broadcast_shapes(*(value.shape for value in values.values())))
        with np.errstate(invalid="ignore"):
            cost = worsened(self._cost(values, zeros))
            broken = (worsened(zeros + _real(excess, values)).clip(min=0) for excess in self._excesses)
            excess = sum(broken, zeros).max(-1)
        is_number = np.isfinite(cost + excess)
        return Merit(np.where(is_number, cost, np.inf), np.where(is_number, excess, np.inf))

    def _cost(self, values: Mapping[str, Array], zeros: Array) -> Array:
        def over_conditions(costs: Array) -> Array:
            return costs.mean(-1) if self._over == "mean" else costs.max(-1)

        if self._is_target:
            squares = (abs(term(values) - target) ** 2 for term, target in self._terms)
            return np.sqrt(over_conditions(sum(squares, zeros) / len(self._terms)))
        [(term, _)] = self._terms
        return over_conditions(zeros + self.sign * _real(term, values))


def _terms(goal: Goal, conditions: int, read: Callable[[str], Expression]) -> list[tuple[Expression, Array]]:
    """Give each piece of arithmetic with its target. What is minimised or maximised has an unused target of zero."""
    targets = goal.target or {goal.minimize or goal.maximize or "": 0.0}
    terms = []
    for text, target in targets.items():
        if isinstance(target, list) and len(target) != conditions:
            raise InputError(f"'{text}' has {len(target)} targets, and the grid has {conditions} points.")
        terms.append((read(text), np.array(target)))
    return terms


def _real(expression: Expression, values: Mapping[str, Array]) -> Array:
    result = expression(values)
    if np.iscomplexobj(result):
        raise InputError(f"'{expression.text}' is complex. Use abs, real, imag or phase.")
    return result


def _excesses(constraint: str, read: Callable[[str], Expression]) -> list[Expression]:
    """Give arithmetic that is above zero where a comparison fails. There are two pieces for 'a < b < c'."""
    parts = re.split(r"(<=?|>=?|≤|≥)", constraint)
    texts = parts[::2]
    signs = parts[1::2]
    if not signs or any("=" in text for text in texts):
        raise InputError(f"A constraint compares with < or >, as in 'reflectance < 0.1'; got '{constraint}'.")
    sides = [read(text.strip()).text for text in texts]
    return [
        read(f"({left}) - ({right})" if sign[0] in "<≤" else f"({right}) - ({left})")
        for left, sign, right in zip(sides, signs, sides[1:], strict=False)
    ]
