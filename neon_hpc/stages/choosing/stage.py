"""What the stages that choose their own solves share."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from neon_hpc.arrays import Array, round_significant
from neon_hpc.errors import InputError, suggestion
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Task
from neon_hpc.stages.base import Input, Stage
from neon_hpc.stages.choosing.chains import Chain, Chains
from neon_hpc.stages.choosing.earlier import on_each_solver
from neon_hpc.stages.choosing.on_demand import OnDemandSweep, compact
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.sweep.settings import MAX_CASES
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.store.group import Group
from neon_hpc.store.layout import BOOKKEEPING, DONE, Layout, Variable
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.root import Store
from neon_hpc.surrogates.labels import Columns, row_count
from neon_hpc.surrogates.objective import DesignObjective
from neon_hpc.surrogates.space import Space
from neon_hpc.text.expressions import Expression


@dataclass(frozen=True)
class Designs:
    """`grid` holds the axes of the space's conditions. `units` are the parameters'."""

    space: Space
    grid: dict[str, Array]
    objective: DesignObjective | None
    units: Mapping[str, str]

    def identity(self) -> dict[str, Any]:
        pool = hashlib.sha256(self.space.keys(self.space.pool).tobytes()).hexdigest() if self.space.pool else None
        return {
            "designs": [self.space.described(), list(self.grid), pool],
            "objective": self.objective and self.objective.described(),
        }

    def variables(self, dim: str, size: int, outputs: Mapping[str, Array]) -> dict[str, Variable]:
        """For so many designs, and for those of their outputs that are single numbers."""
        values, shape = self.space.values(), (size, *map(len, self.grid.values()))
        return {
            name: Variable(
                "str" if values[name].dtype.kind == "U" else "float64", (dim,), (size,), self.units.get(name)
            )
            for name in self.space.names
        } | {name: Variable(own.dtype.name, (dim, *self.grid), shape) for name, own in outputs.items() if own.ndim == 1}

    def on_grid(self, outputs: Columns) -> dict[str, Array]:
        return {name: own.reshape(-1, *map(len, self.grid.values())) for name, own in outputs.items() if own.ndim == 1}

    def tidied(self, found: Mapping[str, Any]) -> dict[str, Array]:
        """Designs as cases have them, from a job's answer or from the store, whose blanks are dropped."""
        kinds, first = self.space.values(), found[self.space.names[0]]
        is_held = first != "" if first.dtype.kind in "UT" else np.isfinite(first)
        return {
            name: round_significant(np.array(found[name][is_held].tolist(), kinds[name].dtype))
            for name in self.space.names
        }

    def scores(self, designs: Columns, outputs: Columns) -> tuple[Array, Array]:
        """Costs and excesses, from the solver's outputs. A design with a failed solve is infinitely bad."""
        assert self.objective
        values, shape = {**self.space.rows(designs), **outputs}, (row_count(designs), -1)
        failed = np.where(is_solved(outputs).reshape(shape).all(1), 0, np.inf)
        cost, excess = self.objective({name: values[name].reshape(shape) for name in self.objective.names})
        return cost + failed, excess + failed

    def check_objective(self, outputs: Mapping[str, Array]) -> None:
        if not self.objective:
            return
        examples = {
            name: np.ones((1, self.space.rows_per_design), own.dtype)
            for name, own in {**self.space.values(), **outputs}.items()
            if own.ndim == 1 and own.dtype.kind != "U"
        }
        for name in sorted(self.objective.names - examples.keys()):
            cause = f"'{name}' is no numeric parameter, nor a single-valued output that the surrogate learns."
            raise InputError(cause + suggestion(name, examples), ("objective",))
        if not self.objective.names:
            raise InputError("This objective is the same for every design.", ("objective",))
        try:
            self.objective(examples)
        except InputError as error:
            raise error.under("objective") from None


def is_solved(outputs: Columns) -> Array:
    return np.all([np.isfinite(own).reshape(len(own), -1).all(1) for own in outputs.values()], 0)


class ChoosingStage(Stage):
    """Its solves are those of `solver`, and go to that sweep's group. Its own jobs have `resources`."""

    def __init__(
        self, entry: Entry, designs: Designs, solver: Sweep, resources: Resources, inputs: Mapping[str, Input]
    ) -> None:
        super().__init__(entry, 0, resources=resources, inputs=inputs)
        self.files, self.problem = solver.files, solver.problem
        self.designs, self.solver, self._retries = designs, solver, False
        if resources.pool and solver.pool and resources.pool != solver.pool:
            raise InputError(
                "A stage runs in one pool. Choose one whose nodes serve both kinds of work.", ("resources", "pool")
            )
        # With a solve's memory, the worker of a job can take solves in turn.
        self._request = resources.request(solver.request.capacity.memory)
        cpus, gpus, memory = map(max, astuple(self._request.capacity), astuple(solver.request.capacity))
        self.pool, self.request = solver.pool or resources.pool, Request(cpus=cpus, gpus=gpus, expected_memory=memory)

    @property
    def groups(self) -> dict[str, dict[str, float]]:
        return {
            self.name: {"cases": self.count, "cores": self._request.capacity.cpus},
            self.solver.name: {"cases": 0, "cores": self.solver.request.capacity.cpus},
        }

    def install(self, store: Store, layout: Layout, *, retry_failed: bool) -> Group:
        group, self._retries = super().install(store, layout, retry_failed=retry_failed), retry_failed
        # A finished stage runs no chains, and may have come back from aside since its solves were last gathered.
        is_finished = (group.status(verify=False) == DONE).all()
        compact(store, self.solver, self._rows_asked_for(group, np.arange(group.count)) if is_finished else None)
        return group

    def to_do_again(self, group: Group, retry_failed: bool) -> Array:
        return np.flatnonzero(retry_failed & (group.arrays["failed_solves"].read(np.arange(group.count)) > 0))

    def _rows_asked_for(self, group: Group, numbers: Array) -> Columns:
        stored = {name: group.arrays[name].read(numbers).ravel() for name in self.designs.space.names}
        return self.designs.space.rows(self.designs.tidied(stored))

    def identity(self, solver_family: str, outputs: Collection[str]) -> dict[str, Any]:
        """Gives the part that such stages share. It holds the formulas of these outputs, and those they build on."""
        formulas = self._formulas()
        needed = set(outputs)
        for name in reversed(formulas):
            needed |= Expression(formulas[name]).names if name in needed else set()
        return {
            "problem": [solver_family, {name: formulas[name] for name in needed & formulas.keys()}],
            "order of the parameters": self.designs.space.names,
            **self.designs.identity(),
        }

    def identity_in_release_0_1(self, solver_family: str) -> dict[str, Any]:
        return {"problem": [solver_family, self._formulas()], **self.designs.identity()}

    def earlier_identities(
        self, store: Store, solves: Layout, identities_with: Iterable[Callable[[str], Mapping[str, Any]]]
    ) -> list[EarlierIdentity]:
        """Each of `identities_with` gives an identity of the stage for a family of its solves."""
        names = self.designs.space.names
        return [
            earlier
            for identity_with in identities_with
            for earlier in on_each_solver(identity_with, store, solves, names, self._rows_asked_for)
        ]

    def _formulas(self) -> dict[str, str]:
        return {name: str(variable.formula) for name, variable in self.solver.derived.variables.items()}

    def check_names(self, dims: Iterable[str], own: Collection[str], outputs: Collection[str]) -> None:
        for name in sorted({*self.designs.space.values(), *outputs} & {*dims, *own, *BOOKKEEPING}):
            raise InputError(f"This stage's results use the name '{name}' for something else. Rename yours.")

    def check_solves(self, designs: int) -> int:
        if (count := designs * self.designs.space.rows_per_design) > MAX_CASES:
            raise InputError(f"This makes {count:,} solves, and a stage may have {MAX_CASES:,}.")
        return count

    def chains(
        self,
        store: Store,
        group: Group,
        task: Task[Any],
        designs: int,
        wanted: Columns,
        chains: Iterable[tuple[Array, Chain]],
    ) -> Chains:
        ledger = OnDemandSweep(store, self.solver, self.check_solves(designs), wanted, retry_failed=self._retries)
        return Chains(group, task, self._request, self.limits, ledger, chains)
