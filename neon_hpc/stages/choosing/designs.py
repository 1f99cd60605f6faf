"""A stage's designs: how the store holds them, and what the solver's results say of them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError, suggestion
from neon_hpc.store.layout import Variable
from neon_hpc.surrogates.labels import Columns, row_count
from neon_hpc.surrogates.objective import DesignObjective, Merit
from neon_hpc.surrogates.space import Space
from neon_hpc.text.formulas import element_named, with_element_names


@dataclass(frozen=True)
class Designs:
    """The designs that a stage may choose.

    Attributes:
        space: Where they lie, and the conditions at which each is solved.
        grid: The axes of those conditions.
        objective: What makes a design good, if anything does.
        units: The parameters' units.
    """

    space: Space
    grid: dict[str, Array]
    objective: DesignObjective | None
    units: Mapping[str, str]

    @property
    def _grid_shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.grid.values()))

    def identity(self) -> dict[str, object]:
        """Give the part of a stage's identity that says what may be chosen, and what is sought."""
        pool = hashlib.sha256(self.space.keys(self.space.pool).tobytes()).hexdigest() if self.space.pool else None
        return {
            "designs": [self.space.described(), list(self.grid), pool],
            "objective": self.objective.described() if self.objective else None,
        }

    def variables(self, dim: str, size: int, outputs: Columns) -> dict[str, Variable]:
        """Give the variables for `size` designs along `dim`: their parameters, and their single-valued outputs."""
        values = self.space.values()
        variables = {}
        for name in self.space.names:
            dtype = "str" if values[name].dtype.kind == "U" else "float64"
            variables[name] = Variable(dtype, (dim,), (size,), self.units.get(name))
        for name, rows in outputs.items():
            if rows.ndim == 1:
                variables[name] = Variable(rows.dtype.name, (dim, *self.grid), (size, *self._grid_shape))
        return variables

    def on_grid(self, outputs: Columns) -> dict[str, Array]:
        """Turn the single-valued outputs of some designs' rows into arrays over (design, the grid's axes)."""
        return {name: rows.reshape(-1, *self._grid_shape) for name, rows in outputs.items() if rows.ndim == 1}

    def tidied(self, columns: Columns) -> dict[str, Array]:
        """Give designs from a worker's answer or from the store as cases have them: typed, rounded, with no blanks."""
        examples = self.space.values()
        first = columns[self.space.names[0]]
        is_filled = first != "" if first.dtype.kind in "UT" else np.isfinite(first)
        return {
            name: round_significant(np.array(columns[name][is_filled].tolist(), examples[name].dtype))
            for name in self.space.names
        }

    def merit(self, designs: Columns, outputs: Columns) -> Merit:
        """Judge designs by the solver's outputs for their rows. A design with a failed solve is infinitely bad."""
        assert self.objective
        by_design = (row_count(designs), -1)
        values = {**self.space.rows(designs), **with_element_names(outputs)}
        cost, excess = self.objective({name: values[name].reshape(by_design) for name in self.objective.names})
        penalty = np.where(is_solved(outputs).reshape(by_design).all(1), 0, np.inf)
        return Merit(cost + penalty, excess + penalty)

    def check_objective(self, outputs: Columns) -> None:
        """Refuse an objective that cannot be worked out from the parameters and from outputs of these types."""
        if not self.objective:
            return
        examples = {
            name: np.ones((1, self.space.rows_per_design), values.dtype)
            for name, values in {**self.space.values(), **with_element_names(outputs)}.items()
            if values.ndim == 1 and values.dtype.kind != "U"
        }
        if unknown := self.objective.names - examples.keys():
            name = min(unknown)
            cause = f"'{name}' is no numeric parameter, nor a single-valued output that the surrogate learns."
            advice = f' Add "{name}" to the outputs that it learns.' if element_named(name) else ""
            raise InputError(cause + (advice or suggestion(name, examples)), ("objective",))
        if not self.objective.names:
            raise InputError("This objective is the same for every design.", ("objective",))
        try:
            self.objective(examples)
        except InputError as error:
            raise error.under("objective") from None


def is_solved(outputs: Columns) -> Array:
    """Tell for each row whether all of its outputs are numbers. Those of a failed solve are NaN."""
    return np.all([np.isfinite(rows).reshape(len(rows), -1).all(1) for rows in outputs.values()], 0)
